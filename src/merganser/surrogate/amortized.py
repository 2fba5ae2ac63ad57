"""Training a model once, on a whole prior."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import jax
import numpy as np

from merganser.data.recording import Recording
from merganser.data.segment import Segment
from merganser.likelihood.relative_binning import Binning, Nodes, Reference
from merganser.likelihood.simulator import Simulated, Simulator
from merganser.likelihood.whitened_basis import WhitenedBasis
from merganser.lisa.frames import to_constellation
from merganser.lisa.phenom import ringdown
from merganser.lisa.signal import Span
from merganser.lisa.source import Binary, Source
from merganser.lisa.waveform import Waveform
from merganser.maximize.initial_guess import Trigger, initial_guess
from merganser.neural.surrogate import Architecture, NoiseDraws
from merganser.parameters.prior import Prior
from merganser.surrogate.model import Model
from merganser.surrogate.training import learn

FINENESSES, PROBES = (1, 2, 4), 12
#: The nodes are refined until they miss no probe by this SNR².
NODE_GOAL = 0.01
LONGEST_STRETCH = 10.0
#: A prior sweeps the ringdown if it moves by one factor, and comes within the other of the pivot.
SWEEP, HEARD = 1.3, 4.0


class Frame(NamedTuple):
    """A simulator for a whole prior. Its nodes may be too few to `resolve` all of it at once."""

    simulator: Simulator
    basis: WhitenedBasis
    resolves: bool


def frame_prior(segment: Segment, prior: Prior, waveform: Waveform) -> Frame:
    """The fewest nodes that resolve a prior, or else nodes that reach across it. No data are used.

    Amplitudes and phases can be learned on either, and a run picks the nodes that its merger needs.
    """
    probes = Source(**prior.draws(PROBES, np.random.default_rng(0)))
    dense = [segment.whiten(segment.signal(probes.take(i), waveform)) for i in range(PROBES)]
    snr = float(np.median([np.linalg.norm(white) for white in dense]))
    middle = _middle(prior).binary
    lightest = middle._replace(
        chirp_mass=np.atleast_1d(prior["chirp_mass"].low),
        mass_ratio=np.atleast_1d(prior["mass_ratio"].high),
    )
    for fineness, binary in product(FINENESSES, (middle, lightest)):
        simulator, basis = _frame(segment, prior, Binning(waveform, fineness), binary, snr)
        signals = np.asarray(simulator(simulator.place(probes)).signal)
        errors = [
            (white**2).sum() + signal @ (signal - 2 * basis.coordinates(white))
            for white, signal in zip(dense, signals, strict=True)
        ]
        if max(errors) < NODE_GOAL:
            return Frame(simulator, basis, resolves=True)

    # The lightest binary takes so much longer to chirp up from where the heaviest starts.
    stretch = float(prior["chirp_mass"].high / prior["chirp_mass"].low) ** (5 / 3)
    span, size = segment.span, round(segment.span.size * min(stretch, LONGEST_STRETCH))
    span = Span(span.end - size * span.cadence, span.cadence, size)
    longer = replace(segment, recording=Recording(span, np.zeros((3, size)), segment.instrument))
    finest = Binning(waveform, FINENESSES[-1])
    return Frame(*_frame(longer, prior, finest, lightest, snr), resolves=False)


def simulate_prior(simulator: Simulator, seed: int, count: int, batch: int) -> Simulated:
    """One batch of sources from the prior. It depends on the seed and its number alone."""
    sources = simulator.coordinates.prior.draws(count, np.random.default_rng([seed, batch]))
    return simulator(simulator.place(Source(**sources)), factors=True)


def learn_prior(
    frame: Frame,
    simulated: Simulated,
    architecture: Architecture,
    noise: NoiseDraws | None,
    rng: np.random.Generator,
) -> Model:
    weights, architecture = np.ones(len(simulated.signal)), replace(architecture, whole_prior=True)
    target, history = learn(frame.simulator, simulated, weights, architecture, noise, rng)
    # The prior itself bounds the training region.
    unbounded = replace(target.surrogate, radius=np.array(np.inf))
    target = replace(target, surrogate=unbounded)
    return Model(target, frame.simulator, history, None, frame.basis.nodes, frame.resolves)


def _frame(
    segment: Segment, prior: Prior, binning: Binning, binaries: Binary, snr: float
) -> tuple[Simulator, WhitenedBasis]:
    middle = _middle(prior)
    orbit = segment.instrument.orbit(segment.span.start, segment.span.end)
    time = float(np.asarray(middle.coalescence_time)[0])
    # Over the whole sky the arrival times straddle the barycentre's.
    whole_sky = prior["ecliptic_longitude"].isotropic
    arrival = time if whole_sky else float(to_constellation(middle.take(0), orbit)[0])
    trigger = Trigger(binaries, np.array([arrival]), snr)
    before, after = segment.instrument.orbits.at(arrival + np.array([-500.0, 500.0]))[0].mean(
        axis=1
    )
    coordinates = initial_guess(segment, trigger, prior)[0].under(prior)
    coordinates = replace(coordinates, velocity=(after - before) / 1000)
    reference = Reference(binning.waveform, trigger.binary, arrival, snr)
    pivot = float(coordinates.pivot_frequency)
    basis = WhitenedBasis.build(segment, Nodes.place(segment, reference, pivot, binning.fineness))
    simulator = Simulator.build(segment, coordinates, basis)
    simulator = replace(simulator, sweeps=_sweeps(prior, pivot))
    return replace(
        simulator, coordinates=replace(coordinates, centre=simulator.place(middle)[0])
    ), basis


def _middle(prior: Prior) -> Source:
    return Source(**{name: each.quantile(np.array([0.5])) for name, each in prior.items()})


def _sweeps(prior: Prior, pivot: float) -> bool:
    binaries = Source(**prior.draws(256, np.random.default_rng(0))).binary
    frequency = np.exp(_ringdowns(binaries)[:, 0])
    return bool(frequency.max() > SWEEP * frequency.min() and frequency.min() < HEARD * pivot)


_ringdowns = jax.jit(jax.vmap(ringdown))
