"""From a trigger to the peak of every sky mode, and to coordinates that suit them."""

from dataclasses import dataclass, replace

import jax
import numpy as np
from jaxtyping import Float

from merganser.analysis.ascent import DEPTH, Summits, ascend, fit_amplitudes
from merganser.analysis.bank import snr_density
from merganser.analysis.chart import (
    AMPLITUDES,
    DIMENSIONS,
    LATITUDE,
    LONGITUDE,
    TIME,
    Chart,
    binary_coordinates,
)
from merganser.analysis.matched_filter import Trigger
from merganser.analysis.nodes import NodeBasis
from merganser.analysis.prior import Prior
from merganser.analysis.ridge import ACROSS, ALONG, Ridge
from merganser.analysis.simulator import CountingSimulator, Simulator, binary_batch
from merganser.arrays import Array, Host
from merganser.data.segment import Segment
from merganser.lisa.frames import constellation_axes
from merganser.lisa.orbits import Orbit
from merganser.lisa.source import Source
from merganser.lisa.waveform import BATCH, NODES, strains
from merganser.runtime import in_batches
from merganser.sampling.mixture import Mixture

CREST_POINTS = 48


@dataclass(frozen=True)
class Fit:
    """A best fit. `gain` is twice its log-likelihood ratio: the SNR² that it explains."""

    chart: Chart
    position: Float[Host, " 11"]
    source: Source
    arrival: float
    snr: float
    gain: float
    log_mass_error: float


@dataclass(frozen=True)
class Peaks:
    """A simulator centred on the best fit, and a Laplace approximation at each peak, best first."""

    simulator: Simulator
    basis: NodeBasis
    modes: Mixture
    simulator_calls: int


def first_fit(segment: Segment, trigger: Trigger, prior: Prior) -> Fit:
    """The best of the ascents from each of a trigger's templates."""
    return _best(*_from_trigger(segment, trigger, prior))


def refit(segment: Segment, fit: Fit) -> Fit:
    """The best of the ascents from all eight sky images of an earlier fit."""
    return _best(*_from_images(segment, fit)[:2])


def climb(segment: Segment, trigger: Trigger, prior: Prior, rng: np.random.Generator) -> Peaks:
    """Fit, straighten the coordinates around that fit, and climb to every sky mode in them."""
    first, summits = _from_trigger(segment, trigger, prior)
    fit = _best(first, summits)
    chart = replace(fit.chart, ridge=_trace_ridge(first, summits, rng))
    simulate, summits, basis = _from_images(segment, replace(fit, chart=chart))

    chart = replace(chart, longitude=np.array(summits.position[0, LONGITUDE] % (2 * np.pi)))
    wrapped = np.array([np.asarray(_images(chart, peak))[0] for peak in summits.position])
    modes = _laplace_mixture(summits._replace(position=wrapped))
    simulator = replace(simulate.simulator, chart=chart)
    return Peaks(simulator, basis, modes, first.calls + simulate.calls)


def _from_trigger(
    segment: Segment, trigger: Trigger, prior: Prior
) -> tuple[CountingSimulator, Summits]:
    chart, starts = _first_guess(segment, trigger, prior)
    basis = NodeBasis.build(segment, trigger.binary, trigger.arrival_time[0])
    simulate = CountingSimulator(Simulator.build(segment, chart, basis))
    return simulate, ascend(simulate, fit_amplitudes(simulate, starts))


def _from_images(segment: Segment, fit: Fit) -> tuple[CountingSimulator, Summits, NodeBasis]:
    basis = NodeBasis.build(segment, fit.source.binary, fit.arrival)
    simulate, best = CountingSimulator(Simulator.build(segment, fit.chart, basis)), fit.position
    for _ in range(3):
        start = ((simulate(best[None]).signal - simulate.simulator.data) ** 2).sum() / 2
        summits = ascend(simulate, np.asarray(_images(fit.chart, best)))
        best = summits.position[0]
        # Images of a fit that was far below the highest peak may have missed other peaks.
        if start < summits.cost[0] + 10:
            break
    return simulate, summits, basis


def _best(simulate: CountingSimulator, summits: Summits) -> Fit:
    chart, position = simulate.simulator.chart, summits.position[0]
    top = jax.tree.map(lambda rows: rows[0], simulate(position[None]))
    snr = float(np.linalg.norm(top.signal))
    return Fit(
        chart=replace(chart, snr=np.array(max(snr, 1.0))),
        position=position,
        source=Source(*map(float, top.source)),
        arrival=float(top.arrival),
        snr=snr,
        gain=2 * float(top.log_likelihood),
        log_mass_error=float(np.linalg.norm(summits.factor[0, 0])),
    )


