"""Following the crest of the likelihood outwards, across the poorly measured δ and χ_a."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
from jaxtyping import Float

from merganser.analysis.ascent import Summits, ascend
from merganser.analysis.chart import DIMENSIONS, SIZE, TIME, Chart
from merganser.analysis.ridge import ACROSS, ALONG, Ridge
from merganser.analysis.simulator import CountingSimulator, binary_batch
from merganser.arrays import Host
from merganser.runtime import in_batches

POINTS, MOST_PASSES = 32, 7
#: The crest counts down to this far below the peak (nat).
DEPTH = 15.0
#: Tracing ends when a pass adds less than this share to the crest's extent.
LEAST_GROWTH = 0.08
FREE = np.r_[ACROSS, TIME, SIZE:DIMENSIONS]


def trace_crest(
    simulate: CountingSimulator, summits: Summits, rng: np.random.Generator
) -> tuple[Ridge, Float[Host, "11 rows"]]:
    """The ridge that straightens the crest, and a factor of its covariance under that ridge.

    Each pass scatters starts around the crest found so far, and climbs back onto it from each.
    """
    simulator, peak = simulate.simulator, summits.position[0]
    covariance = summits.factor[0] @ summits.factor[0].T
    along = np.linalg.cholesky(covariance[np.ix_(ALONG, ALONG)])
    directions = np.linalg.solve(along, covariance[ALONG]) * (np.arange(DIMENSIONS) <= TIME)
    ridge = Ridge.flat(peak[ALONG], 3 * np.sqrt(covariance[ALONG, ALONG]))
    crest, depth, extent = peak[None], np.zeros(1), np.zeros(2)
    for _ in range(MOST_PASSES):
        chart = replace(simulator.chart, ridge=ridge)
        simulate.simulator = replace(simulator, chart=chart)
        good = straighten(ridge, crest[depth < DEPTH])
        scatter = 1.5 * rng.standard_normal((32 * POINTS, 2)) @ directions
        outwards = rng.uniform(0, 0.7, (32 * POINTS, 1)) * (np.arange(DIMENSIONS) <= TIME)
        draws = rng.choice(good, 32 * POINTS)
        draws += scatter + outwards * (draws - peak)
        found = ascend(simulate, prefer_inside(chart, draws, POINTS), FREE, wall=0.0, max_steps=3)

        crest = np.vstack([crest, _sheared(_bend, ridge, found.position)])
        depth = np.append(depth, np.maximum(found.cost - summits.cost[0], 0))
        thickness = np.median(np.linalg.norm(found.factor[:, : len(ACROSS)], axis=2), axis=0)
        ridge = ridge.through(crest, np.exp(-depth / DEPTH), thickness)
        before, extent = extent, np.ptp(crest[depth < DEPTH][:, ALONG], axis=0)
        if (extent <= (1 + LEAST_GROWTH) * before).all():
            break
    weight = np.exp(-depth / 2)
    offsets = (straighten(ridge, crest) - peak) * (np.arange(DIMENSIONS) <= TIME)
    return ridge, offsets.T * np.sqrt(0.3 * weight / weight.sum())


def straighten(ridge: Ridge, positions: Float[Host, "rows 11"]) -> Float[Host, "rows 11"]:
    """From a flat ridge's coordinates to this one's."""
    return _sheared(_unbend, ridge, positions)


def prefer_inside(
    chart: Chart, draws: Float[Host, "rows 11"], count: int
) -> Float[Host, "count 11"]:
    """The first draws whose masses and spins are in the prior, and others if those are too few."""
    low, high = np.array([(each.low, each.high) for each in chart.prior[:4]]).T
    values = np.array(in_batches(partial(binary_batch, jax.device_put(chart)), draws, size=1024)).T
    outside = ((values < low) | (values > high)).any(axis=1)
    return draws[np.argsort(outside, kind="stable")[:count]]


def _sheared(shear: jax.stages.Wrapped, ridge: Ridge, positions: Host) -> Host:
    first = in_batches(partial(shear, ridge), positions[:, :TIME], size=256)
    return np.hstack([first, positions[:, TIME:]])


_bend, _unbend = (jax.jit(jax.vmap(shear, (None, 0))) for shear in (Ridge.bend, Ridge.unbend))
