"""The sky map."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from merganser.digits import square_degrees
from merganser.output.draws import unwrap
from merganser.output.plots.common import (
    BLUE,
    ORANGE,
    PALE,
    NothingToPlotError,
    plain_ticks,
    truth_of,
)
from merganser.output.result import Result
from merganser.output.sky import credible_region

#: Modes above this weight get a panel of their own, up to this many.
LEAST_WEIGHT, MOST_PANELS = 0.01, 4
MOST_POINTS = 5000


def sky_map(result: Result) -> Figure:
    """The whole sky with each mode's weight, and the heaviest modes enlarged."""
    if result.posterior is None or result.sample_stats is None:
        raise NothingToPlotError(f"The result in {result.folder} has no posterior.")
    names = "ecliptic_longitude", "ecliptic_latitude"
    longitude, latitude = (result.posterior[name].values.ravel() for name in names)
    numbers, modes = result.sample_stats["sky_mode"].values.ravel(), result.summary["sky_modes"]
    area, inside = credible_region(longitude, latitude, numbers)
    true = np.array([truth_of(result).get(name, np.nan) for name in names])
    drawn = np.arange(len(numbers)) % max(len(numbers) // MOST_POINTS, 1) == 0

    def scatter(axes: Axes, x: Any, y: Any, rows: Any, truth: Any) -> None:
        for colour, part in ((PALE, ~inside), (BLUE, inside)):
            axes.plot(x[rows & part], y[rows & part], ".", color=colour, ms=2.5, mew=0)
        axes.add_artist(Line2D(*truth[:, None], marker="+", color=ORANGE, ms=12, mew=1.5, zorder=3))

    enlarged = [mode for mode in modes if mode["weight"] > LEAST_WEIGHT][:MOST_PANELS]
    figure = Figure(figsize=(11, 7.8))
    whole = figure.add_axes((0.06, 0.43, 0.88, 0.52), projection="mollweide")
    scatter(whole, longitude - np.pi, latitude, drawn, true - [np.pi, 0])
    _annotate(whole, modes)
    whole.set_title(
        f"Ecliptic sky: 90% of the posterior lies in {square_degrees(sum(area.values()))}"
    )

    margins = {"left": 0.08, "right": 0.98, "bottom": 0.07, "top": 0.35, "wspace": 0.4}
    grid = figure.subplots(1, len(enlarged), squeeze=False, gridspec_kw=margins)[0]
    for place, (axes, mode) in enumerate(zip(grid, enlarged, strict=True), 1):
        rows, x = numbers == mode["sky_mode"], longitude.copy()
        x[rows] = unwrap(x[rows], 2 * np.pi)
        near = true - [2 * np.pi * np.round((true[0] - x[rows].mean()) / (2 * np.pi)), 0]
        scatter(axes, np.degrees(x), np.degrees(latitude), rows & drawn, np.degrees(near))
        size = square_degrees(own) if (own := area[mode["sky_mode"]]) else "no area"
        title = f"mode {place}: {mode['weight']:.1%}, {size}"
        axes.set(title=title, xlabel="longitude [°]", box_aspect=1)
        plain_ticks(axes, 3)
    grid[0].set_ylabel("latitude [°]")
    return figure


def _annotate(axes: Axes, modes: list[dict[str, Any]]) -> None:
    meridians, parallels = np.arange(60, 360, 60), np.arange(-60, 61, 30)
    axes.set_xticks(np.radians(meridians - 180), [f"{x}°" for x in meridians], color="grey")
    axes.set_yticks(np.radians(parallels), [f"{x}°".replace("-", "−") for x in parallels])
    axes.grid(alpha=0.4)
    for place, mode in enumerate(modes, 1):
        x, y = (
            mode["parameters"][f"ecliptic_{name}"]["median"] for name in ("longitude", "latitude")
        )
        axes.plot(x - np.pi, y, "o", color="black", mfc="none", ms=9)
        weight = f"{mode['weight']:.1%}" if mode["weight"] >= 0.001 else "<0.1%"
        label = axes.annotate(
            f"{place}: {weight}",
            (x - np.pi, y),
            (9, -14 if y > 1 else 8),
            textcoords="offset points",
        )
        label.set_bbox({"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1})
