"""The cost of one likelihood and of one signal, beside BBHx."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np

import merganser
from benchmarks.measure import compare, for_bbhx, posterior_draws, seconds_each
from benchmarks.peers import on_peer
from merganser.likelihood.exact import ExactTarget

ROWS, PEER_ROWS, SIGNALS = 512, 128, 64


def dominant_mode(data: Path, run: Path) -> None:
    model, (draws, best) = merganser.load_model(run / "model.h5"), posterior_draws(run)
    setting, sources = for_bbhx(data, run), draws.take(np.arange(ROWS))
    peer, frequency = on_peer("bbhx", "classical:costs", **setting), setting["frequency"]
    theirs = 1e6 * peer["batched"]
    positions, target = model.simulator.place(sources), model.likelihood
    _neural_rows("IMRPhenomD", target, positions, theirs, 50)
    for name, each in {"": _with_flow(target), ", an idle MAF skipped": target}.items():
        ours = _cost(jax.value_and_grad(_posterior, argnums=1), each, positions)
        compare(f"The chains' log-posterior with its gradient{name}", ours, theirs, "µs", 15)
    physical = jax.jit(jax.vmap(model._replace(likelihood=_with_flow(target)).log_likelihood))
    ours = 1e6 * seconds_each(partial(physical, jax.device_put(sources._asdict())), ROWS)
    compare("From physical parameters", ours, theirs, "µs", None)

    one = jax.jit(model.log_likelihood_of_array)
    ours = seconds_each(lambda: float(one(np.array(best))))
    compare("One call, as bilby makes it", 1e6 * ours, 1e6 * peer["single"], "µs", 3)
    many = np.tile(positions, (8, 1))
    ours = 1e6 * seconds_each(lambda: model.simulator(many).log_likelihood, len(many))
    compare("Exact log-likelihood, as it reweights", ours, theirs, "µs", 2)
    ours = _cost(_posterior, ExactTarget(model.simulator), positions[:PEER_ROWS])
    compare("Exact log-likelihood, as exact chains call it", ours, theirs, "µs", None)

    compress, few = target.surrogate.compress, draws.take(np.arange(SIGNALS))
    theirs = 1e6 * peer["signal"]
    ours = 1e6 * seconds_each(lambda: compress(model.simulator(many).signal), len(many))
    compare("One simulated summary", ours, theirs, "µs", 5)
    spectra = merganser.WaveformEmulator(model).in_frequency(frequency)
    ours = 1e6 * seconds_each(partial(spectra, jax.device_put(few._asdict())), SIGNALS)
    compare(f"Emulated A and E at {len(frequency):,} frequencies", ours, theirs, "µs", 20)


def higher_modes(data: Path, run: Path) -> None:
    model, draws = merganser.load_model(run / "model.h5"), posterior_draws(run)[0]
    peer = on_peer("bbhx", "classical:costs", **for_bbhx(data, run), higher_modes=True)
    theirs = 1e6 * peer["batched"]
    positions = model.simulator.place(draws.take(np.arange(ROWS)))
    _neural_rows("IMRPhenomHM", model.likelihood, positions, theirs, 100)


def _neural_rows(name: str, target, positions: np.ndarray, theirs: float, aim: float) -> None:
    """Chains also need the prior, and with higher modes the likelihoods of four sources at once."""
    for work, function, each, goal in [
        ("log-likelihood", _likelihood, _with_flow(target), aim),
        ("log-posterior, as chains call it", _posterior, _with_flow(target), None),
        ("the same, an idle MAF skipped", _posterior, target, None),
    ]:
        compare(f"Neural, {name}: {work}", _cost(function, each, positions), theirs, "µs", goal)


def _with_flow(target):
    return replace(target, surrogate=replace(target.surrogate, identity=False))


def _likelihood(target, position):
    return target.log_likelihoods(position, sheets=1)[0]


def _posterior(target, position):
    return target(position).tempered(1.0)


def _cost(function, target, positions: np.ndarray) -> float:
    """For each position (µs)."""
    batch = jax.jit(jax.vmap(function, (None, 0)))
    return 1e6 * seconds_each(partial(batch, *jax.device_put((target, positions))), len(positions))
