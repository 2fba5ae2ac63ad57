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
from merganser.errors import InputError
from merganser.lisa.waveform import WAVEFORMS
from merganser.output.draws import unwrap
from merganser.output.result import Result

BLUE, PALE, ORANGE, GREY = "#1f5c8b", "#a9c6dd", "#d95f02", "#9a9a9a"
LABELS = {
    "chirp_mass": "chirp mass\n[10⁶ M☉]",
    "mass_ratio": "mass ratio",
    "chi_1": "χ₁",
    "chi_2": "χ₂",
    "luminosity_distance": "distance\n[Gpc]",
    "inclination": "inclination",
    "polarization": "polarisation",
    "phase": "phase",
    "ecliptic_longitude": "longitude",
    "ecliptic_latitude": "latitude",
    "coalescence_time": "time [s] after",
}
WIDTH = 11.0  # inches
SCALES = {"chirp_mass": 1e6, "luminosity_distance": 1e3}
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
    folded = not WAVEFORMS[result.summary["waveform"]].higher
    periods = {"polarization": np.pi, "phase": 2 * np.pi, "ecliptic_longitude": 2 * np.pi}
    periods |= dict.fromkeys(("polarization", "phase") * folded, np.pi / 2)
    true, shown = truth_of(result), {}
    for name, label in LABELS.items():
        scale = SCALES.get(name, 1)
        draws, truth = result.posterior[name].values / scale, true.get(name, np.nan) / scale
        if not np.ptp(draws):
            continue
        if period := periods.get(name):
            draws = unwrap(draws, period)
            truth -= period * np.round((truth - (draws.min() + draws.max()) / 2) / period)
            label += "\nmod π/2" * (period < np.pi)
        if name == "coalescence_time":
            origin = np.median(draws).round()
            label, draws, truth = f"{label}\n{origin:,.0f} s", draws - origin, truth - origin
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
