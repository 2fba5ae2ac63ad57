"""Levenberg–Marquardt steps on the simulator, from several starts at once.

The steps and the covariances are in the first parameterization, unless another is asked for.
"""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.likelihood.simulator import CountingSimulator, Simulated
from merganser.parameters.aligned_spin import AMPLITUDES, IN_PHASING, OBSERVED
from merganser.parameters.coordinates import Coordinates
from merganser.parameters.reparameterizations import Reparameterizations
from merganser.sampling.atlas import enter, leave

DAMPING = np.array([0, 1e-2, 1, 1e2, 1e4])
#: Peaks this far (nat) below the highest cannot matter, whatever their volume and prior.
DEPTH = 50.0
#: The residual, in noise units, for leaving the prior by its whole range.
WALL = 300.0
#: Finite differences span these shares of each coordinate's scale, over the SNR.
DIFFERENCES = np.select([OBSERVED.mask("log_chirp_mass"), IN_PHASING], [1e-4, 1e-3], 1e-2)


class Maxima(NamedTuple):
    """Where each start ended, its −log L up to a constant, and its covariance's factor."""

    position: Float[Host, "starts n"]
    cost: Float[Host, " starts"]
    factor: Float[Host, "starts n n"]

    def joined(self, others: Maxima) -> Maxima:
        """Both, with the highest first."""
        order = np.argsort(np.append(self.cost, others.cost))
        return Maxima(*(np.concatenate(pair)[order] for pair in zip(self, others, strict=True)))

    def distinct(self, coordinates: Coordinates, most: int) -> Maxima:
        """The highest, less those within 1σ of a higher one."""
        point = enter(Reparameterizations(coordinates).plain, self.position)[0]
        whitener = np.linalg.inv(self.factor)
        kept: list[int] = []
        for i in range(len(point)):
            offsets = np.matvec(whitener[kept], point[i] - point[kept])
            if len(kept) < most and (np.linalg.norm(offsets, axis=1) > 1).all():
                kept.append(i)
        return Maxima(*(column[kept] for column in self))


def maximize(
    simulate: CountingSimulator,
    starts: Float[Host, "starts n"],
    max_steps: int = 40,
    parameterization: int = 0,
) -> Maxima:
    """Maximise the likelihood. The highest peak comes first."""
    coordinates, data = simulate.simulator.coordinates, simulate.simulator.data
    atlas, scale = simulate.on_device.atlas, _scales(simulate.simulator.atlas, parameterization)
    axes, (narrow, half_range) = np.diag(scale), _narrow_ranges(coordinates)
    step = DIFFERENCES[:, None] / coordinates.snr

    def residuals(points: Float[Host, "starts each n"], turns: Host) -> tuple[Host, ...]:
        each = np.repeat(turns, points.shape[1])
        fit = simulate(leave(atlas, points.reshape(len(each), -1), each, parameterization)[0])
        walls = WALL * simulate.stiffness * fit.excess
        both = np.nan_to_num(np.hstack([simulate.simulator.residual(fit.signal), walls]), nan=1e9)
        both = np.clip(both, -1e9, 1e9).reshape(*points.shape[:2], -1)
        within = coordinates.prior.space.pack(fit.located.source._asdict())[:, narrow] / half_range
        return both, np.reshape(fit.position, points.shape), within.reshape(*points.shape[:2], -1)

    position, cost = starts.copy(), np.full(len(starts), np.inf)
    factor = np.empty((len(starts), *axes.shape))
    damping, active = np.ones(len(starts)), np.arange(len(starts))
    for _ in range(max_steps):
        point, turns = enter(atlas, position[active], parameterization)
        around, _, within = residuals(point[:, None] + np.pad(step * axes, [(1, 0), (0, 0)]), turns)
        residual, slopes = around[:, 0], (around[:, 1:] - around[:, :1]) / step
        cost[active] = (residual**2).sum(axis=1) / 2
        # A change of a whole range in so small a step is an angle that wraps around.
        held = within[:, 1:] - within[:, :1]
        held = np.dstack([slopes[..., : len(data)], np.where(np.abs(held) < 1, held, 0) / step])
        directions, sizes, _ = np.linalg.svd(held, full_matrices=False)
        factor[active] = scale[:, None] * directions / np.hypot(sizes, 1)[:, None]

        ladder = 0.3 + damping[active, None] * DAMPING
        directions, sizes, images = np.linalg.svd(slopes, full_matrices=False)
        pull = sizes * (images @ residual[..., None])[..., 0]
        moves = (pull[:, None] / (sizes[:, None] ** 2 + ladder[..., None])) @ directions.mT
        moves /= np.maximum(np.abs(moves).max(axis=2, keepdims=True), 1)
        tried, trials, _ = residuals(point[:, None] - moves @ axes, turns)
        costs = (tried**2).sum(axis=2) / 2

        pick = np.arange(len(active)), costs.argmin(axis=1)
        gain = cost[active] - costs[pick]
        better = gain > 0
        position[active[better]], cost[active[better]] = trials[pick][better], costs[pick][better]
        damping[active] = np.where(better, ladder[pick] * 0.3, damping[active] * 1e4)
        behind = np.maximum(cost[active] - cost.min() - DEPTH, simulate.misfit(cost[active]))
        active = active[np.where(better, gain > 0.03 + 0.005 * behind, damping[active] < 1e9)]
        if not len(active):
            break
    order = np.argsort(cost)
    return Maxima(position[order], cost[order], factor[order])


