"""The profile likelihood of the poorly measured δ and χ_a: the best fit at each value of the two.

It is found where the (2,2) mode's unwrapped phase and amplitude stay closest to the best fit's.
Unlike the likelihood, that distance does not oscillate, so a few steps reach it from afar.
"""

from functools import partial

import jax
import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.likelihood.simulator import CountingSimulator, binary_batch
from merganser.maximize.levenberg_marquardt import Maxima
from merganser.parameters import mass_spin_shear
from merganser.parameters.aligned_spin import IN_PHASING, INTRINSIC, OBSERVED, TIME
from merganser.parameters.coordinates import Coordinates
from merganser.parameters.mass_spin_shear import MassSpinShear
from merganser.runtime import in_batches

ALONG, ACROSS = OBSERVED.indices(*mass_spin_shear.ALONG), OBSERVED.indices(*mass_spin_shear.ACROSS)
POINTS, STEPS, MOST_PASSES = 42, 4, 5
#: The profile counts down to this far below the peak (nat).
DEPTH = 15.0
#: What a point outside the prior adds to its depth.
OUTSIDE = 1e9
#: How far log chirp mass and χ_PN may go in one step, where the data do not hold them.
LEASH = np.array([0.3, 0.4])


def trace_profile(
    simulate: CountingSimulator, maxima: Maxima, rng: np.random.Generator
) -> tuple[MassSpinShear, Float[Host, "n n"]]:
    """The shear that straightens the profile, and a factor of its covariance under that shear.

    Each pass scatters starts twice as far from the peaks, until the profile stops growing.
    """
    coordinates, peak = simulate.simulator.coordinates, maxima.position[0]
    covariance = maxima.factor[0] @ maxima.factor[0].T
    along = np.linalg.cholesky(covariance[np.ix_(ALONG, ALONG)])
    directions = np.linalg.solve(along, covariance[ALONG]) * IN_PHASING
    # Depths know nothing of the sky or of waveform error, so they are scaled to the peak.
    probes = _profile(simulate, peak, peak + 0.1 * np.vstack([directions, -directions]))[1]
    temperature = max(float(np.median(probes % OUTSIDE)) / 0.005, 1)
    rivals = (maxima.position - peak)[maxima.cost < maxima.cost[0] + DEPTH, INTRINSIC]
    profile, depth, extent = peak[None], np.zeros(1), np.zeros(2)
    for number in range(MOST_PASSES):
        draws = peak + 2 ** (number + 1) * rng.standard_normal((24 * POINTS, 2)) @ directions
        draws[:, INTRINSIC] += rng.choice(rivals, len(draws))
        found, below, thickness = _profile(
            simulate, peak, prefer_inside(coordinates, draws, POINTS)
        )
        profile, depth = np.vstack([profile, found]), np.append(depth, below / temperature)
        before, extent = extent, np.ptp(profile[depth < DEPTH][:, ALONG], axis=0)
        if (extent <= 1.05 * before).all():
            break
    width = np.maximum(extent / 2, np.sqrt(covariance[ALONG, ALONG]))
    shear = MassSpinShear.flat(peak[ALONG], width).through(
        profile[:, INTRINSIC], 1 / (1 + depth / DEPTH), thickness
    )
    weight = np.exp(-depth / 2)
    offsets = (straighten(shear, profile) - peak) * np.sqrt(0.5 * weight / weight.sum())[:, None]
    return shear, np.linalg.qr(offsets).R.T


def far_starts(
    simulate: CountingSimulator, peak: Float[Host, " n"], count: int
) -> Float[Host, "count n"]:
    """The peak, and the highest points of its profile on a grid over all the prior's δ and χ_a."""
    grid = np.stack(np.meshgrid(np.linspace(0.03, 0.8, 8), np.linspace(-0.9, 0.9, 7)), axis=-1)
    starts = np.tile(peak, (grid.size // 2, 1))
    starts[:, ALONG] = grid.reshape(-1, 2)
    points, depth, _ = _profile(simulate, peak, starts)
    return np.vstack([peak, points[np.argsort(depth)[: count - 1]]])


def _profile(
    simulate: CountingSimulator, peak: Float[Host, " n"], starts: Float[Host, "rows n"]
) -> tuple[Float[Host, "rows n"], Float[Host, " rows"], Float[Host, " 2"]]:
    """Points on the profile, their depths below the peak, and the profile's thickness."""
    simulator, step = simulate.simulator, 1e-6 * np.eye(len(OBSERVED))[ACROSS]
    best = simulate(peak[None], factors=True).factors
    assert best
    nodes = simulator.binning.counts[0]
    power = (np.abs(best.response * best.amplitude)[0, :, :nodes] ** 2 * simulator.share).sum(
        axis=0
    )
    power, rate = np.tile(power, 2), np.asarray(simulator.rate[:nodes])
    # The time, the phase and the distance are free, and enter linearly.
    free = np.block([[rate, 0 * rate], [np.repeat(np.eye(2), nodes, axis=1)]])
    leash = np.diag([*LEASH**-2.0, 1e-12, 1e-12, 1e-12])

    points, weight = starts.copy(), np.tile(power, (len(starts), 1))
    for _ in range(STEPS):
        fit = simulate(np.vstack([points, *(points + shift for shift in step)]), factors=True)
        assert fit.factors
        size = np.log((np.abs(fit.factors.amplitude) + 1e-60) / (np.abs(best.amplitude) + 1e-60))
        both = np.hstack([(fit.factors.phase - best.phase)[:, :nodes], size[:, :nodes]])
        offset, *shifted = np.split(np.nan_to_num(both), 3)
        columns = [(x - offset) / 1e-6 for x in shifted] + [x + 0 * offset for x in free]
        design = np.stack(columns, axis=1)
        covariance = np.linalg.inv(design * weight[:, None] @ design.mT + leash)
        move = np.matvec(covariance, np.matvec(design, weight * offset))
        left = offset - np.vecmat(move, design)
        points[:, ACROSS] -= np.clip(move[:, :2], -LEASH, LEASH)
        # A part of the signal that is out of phase costs no more than its own SNR².
        weight = power / (1 + left**2 / 4)
    points[:, TIME] = peak[TIME] - move[:, 2]
    outside = simulator.coordinates.prior.intrinsic_excess(fit.excess[: len(points)]) > 0.005
    depth = (weight * left**2).sum(axis=1) / 2 + OUTSIDE * outside
    return points, depth, np.sqrt(np.median(covariance[:, [0, 1], [0, 1]], axis=0))


def straighten(shear: MassSpinShear, positions: Float[Host, "rows n"]) -> Float[Host, "rows n"]:
    """From unsheared coordinates to this shear's."""
    straight = in_batches(partial(_unbend, shear), positions[:, INTRINSIC], size=256)
    return OBSERVED.assign(positions, INTRINSIC, straight)


def prefer_inside(
    coordinates: Coordinates, draws: Float[Host, "rows n"], count: int
) -> Float[Host, "count n"]:
    """The first draws whose masses and spins are in the prior, and others if those are too few."""
    prior, batch = coordinates.prior, partial(binary_batch, jax.device_put(coordinates))
    binaries = in_batches(batch, draws, size=1024)._asdict().items()
    outside = np.any(
        [(x < prior[name].low) | (x > prior[name].high) for name, x in binaries], axis=0
    )
    return draws[np.argsort(outside, kind="stable")[:count]]


_unbend = jax.jit(jax.vmap(MassSpinShear.unbend, (None, 0)))
