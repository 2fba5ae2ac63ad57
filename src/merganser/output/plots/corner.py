"""The corner plot.

It is one pair of axes with a unit square for each panel. That draws much faster than a grid of
axes, and lets an axis skip the empty stretches between narrow modes.
"""

import math
from functools import partial
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import ndimage

from merganser.arrays import Host
from merganser.output.plots.common import BLUE, GREY, ORANGE, PALE, Shown, shown_parameters
from merganser.output.result import Result

BINS, GUTTER = 48, 4
SIDE = BINS / (BINS + GUTTER)
#: An axis breaks at gaps over this share of its range, and skips pieces under this share of draws.
GAP, FAINT, MOST_PIECES = 0.12, 0.004, 4


class _Scale(NamedTuple):
    """The ranges that an axis shows, side by side and equally wide."""

    pieces: Float[Host, "pieces 2"]

    @classmethod
    def of(cls, shown: Shown) -> Self:
        values = np.sort(shown.draws, axis=None)
        rare = len(values) // 1000
        gaps = np.diff(np.clip(values, values[rare], values[-1 - rare]))
        widest = np.sort(np.argsort(gaps)[1 - MOST_PIECES :])
        groups = np.split(values, 1 + widest[gaps[widest] > GAP * gaps.sum()])
        pieces = np.array([x[[rare, -1 - rare]] for x in groups if len(x) > FAINT * len(values)])
        width = np.ptp(pieces, axis=1, keepdims=True)
        width[width == 0] = np.ptp(values)  # Stuck chains repeat one value.
        for near in np.flatnonzero(np.abs(pieces.mean(axis=1) - shown.truth) < width[:, 0])[:1]:
            pieces[near] = np.sort([*pieces[near], shown.truth])[[0, -1]]
        return cls(pieces + 0.04 * width * [-1, 1])

    def __call__(self, values: Host) -> Host:
        """From 0 to 1, or NaN where the axis does not reach."""
        low, high = self.pieces.T
        index = np.maximum(np.searchsorted(low, values) - 1, 0)
        share = (values - low[index]) / (high - low)[index]
        return np.where((share >= 0) & (share <= 1), (index + share) / len(low), np.nan)

    def ticks(self) -> tuple[list[float], list[str]]:
        values, labels = [], []
        for low, high in self.pieces:
            inner = low + 0.12 * (high - low), high - 0.12 * (high - low)
            every = MaxNLocator(3, steps=[1, 2, 5, 10], min_n_ticks=2).tick_values(*inner)
            kept = every[(every >= inner[0]) & (every <= inner[1])]
            kept = kept[:: math.ceil(len(kept) / (4 // len(self.pieces)))]
            decimals = max(0, -math.floor(math.log10(every[1] - every[0]) + 1e-6))
            values += kept.tolist()
            labels += [f"{x:z.{decimals}f}".replace("-", "−") for x in kept]
        return self(np.array(values)).tolist(), labels


def corner(result: Result) -> Figure:
    """All pairs of the free parameters, with their 50% and 90% regions, and any truth."""
    shown = list(shown_parameters(result).values())
    scales, size = [_Scale.of(each) for each in shown], len(shown)
    side = 1.4 + 1.05 * max(size, 5)
    figure, margin = Figure(figsize=(side, side)), 1.3 / side
    axes = figure.add_axes((margin, margin, 0.99 - margin, 0.99 - margin), frame_on=False)
    _draw_densities(axes, [scale(x.draws.ravel()) for scale, x in zip(scales, shown, strict=True)])

    breaks = [np.arange(1, len(scale.pieces)) / len(scale.pieces) for scale in scales]
    truths = [scale(np.array([x.truth])) for scale, x in zip(scales, shown, strict=True)]
    axes.add_collection(_rules([np.arange(2)] * size, "black", frames=True))
    axes.add_collection(_rules(breaks, GREY, linestyles="dashed"))
    axes.add_collection(_rules(truths, ORANGE))
    _label(axes, shown, scales)
    axes.set(xlim=(-0.01, size - 1 + SIDE + 0.01), ylim=(-0.01, size - 1 + SIDE + 0.01))
    figure.text(0.98, 0.98, _legend(result, scales), ha="right", va="top", fontsize=12)
    return figure


def _draw_densities(axes: Axes, places: list[Host]) -> None:
    size, cell = len(places), BINS + GUTTER
    bins = [np.nan_to_num(x * BINS, nan=BINS).astype(int) for x in places]
    outside = np.zeros((size * cell, size * cell))
    for column, row in combinations(range(size), 2):
        counts = np.bincount(bins[row] * cell + bins[column], minlength=cell**2)
        density = ndimage.gaussian_filter(1.0 * counts.reshape(cell, cell)[:BINS, :BINS], 1.0)
        ordered = np.sort(density, axis=None)
        below = np.interp(density, ordered, np.cumsum(ordered) / ordered.sum())
        outside[(size - 1 - row) * cell :, column * cell :][:BINS, :BINS] = below
    centres = (np.arange(size * cell) + 0.5) / cell
    axes.contourf(centres, centres, outside, [0.1, 0.5, 2], colors=[PALE, BLUE])
    for index, each in enumerate(bins):
        counts = np.bincount(each, minlength=BINS)[:BINS]
        x = index + np.arange(BINS + 1).repeat(2) / cell
        y = size - 1 - index + np.pad(counts.repeat(2), 1) * 0.92 * SIDE / counts.max()
        axes.fill(x, y, facecolor=PALE, edgecolor=BLUE, linewidth=0.8)


def _rules(
    places: list[Host], colour: str, frames: bool = False, linestyles: str = "solid"
) -> LineCollection:
    """A line at each place of each parameter, through its panels. Histograms get only frames."""
    size, lines = len(places), []
    for column, row in combinations_with_replacement(range(size), 2):
        left, bottom = column, size - 1 - row
        for x in left + SIDE * places[column]:
            lines.append([(x, bottom), (x, bottom + SIDE)])
        for y in bottom + SIDE * places[row][: None if frames or row > column else 0]:
            lines.append([(left, y), (left + SIDE, y)])
    return LineCollection(lines, colors=colour, linewidths=0.8, linestyles=linestyles)


def _label(axes: Axes, shown: list[Shown], scales: list[_Scale]) -> None:
    size, ticks = len(shown), [scale.ticks() for scale in scales]
    for axis, first, starts in ((axes.xaxis, 0, range(size)), (axes.yaxis, 1, range(size)[::-1])):
        places = [starts[i] + SIDE * x for i in range(first, size) for x in ticks[i][0]]
        axis.set_ticks(places, [label for _, labels in ticks[first:] for label in labels])
    axes.tick_params(labelsize=9)
    axes.tick_params("x", labelrotation=90)
    write = partial(axes.annotate, textcoords="offset points", ha="center", va="center", size=11)
    for index, each in enumerate(shown):
        write(each.label, (index + SIDE / 2, 0), (0, -72))
        if index:
            write(each.label, (0, size - 1 - index + SIDE / 2), (-72, 0), rotation=90)


def _legend(result: Result, scales: list[_Scale]) -> str:
    lines = [f"verdict: {result.verdict}", "50% and 90% regions; angles in radians"]
    if any(len(scale.pieces) > 1 for scale in scales):
        lines += ["dashed: an axis skips the gap between modes"]
    if result.diagnostics is not None and "truth" in result.diagnostics:
        rank = result.diagnostics["truth_log_likelihood_rank"].item()
        lines += ["orange: the catalogue's truth"]
        lines += [f"it fits better than {rank:.1%} of the draws"] * (not np.isnan(rank))
    return "\n".join(lines)