class Tangent(NamedTuple):
    """A simulation with its factors, and its signal's slopes along the widest steps of a fit.

    Those steps serve as a standard normal prior. The other rows of `around` lie `step` along each.
    """

    around: Simulated
    step: Float[Host, "n 1"]
    slopes: Float[Host, "n size"]

    @classmethod
    def at(cls, simulate: CountingSimulator, position: Float[Host, " n"]) -> Self:
        atlas = simulate.simulator.atlas.plain
        step, (point, turns) = (
            DIFFERENCES[:, None] / atlas.coordinates.snr,
            enter(atlas, position[None]),
        )
        points = point + np.pad(step * np.diag(_scales(atlas, 0)), [(1, 0), (0, 0)])
        around = simulate(leave(atlas, points, np.repeat(turns, len(points)))[0], factors=True)
        return cls(around, step, np.nan_to_num(around.signal[1:] - around.signal[0]) / step)


def fit_amplitudes(
    simulate: CountingSimulator, starts: Float[Host, "starts n"]
) -> Float[Host, "starts n"]:
    """Solve for the four coordinates in which the (2,2) signal is linear."""
    atlas, trials = simulate.simulator.atlas, np.repeat(starts, 4, axis=0)
    trials[:, AMPLITUDES] = np.tile(1e3 * np.eye(4), (len(starts), 1))
    basis = simulate(leave(atlas, trials, np.zeros(len(trials)))[0]).signal / 1e3
    amplitudes = simulate.simulator.data @ np.linalg.pinv(basis.reshape(len(starts), 4, -1))
    return leave(atlas, OBSERVED.assign(starts, AMPLITUDES, amplitudes), np.zeros(len(starts)))[0]


def _narrow_ranges(coordinates: Coordinates) -> tuple[list[int], Float[Host, " _n"]]:
    """The parameters whose prior may hold them closer than the data do, and half of each range."""
    prior, narrow = coordinates.prior, []
    for name in prior.free:
        low, high = prior[name].low, prior[name].high
        widest = {"Msun": low, "Mpc": low, "rad": 1, "s": 1 / coordinates.pivot_frequency}
        narrow += [name] * bool(high - low < widest.get(prior.space[name].unit, 0))
    half_range = [(prior[name].high - prior[name].low) / 2 for name in narrow]
    return prior.space.indices(*narrow), np.array(half_range)


def _scales(atlas: Reparameterizations, parameterization: int) -> Float[Host, " n"]:
    """The widest that a step, or the Laplace approximation, may be in each coordinate."""
    coordinates = atlas.coordinates
    width = {name: marginal.high - marginal.low for name, marginal in coordinates.prior.items()}
    spin = max(width["chi_1"], width["chi_2"]) / 5
    binary = {
        "log_chirp_mass": 0.3,
        "delta": width["mass_ratio"] / 4,
        "chi_pn": spin,
        "chi_a": spin,
    }
    others = {"time": 1 / coordinates.pivot_frequency, "longitude": 0.4, "latitude": 0.5}
    scales = OBSERVED.pack(binary | others | {"size": 0.5, "tilt": 0.5}, default=1.0)
    if atlas.has_amplitudes and not parameterization:
        scales[AMPLITUDES] = coordinates.snr
    return np.where(coordinates.idle, 1, scales)
