"""From a trigger to the peak of every sky mode, by damped Gauss–Newton steps on the simulator."""

from dataclasses import dataclass, replace

import jax
import numpy as np
from jaxtyping import Float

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
from merganser.analysis.prior import Prior
from merganser.analysis.search import Trigger
from merganser.analysis.segment import Segment
from merganser.analysis.simulator import CountingSimulator, Simulator
from merganser.arrays import Array, Host
from merganser.lisa.frames import constellation_axes
from merganser.lisa.orbits import Orbit
from merganser.lisa.source import Binary
from merganser.lisa.waveform import NODES, strains
from merganser.sampling.mixture import Mixture

DAMPING = np.array([0, 1e-2, 1, 1e2, 1e4])
MAX_STEPS = 40
#: Peaks this far (nat) below the highest cannot matter, whatever their volume and prior.
DEPTH = 50.0
#: The residual, in noise units, for leaving the prior by its whole range.
WALL = 300.0


@dataclass(frozen=True)
class Peaks:
    """A simulator centred on the best fit, and a Laplace approximation at each peak, best first."""

    simulator: Simulator
    modes: Mixture
    simulator_calls: int


def climb(segment: Segment, trigger: Trigger, prior: Prior) -> Peaks:
    """Fit from each of the trigger's templates, then from all eight images of the best fit."""
    chart, starts = _first_guess(segment, trigger, prior)
    simulate = CountingSimulator(
        Simulator.build(segment, chart, trigger.binary, trigger.arrival_time[0])
    )
    best = _ascend(simulate, _fit_amplitudes(simulate, starts))[0][0]

    fit = simulate(best[None])
    chart = replace(chart, snr=np.array(np.linalg.norm(fit.signal)))
    reference = Binary(*np.clip(np.ravel(fit.source.binary), *np.array(prior[:4]).T))
    arrival = float(chart.epoch + best[TIME] - fit.pivot.time[0])
    simulate.simulator = Simulator.build(segment, chart, reference, arrival)

    for _ in range(3):
        start_cost = (_residual(simulate, best[None, None]) ** 2).sum() / 2
        peaks, cost, factor = _ascend(simulate, np.asarray(_images(chart, best)))
        best = peaks[0]
        # Images of a fit that was far below the highest peak may have missed other peaks.
        if start_cost < cost[0] + 10:
            break

    chart = replace(chart, longitude=np.array(best[LONGITUDE] % (2 * np.pi)))
    peaks = np.array([np.asarray(_images(chart, peak))[0] for peak in peaks])
    kept = _distinct(peaks, cost, factor)
    modes = Mixture.build(np.exp((cost[0] - cost[kept]) / 25), peaks[kept], factor[kept])
    return Peaks(replace(simulate.simulator, chart=chart), modes, simulate.calls)


def _ascend(
    simulate: CountingSimulator, starts: Float[Host, "starts 11"]
) -> tuple[Float[Host, "starts 11"], Float[Host, " starts"], Float[Host, "starts 11 11"]]:
    """Peaks, their −log L up to a constant, and their covariances' factors, highest first."""
    chart = simulate.simulator.chart
    scale = _scales(chart)
    step = scale / chart.snr * np.array([1e-4, *[1e-3] * 4, *[1e-2] * 6])
    identity = np.eye(DIMENSIONS)
    peaks, cost = starts.copy(), np.full(len(starts), np.inf)
    factor = np.empty((len(starts), DIMENSIONS, DIMENSIONS))
    damping, active = np.ones(len(starts)), np.arange(len(starts))
    for _ in range(MAX_STEPS):
        around = _residual(simulate, peaks[active, None] + np.vstack([0 * step, identity * step]))
        residual, slopes = around[:, 0], (around[:, 1:] - around[:, :1]) * (scale / step)[:, None]
        cost[active] = (residual**2).sum(axis=1) / 2
        signal_slopes = slopes[..., : len(simulate.simulator.data)]
        fisher = signal_slopes @ signal_slopes.mT + identity
        factor[active] = scale[:, None] * np.linalg.inv(np.linalg.cholesky(fisher)).mT

        ladder = 0.3 + damping[active, None] * DAMPING
        system = (slopes @ slopes.mT)[:, None] + ladder[..., None, None] * identity
        moves = np.linalg.solve(system, (slopes @ residual[..., None])[:, None])[..., 0]
        moves /= np.maximum(np.abs(moves).max(axis=2, keepdims=True), 1)
        trials = peaks[active, None] - moves * scale
        costs = (_residual(simulate, trials) ** 2).sum(axis=2) / 2

        pick = np.arange(len(active)), costs.argmin(axis=1)
        gain = cost[active] - costs[pick]
        better = gain > 0
        peaks[active[better]], cost[active[better]] = trials[pick][better], costs[pick][better]
        damping[active] = np.where(better, ladder[pick] * 0.3, damping[active] * 1e4)
        behind = np.maximum(cost[active] - cost.min() - DEPTH, 0)
        active = active[np.where(better, gain > 0.01 + 0.005 * behind, damping[active] < 1e9)]
        if not len(active):
            break
    order = np.argsort(cost)
    return peaks[order], cost[order], factor[order]


