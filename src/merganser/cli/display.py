"""Progress while a command runs, and the closing table."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table
from typer import format_filename

from merganser.digits import beside, check_value, modulo, square_degrees
from merganser.progress import Progress

COLOURS = {"passed": "green", "failed": "red", "no_source": "yellow", "unverified": "yellow"}
EVENT_COLUMNS = {
    "mergers": {"time": ".0f", "snr": ".1f", "chirp_mass": ".4g", "mass_ratio": ".2f"},
    "glitches": {"start": ".0f", "end": ".0f", "snr": ".1f", "treatment": ""},
    "gaps": {"start": ".0f", "end": ".0f"},
}


@contextmanager
def progress_display() -> Iterator[Progress]:
    """A bar for each stage on a terminal; otherwise a line as each one starts."""
    console = Console(stderr=True, markup=False, highlight=False)
    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TimeElapsedColumn()
    display = bars.Progress(*columns, console=console, disable=not console.is_terminal)

    started = time.perf_counter()

    def report(stage: str, done: float) -> None:
        if new := not display.tasks or display.tasks[-1].description != stage:
            for task in display.task_ids:
                display.update(task, completed=1)
            display.add_task(stage, total=1)
        if not console.is_terminal and (new or stage == "injections"):
            share = f" {done:.0%}" * (stage in ("injections", "mergers"))
            console.print(f"{time.perf_counter() - started:7.1f} s  {stage}{share}")
        display.update(display.task_ids[-1], completed=done)

    with display:
        yield report


def show_events(events: dict[str, Any]) -> None:
    """Tables of mergers, glitches and gaps, then any limit that the search reached."""
    console = Console(markup=False, highlight=False)
    for kind, columns in EVENT_COLUMNS.items():
        if kind in events:
            table = Table(*columns, box=box.SIMPLE_HEAD)
            for event in events[kind]:
                table.add_row(*(format(event[name], style) for name, style in columns.items()))
            console.print(f"{kind}: {len(events[kind])}", *[table] * bool(events[kind]))
    for note in [*(limit["note"] for limit in events.get("limits", [])), *events.get("notes", [])]:
        console.print(note, soft_wrap=True)


def show_summary(summary: dict[str, Any], out: Path) -> None:
    """The parameters, the sky modes, the checks, and last the verdict with its reasons."""
    console = Console(markup=False, highlight=False)
    show_events({kind: summary[kind] for kind in ("glitches", "gaps", "limits") if summary[kind]})
    if summary["parameters"]:
        table = Table("parameter", "median", "5%", "95%", box=box.SIMPLE_HEAD)
        for name, interval in summary["parameters"].items():
            period = summary["periods"].get(name)
            label = f"{name} {modulo(period)}" if period else name
            table.add_row(label, *(beside(interval, value) for value in interval.values()))
        console.print(table)
    table = Table("check", "value", "limit", "", box=box.SIMPLE_HEAD)
    for name, check in summary["checks"].items():
        value = check_value(check["value"])
        table.add_row(name, value, f"{check['limit']:g}", "ok" if check["passed"] else "FAILED")
    console.print(table if summary["checks"] else "")

    lines = [*summary.get("notes", []), f"SNR {summary['snr']:.1f}"]
    likely = [f"{x['name']} {x['weight']:.3g}" for x in summary["waveforms"] if x["weight"] >= 1e-3]
    lines += [f"waveforms weigh {', '.join(likely)}"] * bool(likely)
    if error := summary["waveform_error"]:
        widest = max(
            error["widening"][name] for name in ("chirp_mass", "mass_ratio", "chi_1", "chi_2")
        )
        lines += [
            f"waveform error has probability {error['probability']:.2f}, and widens the masses and "
            f"spins up to {widest:.2f} times"
        ]
    if dates := summary.get("coalescence_utc"):
        lines += [f"the merger passes the barycentre at {dates['median']} UTC"]
    if summary["log_bayes_factor_error"] is not None:
        bayes = f"{summary['log_bayes_factor']:.2f} ± {summary['log_bayes_factor_error']:.2g}"
        weights = ", ".join(f"{mode['weight']:.3g}" for mode in summary["sky_modes"])
        lines += [f"log Bayes factor {bayes}", f"sky modes weigh {weights}"]
        lines += [f"90% of the sky posterior lies in {square_degrees(summary['sky_area_90'])}"]
    lines += [f"{summary['simulator_calls']:,} waveforms, {summary['wall_seconds']:.1f} s"]
    lines += [f"report: {format_filename(out / 'report.html')}"]
    _show_verdict(console, lines, summary)


def show_campaign(summary: dict[str, Any], out: Path) -> None:
    lines = [
        "{injections} injections, {undetected} undetected, {failures} failed".format(**summary)
    ]
    if summary["combined_p_value"] is not None:
        lines += [
            "combined p-value {combined_p_value:.3g}".format(**summary),
            "median efficiency {median_efficiency:.2%}".format(**summary),
        ]
    lines += [f"{summary['mean_seconds']:.1f} s an injection, in {format_filename(out)}"]
    _show_verdict(Console(markup=False, highlight=False), lines, summary)


def show_training(report: dict[str, Any], out: Path) -> None:
    lines = [
        "{nodes} nodes and {rank} principal components, at a median SNR of {median_snr:.0f}",
        "residual SNR² of fresh sources: median {median_residual_snr2:.2g}, "
        "largest {largest_residual_snr2:.2g}",
        "{wall_seconds:.1f} s, in {out}",
    ]
    text = "\n".join(lines).format(**report, out=format_filename(out))
    Console(markup=False, highlight=False).print(text, soft_wrap=True)


def _show_verdict(console: Console, lines: list[str], summary: dict[str, Any]) -> None:
    console.print("\n".join(lines), soft_wrap=True)
    console.print(f"Verdict: {summary['verdict']}", style=f"bold {COLOURS[summary['verdict']]}")
    for reason in summary["reasons"]:
        console.print(f"- {reason}", soft_wrap=True)
