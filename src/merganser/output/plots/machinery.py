"""How the network and the chains did."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from merganser.output.plots.common import (
    BLUE,
    GREY,
    ORANGE,
    decades,
    diagnostics_of,
    panels,
    shown_parameters,
)
from merganser.output.result import Result

MOST_POINTS, MOST_DRAWS = 5000, 400
CHAINS = (BLUE, ORANGE, GREY)
TRACED = ("chirp_mass", "chi_1", "luminosity_distance", "ecliptic_latitude")


def likelihood_errors(result: Result) -> Figure:
    """The neural log-likelihood against the exact one, and their difference, before reweighting."""
    compared = diagnostics_of(result, "neural_log_likelihood")
    exact, neural = (compared[f"{kind}_log_likelihood"].values for kind in ("exact", "neural"))
    top, rows = np.nanmax(exact), slice(None, None, max(len(exact) // MOST_POINTS, 1))
    figure, ((both, difference),) = panels(1, 2, 3.6, wspace=0.28)
    both.axline((0, 0), slope=1, color=ORANGE, linewidth=0.8)
    for axes, values in ((both, neural - top), (difference, neural - exact)):
        axes.plot(exact[rows] - top, values[rows], ".", color=BLUE, ms=3, mew=0)
        axes.set_xlabel("exact log-likelihood, from its highest [nat]")
    both.set_ylabel("neural, from the same [nat]")
    scatter = np.nanstd(neural - exact)
    difference.set(ylabel="neural − exact [nat]", title=f"standard deviation {scatter:.2g} nat")
    return figure


def pca_spectrum(result: Result) -> Figure:
    """How far the training signals spread along each principal component."""
    training = diagnostics_of(result, "component_variance")
    spread, rank = np.sqrt(training["component_variance"].values), training["rank"].item()
    spread = spread[spread > 1e-6 * min(spread[0], 1)][: 2 * rank]
    figure, ((axes,),) = panels(1, 1, 3.0)
    axes.semilogy(1 + np.arange(len(spread)), spread, ".", color=BLUE)
    axes.axhline(1, color=GREY, linewidth=0.8, label="the noise")
    axes.axvline(rank + 0.5, color=ORANGE, linestyle="--", label=f"the summary keeps {rank}")
    axes.set(xlabel="principal component", ylabel="spread [σ]")
    axes.legend(loc="upper right")
    decades(axes.yaxis)
    return figure


def losses(result: Result) -> Figure:
    """Each network's loss in the last round. Epoch 0 is before any gradient step."""
    training = diagnostics_of(result, "flow_validation_loss")
    figure, (row,) = panels(1, 2, 3.0, wspace=0.28)
    labels = {"location": "residual SNR²", "flow": "−log q [nat]"}
    for axes, (name, label) in zip(row, labels.items(), strict=True):
        for kind, colour in {"training": GREY, "validation": BLUE}.items():
            axes.plot(training[f"{name}_{kind}_loss"].values, ".-", color=colour, label=kind)
        epochs = training.sizes[f"{name}_epoch"] - 1
        title = name if epochs else f"{name}: least squares sufficed"
        axes.set(title=title, xlabel="epoch", ylabel=label, xlim=(-0.5, epochs + 0.5))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    exponents = np.log10(training["location_validation_loss"].fillna(1).values + 1e-15)
    row[0].set(yscale="log", ylim=10 ** np.array([exponents.min() - 1, exponents.max() + 1]))
    decades(row[0].yaxis)
    row[1].legend(loc="center left")
    return figure


def traces(result: Result) -> Figure:
    """The first draws of three chains, in up to four parameters."""
    shown = shown_parameters(result)
    names = sorted(shown, key=lambda name: name not in TRACED)[: len(TRACED)]
    figure, grid = panels(len(names), 1, 0.85 + 1.2 * len(names), left=0.12, hspace=0.12)
    for axes, name in zip(grid[:, 0], names, strict=True):
        for chain, colour in zip(shown[name].draws, CHAINS, strict=False):
            axes.plot(chain[:MOST_DRAWS], color=colour, linewidth=0.6)
        axes.set(ylabel=shown[name].label, xmargin=0)
        axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        axes.tick_params(labelbottom=name == names[-1])
    grid[-1, 0].set_xlabel("draw")
    return figure
