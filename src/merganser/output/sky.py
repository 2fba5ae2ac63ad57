"""The smallest region of the sky that holds 90% of a posterior."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import ndimage

from merganser.arrays import Host

LEVEL = 0.9
#: A sky mode with fewer draws has no shape to measure, and lies outside the region.
LEAST_DRAWS = 16
#: A histogram has so many cells to each side of its mode.
REACH = 200


class Region(NamedTuple):
    """The area (deg²) in each sky mode, and which draws lie in the region."""

    area: dict[int, float]
    inside: Bool[Host, " rows"]


def credible_region(
    longitude: Float[Host, " rows"], latitude: Float[Host, " rows"], mode: Int[Host, " rows"]
) -> Region:
    """The densest draws. Each stands for an area of one over the density where it lies."""
    area = dict.fromkeys(np.unique(mode).tolist(), 0.0)
    if not (np.ptp(longitude) and np.ptp(latitude)):
        return Region(area, np.ones(len(mode), bool))
    across = np.cos(latitude) * np.exp(1j * longitude)
    points, density = np.column_stack([across.real, across.imag, np.sin(latitude)]), 0.0 * mode
    for number in area:
        if len(np.unique(longitude[own := mode == number])) >= LEAST_DRAWS:
            density[own] = _density(_equal_area(points, points[own].mean(axis=0)), own)
    inside = density > np.quantile(density, 1 - LEVEL)
    for number in area:
        area[number] = float(np.sum(np.degrees(1) ** 2 / density[inside & (mode == number)]))
    return Region(area, inside)


def _equal_area(points: Float[Host, "rows 3"], centre: Float[Host, " 3"]) -> Float[Host, "rows 2"]:
    """Lambert's azimuthal projection."""
    height = points @ centre / np.linalg.norm(centre)
    across = points @ np.linalg.svd(centre[None]).Vh[1:].T
    radius = np.linalg.norm(across, axis=1)
    return across * (2 * np.sin(np.arctan2(radius, height) / 2) / (radius + 1e-300))[:, None]


def _density(points: Float[Host, "rows 2"], own: Bool[Host, " rows"]) -> Float[Host, " some"]:
    """Draws per steradian at one mode's, from a smoothed histogram along that mode's axes.

    Other modes' draws count too, since a weak source's modes touch.
    """
    turned = points @ np.linalg.eigh(np.cov(points[own].T)).eigenvectors
    low, middle, high = np.quantile(turned[own], [0.1, 0.5, 0.9], axis=0)
    step = (high - low) / own.sum() ** 0.3 + 1e-15
    index = np.clip(np.round((turned - middle) / step), -REACH, REACH).astype(int) + REACH
    counts = np.zeros((2 * REACH + 1, 2 * REACH + 1))
    np.add.at(counts, tuple(index.T), 1)
    # The border holds all that lies beyond it.
    counts = np.pad(counts[1:-1, 1:-1], 1)
    return ndimage.gaussian_filter(counts, 1.0)[tuple(index[own].T)] / step.prod()
