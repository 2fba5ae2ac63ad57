"""A plain MAF beside sbi's, on the same simulations in observed coordinates."""

import time
from pathlib import Path

import jax
import numpy as np

import merganser
from benchmarks.measure import compare, posterior_draws
from benchmarks.peers import on_peer
from merganser.inference.sequential_rounds import FIRST_WIDTH
from merganser.neural.pca import Projection, principal_components
from merganser.neural.surrogate import PLAIN_SCHEDULE, Architecture, fit_plain_surrogate
from merganser.surrogate.neural_likelihood import contexts

SIMULATIONS, SIZES = 22_000, Architecture()


def plain_flows(run: Path) -> None:
    model, rng = merganser.load_model(run / "model.h5"), np.random.default_rng(0)
    target, simulator, weights = model.likelihood, model.simulator, np.ones(SIMULATIONS)
    training = simulator(model.modes.draw(target.atlas, SIMULATIONS, FIRST_WIDTH, rng)[0])
    test = simulator(simulator.place(posterior_draws(run)[0]))
    compress = principal_components(training.signal, weights, SIZES.pca_tolerance, step=6)[0]
    inputs, tried = (
        contexts("observed", target.mean_model, target.coordinates, each)
        for each in (training, test)
    )
    clean, observed = compress(training.signal), compress(simulator.data)
    noisy = clean + rng.standard_normal(clean.shape)

    def ours(summaries: np.ndarray) -> tuple[np.ndarray, float]:
        started, given = time.perf_counter(), summaries is noisy
        flow, losses = fit_plain_surrogate(compress, inputs, summaries, given, weights, SIZES, rng)
        samples = len(losses.training) * PLAIN_SCHEDULE.steps * PLAIN_SCHEDULE.batch
        cost = (time.perf_counter() - started) / samples
        return np.asarray(jax.jit(jax.vmap(flow, (None, 0)))(observed, tried)[0]), cost

    results = {"merganser, noise drawn once": ours(noisy), "merganser": ours(clean)}
    results["sbi"] = _sbi(inputs, noisy, observed, tried)
    costs = (1e6 * results[name][1] for name in ("merganser", "sbi"))
    compare("MAF training, one sample", *costs, "µs", 4)
    for name, (log_q, _) in results.items():
        error = test.log_likelihood - log_q
        error -= error.mean()
        # These draws are from the exact posterior, where 1 / efficiency = ⟨w⟩ ⟨1 / w⟩.
        efficiency = 1 / (np.exp(error).mean() * np.exp(-error).mean())
        print(f"Plain MAF, {name}: error {error.std():.3f} nat, efficiency {efficiency:.1%}")


def _sbi(inputs, summaries, observed, tried) -> tuple[np.ndarray, float]:
    """With the same sizes, batches and whitened inputs."""
    whiten = Projection.whitening(inputs, np.ones(len(inputs)))
    data = {"summaries": summaries, "observed": observed}
    data |= {"inputs": whiten(inputs), "tried": whiten(tried), "batch": PLAIN_SCHEDULE.batch}
    sizes = {"width": SIZES.flow_width, "blocks": SIZES.flow_blocks, "depth": SIZES.depth}
    result = on_peer("sbi", "neural:plain_flow", **data, **sizes)
    return result["log_q"], result["cost"]