def prefer_inside(
    chart: Chart, draws: Float[Host, "rows 11"], count: int
) -> Float[Host, "count 11"]:
    """The first draws whose masses and spins are in the prior, and others if those are too few."""
    chart = jax.device_put(chart)
    values = np.array(in_batches(lambda rows: binary_batch(chart, rows), draws, size=BATCH)).T
    low, high = np.array(chart.prior[:4]).T
    outside = ((values < low) | (values > high)).any(axis=1)
    return draws[np.argsort(outside, kind="stable")[:count]]


def _trace_ridge(simulate: CountingSimulator, summits: Summits, rng: np.random.Generator) -> Ridge:
    """Scatter δ and χ_a ever farther from the best fit, and climb to the crest from each point."""
    peak, covariance = summits.position[0], summits.factor[0] @ summits.factor[0].T
    along = np.linalg.cholesky(covariance[np.ix_(ALONG, ALONG)])
    directions = np.linalg.solve(along, covariance[ALONG]) * (np.arange(DIMENSIONS) <= TIME)
    ridge = Ridge.flat(peak[ALONG], 3 * np.sqrt(covariance[ALONG, ALONG]))
    for width in (1.5, 5.0):
        chart = replace(simulate.simulator.chart, ridge=ridge)
        simulate.simulator = replace(simulate.simulator, chart=chart)
        draws = peak + width * rng.standard_normal((32 * CREST_POINTS, 2)) @ directions
        starts = prefer_inside(chart, draws, CREST_POINTS)
        crest = ascend(simulate, starts, np.r_[ACROSS, TIME, AMPLITUDES], wall=0.0, max_steps=4)
        ridge = ridge.straightened(crest.position, np.exp((crest.cost[0] - crest.cost) / 15))
    return ridge


def _first_guess(segment: Segment, trigger: Trigger, prior: Prior) -> tuple[Chart, Host]:
    """A chart whose pivot is where the signal is loudest, and a start for each template."""
    frequency = np.geomspace(*segment.band, NODES)
    strain = strains(trigger.binaries, frequency)
    amplitude, time = np.asarray(strain.amplitude), np.asarray(strain.time)
    emitted = trigger.arrival_time[0] + time[0]
    heard = np.interp(emitted, segment.span.times, ~segment.missing, left=0, right=0) + 1e-6
    power = snr_density(amplitude[0] * heard, frequency, segment.spectrum)
    pivot = np.abs(frequency - np.average(frequency, weights=power)).argmin()
    arrival = trigger.arrival_time + time[:, pivot]

    # A face-on source overhead gives |A| = |E| = 3√2 |h · transfer|, and four times that in TDI 2.
    size = 3 * np.sqrt(2) * 4.0**segment.instrument.second_generation
    snr_at_1_mpc = size * np.sqrt(8 * power.sum() * np.log(frequency[1] / frequency[0]))
    axes, origin = _pose(segment.instrument.orbit(arrival[0] - 1e4, arrival[0] + 1e4), arrival[0])
    chart = Chart(
        prior=prior,
        ridge=Ridge.flat(np.zeros(2), np.ones(2)),
        epoch=np.array(arrival[0]),
        axes=np.asarray(axes),
        origin=np.asarray(origin),
        pivot_frequency=np.array(frequency[pivot]),
        gain=np.array(snr_at_1_mpc / amplitude[0, pivot]),
        snr=np.array(trigger.snr),
        longitude=np.array(0.0),
    )
    starts = np.zeros((len(arrival), DIMENSIONS))
    starts[:, :TIME], starts[:, TIME] = binary_coordinates(trigger.binaries), arrival - arrival[0]
    starts[:, LONGITUDE] = np.arange(len(arrival)) * 5 * np.pi / 8
    starts[:, LATITUDE] = 0.6 * (-1) ** (np.arange(len(arrival)) // 2)
    return chart, starts


def _laplace_mixture(summits: Summits) -> Mixture:
    """The summits high enough to matter, less those within 1σ of a higher one."""
    position, cost, factor = summits
    kept: list[int] = []
    for i in np.flatnonzero(cost < cost[0] + DEPTH):
        offsets = (np.linalg.solve(factor[j], position[i] - position[j]) for j in kept)
        if all(np.linalg.norm(offset) > 1 for offset in offsets):
            kept.append(int(i))
    return Mixture.build(np.exp(2 * (cost[0] - cost[kept]) / DEPTH), position[kept], factor[kept])


@jax.jit
def _pose(orbit: Orbit, time: Array) -> tuple[Array, Array]:
    return constellation_axes(orbit, time), jax.vmap(orbit.centre_along, (0, None))(np.eye(3), time)


@jax.jit
def _images(chart: Chart, position: Array) -> Float[Array, "8 11"]:
    return jax.vmap(chart.image, (None, 0))(position, np.arange(8))