def _scales(chart: Chart) -> Float[Host, " 11"]:
    """The widest that a step, or the Laplace approximation, may be in each coordinate."""
    ratio, *spins = np.ptp(chart.prior[1:4], axis=1)
    binary = [0.3, ratio / 4, max(spins) / 5, max(spins) / 5]
    return np.array([*binary, 1 / chart.pivot_frequency, 0.4, 0.5, *[chart.snr] * 4])


def _residual(
    simulate: CountingSimulator, positions: Float[Host, "starts each 11"]
) -> Float[Host, "starts each size"]:
    """Signal minus data, then the penalties for leaving the prior."""
    fit = simulate(positions.reshape(-1, DIMENSIONS))
    residual = np.hstack([fit.signal - simulate.simulator.data, WALL * fit.excess])
    return residual.reshape(*positions.shape[:2], -1)


def _fit_amplitudes(
    simulate: CountingSimulator, starts: Float[Host, "starts 11"]
) -> Float[Host, "starts 11"]:
    """Solve for the four coordinates in which the signal is linear."""
    trials = np.repeat(starts[:, None], 4, axis=1)
    trials[..., AMPLITUDES] = 1e3 * np.eye(4)
    basis = simulate(trials.reshape(-1, DIMENSIONS)).signal.reshape(len(starts), 4, -1) / 1e3
    amplitudes = simulate.simulator.data @ np.linalg.pinv(basis)
    return np.hstack([starts[:, : AMPLITUDES.start], amplitudes])


def _first_guess(segment: Segment, trigger: Trigger, prior: Prior) -> tuple[Chart, Host]:
    """A chart whose pivot is where the signal is loudest, and a start for each template."""
    frequency = np.geomspace(*segment.band, NODES)
    strain = strains(trigger.binaries, frequency)
    amplitude, time = np.asarray(strain.amplitude), np.asarray(strain.time)
    heard = trigger.arrival_time[0] + time[0] > segment.span.start
    power = snr_density(amplitude[0] * heard, frequency, segment.instrument) + 1e-300
    pivot = np.searchsorted(frequency, np.average(frequency, weights=power)) - 1
    arrival = trigger.arrival_time + time[:, pivot]

    # A face-on source overhead gives |A| = |E| = 3√2 |h · transfer|, and four times that in TDI 2.
    size = 3 * np.sqrt(2) * 4.0**segment.instrument.second_generation
    snr_at_1_mpc = size * np.sqrt(8 * power.sum() * np.log(frequency[1] / frequency[0]))
    axes, origin = _pose(segment.instrument.orbit(arrival[0] - 1e4, arrival[0] + 1e4), arrival[0])
    chart = Chart(
        prior=prior,
        epoch=np.array(arrival[0]),
        axes=np.asarray(axes),
        origin=np.asarray(origin),
        pivot_frequency=np.array(frequency[pivot]),
        gain=np.array(snr_at_1_mpc / amplitude[0, pivot]),
        snr=np.array(trigger.snr[0]),
        longitude=np.array(0.0),
    )
    starts = np.zeros((len(arrival), DIMENSIONS))
    starts[:, :TIME], starts[:, TIME] = binary_coordinates(trigger.binaries), arrival - arrival[0]
    starts[:, LONGITUDE] = np.arange(len(arrival)) * 5 * np.pi / 8
    starts[:, LATITUDE] = 0.6 * (-1) ** (np.arange(len(arrival)) // 2)
    return chart, starts


def _distinct(peaks: Host, cost: Host, factor: Host) -> list[int]:
    """The peaks that are high enough to matter, less those within 1σ of a higher one."""
    kept: list[int] = []
    for i in np.flatnonzero(cost < cost[0] + DEPTH):
        if all(np.linalg.norm(np.linalg.solve(factor[j], peaks[i] - peaks[j])) > 1 for j in kept):
            kept.append(int(i))
    return kept


@jax.jit
def _pose(orbit: Orbit, time: Array) -> tuple[Array, Array]:
    return constellation_axes(orbit, time), jax.vmap(orbit.centre_along, (0, None))(np.eye(3), time)


@jax.jit
def _images(chart: Chart, position: Array) -> Float[Array, "8 11"]:
    return jax.vmap(chart.image, (None, 0))(position, np.arange(8))
