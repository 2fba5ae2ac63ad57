"""Damped Gauss–Newton steps on the simulator, from several starts at once."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from merganser.analysis.chart import AMPLITUDES, DIMENSIONS, Chart
from merganser.analysis.simulator import CountingSimulator
from merganser.arrays import Host

EVERY_COORDINATE = np.arange(DIMENSIONS)
DAMPING = np.array([0, 1e-2, 1, 1e2, 1e4])
#: Peaks this far (nat) below the highest cannot matter, whatever their volume and prior.
DEPTH = 50.0
#: The residual, in noise units, for leaving the prior by its whole range.
WALL = 300.0


class Summits(NamedTuple):
    """Where each ascent ended, its −log L up to a constant, and its covariance's factor."""

    position: Float[Host, "starts 11"]
    cost: Float[Host, " starts"]
    factor: Float[Host, "starts free free"]


def ascend(
    simulate: CountingSimulator,
    starts: Float[Host, "starts 11"],
    free: Int[Host, " free"] = EVERY_COORDINATE,
    wall: float = WALL,
    max_steps: int = 40,
) -> Summits:
    """Maximise the likelihood over the `free` coordinates. The highest summit comes first."""
    chart, data = simulate.simulator.chart, simulate.simulator.data
    scale = _scales(chart)[free]
    axes = np.eye(DIMENSIONS)[free] * scale[:, None]
    step = np.array([1e-4, *[1e-3] * 4, *[1e-2] * 6])[free, None] / chart.snr

    def residuals(positions: Float[Host, "starts each 11"]) -> Float[Host, "starts each size"]:
        fit = simulate(positions.reshape(-1, DIMENSIONS))
        both = np.nan_to_num(np.hstack([fit.signal - data, wall * fit.excess]), nan=1e9)
        return np.clip(both, -1e9, 1e9).reshape(*positions.shape[:2], -1)

    position, cost = starts.copy(), np.full(len(starts), np.inf)
    factor = np.empty((len(starts), len(free), len(free)))
    damping, active = np.ones(len(starts)), np.arange(len(starts))
    for _ in range(max_steps):
        around = residuals(position[active, None] + np.pad(step * axes, [(1, 0), (0, 0)]))
        residual, slopes = around[:, 0], (around[:, 1:] - around[:, :1]) / step
        cost[active] = (residual**2).sum(axis=1) / 2
        directions, sizes, _ = np.linalg.svd(slopes[..., : len(data)], full_matrices=False)
        factor[active] = scale[:, None] * directions / np.hypot(sizes, 1)[:, None]

        ladder = 0.3 + damping[active, None] * DAMPING
        directions, sizes, images = np.linalg.svd(slopes, full_matrices=False)
        pull = sizes * (images @ residual[..., None])[..., 0]
        moves = (pull[:, None] / (sizes[:, None] ** 2 + ladder[..., None])) @ directions.mT
        moves /= np.maximum(np.abs(moves).max(axis=2, keepdims=True), 1)
        trials = position[active, None] - moves @ axes
        costs = (residuals(trials) ** 2).sum(axis=2) / 2

        pick = np.arange(len(active)), costs.argmin(axis=1)
        gain = cost[active] - costs[pick]
        better = gain > 0
        position[active[better]], cost[active[better]] = trials[pick][better], costs[pick][better]
        damping[active] = np.where(better, ladder[pick] * 0.3, damping[active] * 1e4)
        behind = np.maximum(cost[active] - cost.min() - DEPTH, 0)
        active = active[np.where(better, gain > 0.01 + 0.005 * behind, damping[active] < 1e9)]
        if not len(active):
            break
    order = np.argsort(cost)
    return Summits(position[order], cost[order], factor[order])


def fit_amplitudes(
    simulate: CountingSimulator, starts: Float[Host, "starts 11"]
) -> Float[Host, "starts 11"]:
    """Solve for the four coordinates in which the signal is linear."""
    trials = np.repeat(starts[:, None], 4, axis=1)
    trials[..., AMPLITUDES] = 1e3 * np.eye(4)
    basis = simulate(trials.reshape(-1, DIMENSIONS)).signal.reshape(len(starts), 4, -1) / 1e3
    amplitudes = simulate.simulator.data @ np.linalg.pinv(basis)
    return np.hstack([starts[:, : AMPLITUDES.start], amplitudes])


def _scales(chart: Chart) -> Float[Host, " 11"]:
    """The widest that a step, or the Laplace approximation, may be in each coordinate."""
    ratio, *spins = np.ptp(chart.prior[1:4], axis=1)
    binary = [0.3, ratio / 4, max(spins) / 5, max(spins) / 5]
    return np.array([*binary, 1 / chart.pivot_frequency, 0.4, 0.5, *[chart.snr] * 4])
