"""The contents of `calibration.json`, and its plot."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from merganser.inference.rank_statistics import combined_p_value, p_values

FORMAT_VERSION = 1
LEAST_P_VALUE = 0.01
#: The share of detected sources that may fail, rounded up to a whole run.
MOST_FAILURES = 0.015
STYLES = {
    "passed": ("#1f5c8b", "."),
    "unverified": ("#d95f02", "."),
    "failed": ("#c0392b", "x"),
    "no_source": ("grey", "v"),
}

type Record = dict[str, Any]


def summarise_campaign(runs: Sequence[Record]) -> Record:
    """Counts and statistics over the injections. A failed run's ranks count, if it has any."""
    detected = [run for run in runs if run["verdict"] != "no_source"]
    ranked = [run for run in detected if run["ranks"]]
    ranks = {
        name: [run["ranks"][name] for run in ranked] for r in ranked[:1] for name in r["ranks"]
    }
    each = p_values(ranks)
    combined = combined_p_value(each) if each else None
    failures = sum(run["verdict"] == "failed" for run in detected)
    efficiency = [run["importance_efficiency"] or 0.0 for run in detected]
    seconds = [run["wall_seconds"] for run in runs]

    reasons = []
    if failures > math.ceil(MOST_FAILURES * len(detected)) or failures == len(detected) > 0:
        reasons += [f"{failures} of {len(detected)} detected sources failed. See their reasons."]
    if combined is not None and combined <= LEAST_P_VALUE:
        reasons += [f"The ranks of {min(each, key=each.__getitem__)} are not uniform."]
    if not detected:
        reasons += ["No injection was detected. Bring [prior] luminosity_distance nearer."]
    return {
        "format_version": FORMAT_VERSION,
        "verdict": "no_source" if not detected else "failed" if reasons else "passed",
        "reasons": reasons,
        "injections": len(runs),
        "undetected": len(runs) - len(detected),
        "failures": failures,
        "combined_p_value": combined,
        "p_values": each,
        "median_efficiency": float(np.median(efficiency)) if detected else None,
        "share_above_90_percent": float(np.mean(np.array(efficiency) >= 0.9)) if detected else None,
        "mean_seconds": float(np.mean(seconds)),
        "longest_seconds": float(np.max(seconds)),
        "ranks": ranks,
        "runs": list(runs),
    }


def calibration_plot(summary: Record) -> Figure:
    """The P–P plot, beside each run's efficiency and time against its SNR."""
    figure = Figure(figsize=(12, 6), layout="constrained")
    axes = figure.subplot_mosaic([["ranks", "importance_efficiency"], ["ranks", "wall_seconds"]])
    _probability_plot(axes["ranks"], summary)
    for key, label in {"importance_efficiency": "efficiency", "wall_seconds": "time [s]"}.items():
        for verdict, (colour, marker) in STYLES.items():
            runs = [run for run in summary["runs"] if run["verdict"] == verdict]
            x, y = (np.array([run[name] for run in runs], float) for name in ("true_snr", key))
            legend = f"{verdict}: {len(runs)}" if runs else None
            axes[key].scatter(x, y, c=colour, marker=marker, label=legend)
        axes[key].set(xlabel="true SNR", ylabel=label)
        axes[key].set_xscale("symlog", linthresh=10)
        axes[key].ticklabel_format(axis="y", useOffset=False)
    axes["wall_seconds"].sharex(axes["importance_efficiency"])
    axes["wall_seconds"].set_ylim(bottom=0)
    axes["wall_seconds"].legend()
    return figure


def _probability_plot(axes: Axes, summary: Record) -> None:
    level, ranks = np.linspace(0, 1, 501), summary["ranks"]
    axes.set(
        xlim=(0, 1), ylim=(0, 1), xlabel="posterior quantile", ylabel="share of truths below it"
    )
    if not ranks:
        return
    count = len(next(iter(ranks.values())))
    for share in (0.683, 0.954, 0.997):
        band = np.array(stats.binom.interval(share, count, level)) / count
        axes.fill_between(level, *band, color="black", alpha=0.08, linewidth=0)
    for index, (name, values) in enumerate(ranks.items()):
        below = np.searchsorted(np.sort(values), level, side="right") / count
        label = f"{name} ({summary['p_values'][name]:.2g})"
        axes.plot(level, below, color=colormaps["tab20"](2 * index % 20 + index // 10), label=label)
    axes.legend(fontsize=8, title="parameter (p-value)")
    axes.set_title(f"{count} sources, combined p = {summary['combined_p_value']:.2g}; bands 1–3σ")
