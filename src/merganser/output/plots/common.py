"""What the plots share: colours, layout, ticks, and the parameters as they are shown."""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, ScalarFormatter

from merganser.arrays import Host
from merganser.digits import modulo
from merganser.errors import InputError
from merganser.output.draws import nearest_copy, space_of, unwrap
from merganser.output.result import Result

BLUE, PALE, ORANGE, GREY = "#1f5c8b", "#a9c6dd", "#d95f02", "#9a9a9a"
WIDTH = 11.0  # inches
#: Values in these units are shown in larger ones.
SCALES = {"Msun": (1e6, "10⁶ M☉"), "Mpc": (1e3, "Gpc")}
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class NothingToPlotError(InputError):
    """A result lacks what a plot shows."""


class Shown(NamedTuple):
    """A parameter's label, its draws by chain, and its true value or NaN, in the label's units."""

    label: str
    draws: Host
    truth: float


def shown_parameters(result: Result) -> dict[str, Shown]:
    """The free parameters. Angles are cut where there are no draws, and exact copies are folded."""
    if result.posterior is None:
        raise NothingToPlotError(f"The result in {result.folder} has no posterior.")
    true, shown = truth_of(result), {}
    for parameter in space_of(result.posterior):
        name, label, period = parameter.name, parameter.label or parameter.name, parameter.period
        draws, truth = result.posterior[name].values, true.get(name, np.nan)
        if parameter.role == "derived" or not np.ptp(draws):
            continue
        if period:
            label, draws = f"{label}\n{modulo(period)}", unwrap(draws, period)
            truth = nearest_copy(truth, (draws.min() + draws.max()) / 2, period)
        elif parameter.unit in SCALES:
            scale, unit = SCALES[parameter.unit]
            label, draws, truth = f"{label}\n[{unit}]", draws / scale, truth / scale
        elif parameter.unit == "s":
            origin = np.median(draws).round()
            label = f"{label} [s] after\n{origin:,.0f} s"
            draws, truth = draws - origin, truth - origin
        shown[name] = Shown(label, draws, truth)
    if not shown:
        raise NothingToPlotError(f"No parameter varies in the result in {result.folder}.")
    return shown


def truth_of(result: Result) -> dict[str, float]:
    if result.diagnostics is None or "truth" not in result.diagnostics:
        return {}
    return result.diagnostics["truth"].to_series().to_dict()


def diagnostics_of(result: Result, name: str) -> xr.Dataset:
    if result.diagnostics is None or name not in result.diagnostics:
        raise NothingToPlotError(f"The result in {result.folder} has no {name} to plot.")
    return result.diagnostics


def panels(rows: int, columns: int, height: float, **options: object) -> tuple[Figure, Host]:
    """Margins are fixed, in inches, since a layout engine would double the time to draw."""
    figure = Figure(figsize=(WIDTH, height))
    left, bottom = 0.95 / WIDTH, 0.55 / height
    margins = {"left": left, "right": 1 - 0.2 / WIDTH, "bottom": bottom, "top": 1 - 0.3 / height}
    grid = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins | options)
    for axes in grid.flat:
        plain_ticks(axes)
    return figure, grid


def plain_ticks(axes: Axes, count: int = 5) -> None:
    """Few of them, in full, with no offset or common factor."""
    for axis in (axes.xaxis, axes.yaxis):
        formatter = ScalarFormatter(useOffset=False)
        formatter.set_scientific(False)
        axis.set(major_locator=MaxNLocator(count, steps=[1, 2, 5, 10]), major_formatter=formatter)


def decades(axis: Axis) -> None:
    """Label a logarithmic axis in plain text, which draws much faster than mathematics."""
    axis.set(major_locator=LogLocator(numticks=7), minor_locator=NullLocator())
    axis.set_major_formatter(lambda x, _: power_of_ten(x))


def power_of_ten(value: float) -> str:
    exponent = round(math.log10(value))
    return f"{value:g}" if abs(exponent) < 3 else "10" + str(exponent).translate(_SUPERSCRIPT)
