"""A model that is trained once on a whole prior, and then fitted to any data's conditioning."""

from dataclasses import replace

import jax
import numpy as np

from merganser.analysis.basis import NodeBasis
from merganser.analysis.climb import Fit, Peaks, explore
from merganser.analysis.first_guess import first_guess
from merganser.analysis.learning import learn
from merganser.analysis.likelihoods import NeuralTarget, summarise_data
from merganser.analysis.matched_filter import Trigger
from merganser.analysis.model import Model
from merganser.analysis.nodes import Nodes, Reference
from merganser.analysis.prior import Prior
from merganser.analysis.simulator import CountingSimulator, Simulated, Simulator
from merganser.data.segment import Segment
from merganser.errors import InputError
from merganser.lisa.frames import to_constellation
from merganser.lisa.source import Binary, Source
from merganser.lisa.waveform import Waveform
from merganser.neural.pca import Projection
from merganser.neural.surrogate import Architecture, NoiseDraws

FINENESSES, PROBES = (1, 2, 4, 8), 12
#: The nodes are refined until they miss no probe by this SNR², and refused beyond the second.
NODE_GOAL, NODE_LIMIT = 0.01, 1.0
#: The reference lies at one of these quantiles of the chirp mass. It must outlast lighter binaries.
REFERENCE_QUANTILES = (0.5, 0.25, 0.0)


def frame_prior(segment: Segment, prior: Prior, waveform: Waveform) -> tuple[Simulator, NodeBasis]:
    """The simulator with the fewest nodes that resolves a whole prior. Its data are not used."""
    probes = prior.draws(PROBES, np.random.default_rng(0))
    dense = [segment.whiten(segment.signal(probes.take(i), waveform)) for i in range(PROBES)]
    snr = float(np.median([np.linalg.norm(white) for white in dense]))

    def attempt(fineness: int, quantile: float) -> tuple[float, Simulator, NodeBasis]:
        simulator, basis = _frame(
            segment, prior, replace(waveform, fineness=fineness), quantile, snr
        )
        signals = np.asarray(simulator(simulator.place(probes)).signal)
        errors = [
            (white**2).sum() + signal @ (signal - 2 * basis.coordinates(white))
            for white, signal in zip(dense, signals, strict=True)
        ]
        return max(errors), simulator, basis

    for fineness in FINENESSES:
        attempts = (attempt(fineness, quantile) for quantile in REFERENCE_QUANTILES)
        error, simulator, basis = min(attempts, key=lambda each: each[0])
        if error < NODE_GOAL:
            break
    if not error < NODE_LIMIT:
        raise InputError(
            f"The prior is too wide for one model: its finest nodes miss a signal by an SNR² of "
            f"{error:.3g}. Narrow [prior] chirp_mass or coalescence_time, or [data] before_merger."
        )
    return simulator, basis


def simulate_prior(simulator: Simulator, seed: int, count: int, batch: int) -> Simulated:
    """One batch of sources from the prior. It depends on the seed and its number alone."""
    sources = simulator.chart.prior.draws(count, np.random.default_rng([seed, batch]))
    return simulator(simulator.place(sources), factors=True)


def learn_prior(
    simulator: Simulator,
    nodes: Nodes,
    simulated: Simulated,
    architecture: Architecture,
    noise: NoiseDraws | None,
    rng: np.random.Generator,
) -> Model:
    weights = np.ones(len(simulated.signal))
    target, history = learn(simulator, simulated, weights, architecture, noise, rng)
    # The prior itself bounds the training region.
    unbounded = replace(target.surrogate, radius=np.array(np.inf))
    return Model(replace(target, surrogate=unbounded), simulator, history, nodes=nodes)


def climb_with(
    model: Model, segment: Segment, fit: Fit, prior: Prior, rng: np.random.Generator
) -> Peaks:
    """`climb`, on the model's nodes and in its coordinates, under the segment's conditioning."""
    assert model.nodes
    basis = NodeBasis.build(segment, replace(model.nodes, span=segment.span))
    chart = replace(model.simulator.chart, prior=prior, snr=fit.chart.snr)
    simulator = Simulator.build(segment, chart, basis)
    simulator = replace(simulator, sensitivity=model.simulator.sensitivity)
    start = simulator.place(jax.tree.map(np.atleast_1d, fit.source))[0]
    return explore(CountingSimulator(simulator), basis, start, rng)


def conditioned(model: Model, simulator: Simulator) -> NeuralTarget:
    """The model's likelihood of the data, the spectrum and the gaps of another simulator.

    The principal components are whitened anew and made orthonormal again with the least turn, so
    the noise is white in them. The best fit keeps its summary, for a plain flow has no other mean.
    """
    target, trained = model.likelihood, model.simulator
    old, best = target.surrogate.compress, np.asarray(simulator.chart.centre)[None]
    components = np.reshape(old.matrix, (*trained.matrix.shape[:2], -1))
    rewhitened = simulator.matrix.mT @ np.linalg.pinv(trained.matrix, 1e-12).mT @ components
    left, _, right = np.linalg.svd(rewhitened.reshape(old.matrix.shape), full_matrices=False)
    axes = left @ right
    here, there = (x(best).signal[0] for x in (simulator, replace(trained, chart=simulator.chart)))
    compress = Projection(here - axes @ old(there), axes)
    summary, offset = summarise_data(compress, simulator.data)
    return replace(
        target,
        chart=simulator.chart,
        home=target.chart,
        emulator=target.emulator.onto(simulator, compress),
        surrogate=replace(target.surrogate, compress=compress),
        summary=summary,
        offset=offset,
    )


def _frame(
    segment: Segment, prior: Prior, waveform: Waveform, quantile: float, snr: float
) -> tuple[Simulator, NodeBasis]:
    middle = Source(*(each.quantile(np.array([0.5])) for each in prior))
    binaries = Binary(prior.chirp_mass.quantile(np.array([quantile])), *middle[1:4])
    orbit = segment.instrument.orbit(segment.span.start, segment.span.end)
    time = float(np.asarray(middle.coalescence_time)[0])
    # Over the whole sky the arrival times straddle the barycentre's.
    whole_sky = prior.ecliptic_longitude.isotropic
    arrival = time if whole_sky else float(to_constellation(middle.take(0), orbit)[0])
    trigger = Trigger(binaries, np.array([arrival]), snr)
    before, after = segment.instrument.orbits.at(arrival + np.array([-500.0, 500.0]))[0].mean(
        axis=1
    )
    chart = first_guess(segment, trigger, prior)[0].under(prior)
    chart = replace(chart, velocity=(after - before) / 1000)
    reference = Reference(waveform, trigger.binary, arrival, snr)
    basis = NodeBasis.build(segment, Nodes.place(segment, reference, float(chart.pivot_frequency)))
    simulator = Simulator.build(segment, chart, basis)
    return replace(simulator, chart=replace(chart, centre=simulator.place(middle)[0])), basis
