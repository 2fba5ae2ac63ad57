"""A plain MAF beside sbi's, on the same simulations in observed coordinates."""

import contextlib
import io
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import torch
from sbi.inference import NLE
from sbi.neural_nets import likelihood_nn

import merganser
from benchmarks.measure import compare, posterior_draws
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
    """The same sizes, batches and whitened inputs, with sbi's own optimiser and early stopping."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    whiten = Projection.whitening(inputs, np.ones(len(inputs)))
    theta, x, x_o, theta_o = (
        torch.tensor(each, dtype=torch.float32)
        for each in (whiten(inputs), summaries, observed, whiten(tried))
    )
    network = likelihood_nn(
        "maf",
        z_score_theta="none",
        hidden_features=SIZES.flow_width,
        num_transforms=SIZES.flow_blocks,
        num_blocks=SIZES.depth - 1,  # hidden layers after the first
    )
    with (
        tempfile.TemporaryDirectory() as logs,
        contextlib.chdir(logs),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        trainer = NLE(density_estimator=network, show_progress_bars=False)
        started = time.perf_counter()
        flow = trainer.append_simulations(theta, x).train(PLAIN_SCHEDULE.batch)
        cost = (time.perf_counter() - started) / (trainer.epoch * len(trainer.train_indices))
    with torch.no_grad():
        return flow.log_prob(x_o.expand(1, len(theta_o), -1), theta_o)[0].numpy(), cost
