"""The data beside their fit and their noise."""

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy import fft

from merganser.arrays import Host
from merganser.output.plots.common import BLUE, GREY, ORANGE, decades, diagnostics_of, panels
from merganser.output.result import Result

HOUR = 3600.0
COLUMNS, FREQUENCIES = 700, 64
#: The spectrogram's filters are this wide, as a share of their frequency.
BANDWIDTH = 0.15
MARKS = {"gap": GREY, "gate": "#d62728", "model": "#e377c2"}


def whitened_data(result: Result) -> Figure:
    """Each channel's data and best fit, then the residual: over the window, and where loudest."""
    series = diagnostics_of(result, "whitened")
    time, data, fit = (series[name].values for name in ("time", "whitened", "fit"))
    power = np.cumsum(np.nansum(fit.astype(float) ** 2, axis=0))
    first, last = np.searchsorted(power, np.array([0.3, 0.995]) * power[-1])
    reach = max((last - first) // 2, 10)
    loudest, origin = slice(max(first - reach, 0), last + reach), _origin(result)
    figure, grid = panels(len(data) + 1, 2, 1.9 * len(data) + 2.4, hspace=0.12, wspace=0.14)
    views = (slice(None), HOUR, "hours"), (loudest, 1, "seconds")
    for column, (rows, unit, name) in zip(grid.T, views, strict=True):
        x = (time[rows] - origin) / unit
        for axes, observed, fitted in zip(column, data[:, rows], fit[:, rows], strict=False):
            _trace(axes, x, observed, GREY, "data", 2.5 if unit == 1 else 1)
            _trace(axes, x, fitted, BLUE, "best fit")
            axes.tick_params(labelbottom=False)
        for left, colour, channel in zip(
            (data - fit)[:, rows], (BLUE, ORANGE, GREY), series["channel"].values, strict=False
        ):
            _trace(column[-1], x, left, colour, channel)
        column[-1].set_xlabel(f"{name} after {origin:,.0f} s")
        for axes in column:
            axes.set_xlim(x[0], x[-1])
    for axes, label in zip(grid[:, 0], [*series["channel"].values, "residual"], strict=True):
        axes.set_ylabel(f"{label} [σ]")
        _mark(axes, result, 0.25)
    grid[0, 0].legend(loc="upper left", ncols=2)
    grid[-1, 0].legend(loc="upper left", ncols=3)
    return figure


def spectrogram(result: Result) -> Figure:
    """The whitened power in A and E, glitches included, with gaps, gates and models marked."""
    series = diagnostics_of(result, "raw")
    time, raw = series["time"].values, series["raw"].values[:2]
    low, *_, high = series["frequency"].values
    centres = np.geomspace(low, high, FREQUENCIES)
    frequency = fft.rfftfreq(size := fft.next_fast_len(len(time) * 5 // 4), time[1] - time[0])
    spectrum, power = fft.rfft(np.nan_to_num(raw), size), []
    for centre in centres:
        width = max(BANDWIDTH * centre, frequency[1])
        window = np.exp(-0.5 * np.minimum(((frequency - centre) / width) ** 2, 60))
        filtered = fft.ifft(spectrum * window.astype(np.float32), size)[:, : len(time)]
        # Each channel's noise has unit variance, spread evenly over the band's bins.
        expected = (window @ window) * frequency[1] / np.ptp(centres)
        power.append(_pooled(np.fmax, (np.abs(filtered) ** 2).sum(axis=0)) / expected)
    figure, ((axes,),) = panels(1, 1, 4.0, right=0.9)
    hours, levels = (time[[0, -1]] - _origin(result)) / HOUR, LogNorm(1, max(np.max(power), 100))
    extent = (*hours, *np.log10(1e3 * centres[[0, -1]]))
    image = axes.imshow(power, aspect="auto", origin="lower", extent=extent, norm=levels)
    axes.yaxis.set_major_formatter(lambda x, _: f"{10**x:g}")
    axes.set_yticks(
        [x for x in np.log10([0.03, 0.1, 0.3, 1, 3, 10, 30]) if extent[2] < x < extent[3]]
    )
    axes.set(xlabel=f"hours after {_origin(result):,.0f} s", ylabel="frequency [mHz]")
    if kinds := _mark(axes, result, 0.8):
        marks = [Patch(color=MARKS[kind], label=kind) for kind in kinds]
        axes.legend(handles=marks, loc="upper left", ncols=3)
    bar = figure.colorbar(
        image, axes.inset_axes((1.01, 0, 0.02, 1)), label="power over the noise's"
    )
    decades(bar.ax.yaxis)
    return figure


def noise_fit(result: Result) -> Figure:
    """The residual's spectral density, the one that the likelihood used, and the LDC's model."""
    noise = diagnostics_of(result, "assumed_noise")
    figure, (row,) = panels(1, noise.sizes["channel"], 3.6, wspace=0.2)
    frequency = 1e3 * noise["frequency"].values
    for axes, channel in zip(row, noise["channel"].values, strict=True):
        own = noise.sel(channel=channel)
        axes.loglog(frequency, own["residual_noise"], ".", color=GREY, label="residual")
        axes.plot(frequency, own["assumed_noise"], color=BLUE, label="used")
        axes.plot(frequency, own["analytic_noise"], "--", color=ORANGE, label="instrument model")
        axes.set(xlabel="frequency [mHz]", title=channel)
        decades(axes.xaxis)
        decades(axes.yaxis)
    row[0].set_ylabel("spectral density [1/Hz]")
    row[0].legend(loc="upper left")
    return figure


def _origin(result: Result) -> float:
    """When the merger reaches the constellation, to the second."""
    return round(result.summary["time"])


def _trace(axes: Axes, x: Host, y: Host, colour: str, label: str, linewidth: float = 1.0) -> None:
    """A line, or its envelope where there are more samples than could be told apart."""
    if len(x) <= 2 * COLUMNS:
        axes.plot(x, y, color=colour, label=label, linewidth=linewidth, alpha=0.85)
    else:
        low, high = _pooled(np.fmin, y), _pooled(np.fmax, y)
        axes.fill_between(_pooled(np.fmin, x), low, high, color=colour, label=label, alpha=0.7)


def _pooled(extreme: np.ufunc, values: Float[Host, " size"]) -> Float[Host, " columns"]:
    starts = np.linspace(0, len(values), min(COLUMNS, len(values)), endpoint=False)
    return extreme.reduceat(values, starts.astype(int))


def _mark(axes: Axes, result: Result, alpha: float) -> list[str]:
    """Shade gaps, gates and models on an axis in hours, and return the kinds that there are."""
    events, limits = [*result.summary["gaps"], *result.summary["glitches"]], axes.get_xlim()
    kinds = [kind for kind in MARKS if any(x.get("treatment", "gap") == kind for x in events)]
    for kind in kinds:
        spans = [
            ((x["start"] - _origin(result)) / HOUR, (x["end"] - x["start"]) / HOUR)
            for x in events
            if x.get("treatment", "gap") == kind
        ]
        height = axes.get_xaxis_transform()
        axes.broken_barh(spans, (0, 1), color=MARKS[kind], alpha=alpha, transform=height)
    axes.set_xlim(limits)
    return kinds
