"""Arguments and exit statuses. Each command imports its pipeline late, so that --help is quick."""

import gc
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from merganser.cli.display import (
    progress_display,
    show_campaign,
    show_events,
    show_summary,
    show_training,
)
from merganser.errors import InputError
from merganser.progress import Progress

EXIT_STATUS = {"passed": 0, "unverified": 0, "bad_input": 2, "no_source": 3, "failed": 4}

app = typer.Typer(
    help="Verified posteriors of LISA massive black hole binaries, from a neural likelihood.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

DataFiles = Annotated[
    list[Path], typer.Argument(help="An LDC file, a text table, or Mojito L1 bricks to add up.")
]
ConfigFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="TOML settings; see `merganser config`.")
]
WaveformName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="auto, IMRPhenomD, HM, XAS, XHM or THM in full, or any LAL approximant.",
    ),
]
DeviceName = Annotated[
    str | None, typer.Option(metavar="auto|cpu|gpu", help="Where to compute; auto prefers a GPU.")
]
ModelFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Use this model from `merganser train`.")
]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="N|ADDRESS", help="Use N local Dask workers, or a scheduler's."),
]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Seed for every random draw.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing result.")]


def main() -> None:
    """The program. Imports and tracing make millions of objects that live until it ends.

    Searching them for cycles, as they grow and again at the exit, would take a sixth of a run.
    """
    gc.set_threshold(1_000_000)
    try:
        app()
    finally:
        gc.freeze()


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"merganser {version('merganser')}")
        raise typer.Exit


@app.callback()
def options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
def infer(
    data: DataFiles,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the result.")],
    config: ConfigFile = None,
    time: Annotated[
        float | None, typer.Option(metavar="T", help="Take the merger near this mission time (s).")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Take every merger.")] = False,
    likelihood: Annotated[
        str | None, typer.Option(metavar="neural|exact", help="What the chains sample.")
    ] = None,
    waveform: WaveformName = None,
    model: ModelFile = None,
    catalogue: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw this truth over the result.")
    ] = None,
    cluster: Cluster = None,
    device: DeviceName = None,
    seed: Seed = None,
    force: Force = False,
) -> None:
    """Find the loudest merger and write its verified posterior.

    The same command resumes an interrupted run. Exit status: 0 passed or unverified, 2 bad input,
    3 no source, 4 a check failed.
    """
    with _running() as progress:
        from merganser.pipeline import inference

        result = inference.infer(
            data,
            out,
            config=config,
            time=time,
            all=every,
            likelihood=likelihood,
            catalogue=catalogue,
            model=model,
            cluster=cluster,
            waveform=waveform,
            device=device,
            seed=seed,
            force=force,
            progress=progress,
        )
    for each in result.mergers or [result]:
        show_summary(each.summary, each.folder)
    raise typer.Exit(EXIT_STATUS[result.verdict])


@app.command()
def search(
    data: DataFiles,
    config: ConfigFile = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JSON.")] = None,
    device: DeviceName = None,
    force: Force = False,
) -> None:
    """List the mergers, glitches and gaps in a file.

    Exit status: 0 at least one merger, 2 bad input, 3 none.
    """
    with _running() as progress:
        from merganser.pipeline import searching

        events = searching.search(
            data, out, config=config, device=device, force=force, progress=progress
        )
    show_events(events)
    raise typer.Exit(EXIT_STATUS["passed" if events["mergers"] else "no_source"])


@app.command()
def simulate(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HDF5 file to write.")],
    config: ConfigFile = None,
    like: Annotated[
        Path | None,
        typer.Option(metavar="DATA", help="Copy this file's times, instrument and catalogue."),
    ] = None,
    noise: Annotated[bool, typer.Option(help="Add instrument noise.")] = True,
    waveform: WaveformName = None,
    seed: Seed = None,
    force: Force = False,
) -> None:
    """Write simulated data in the LDC's layout."""
    with _running() as progress:
        from merganser.pipeline import simulation

        simulation.simulate(
            out,
            config=config,
            like=like,
            noise=noise,
            waveform=waveform,
            seed=seed,
            force=force,
            progress=progress,
        )
    typer.echo(f"Wrote {typer.format_filename(out)}")


@app.command()
def train(
    config: Annotated[Path, typer.Option(metavar="FILE", help="TOML settings, with the [prior].")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The HDF5 file to write.")],
    keep: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the simulations here, or reuse them.")
    ] = None,
    waveform: WaveformName = None,
    cluster: Cluster = None,
    device: DeviceName = None,
    seed: Seed = None,
    force: Force = False,
) -> None:
    """Train a model on a whole prior, for `infer --model` and `calibrate --model`.

    The same command resumes an interrupted training.
    """
    with _running() as progress:
        from merganser.pipeline import training

        report = training.train(
            out,
            config=config,
            keep=keep,
            waveform=waveform,
            cluster=cluster,
            device=device,
            seed=seed,
            force=force,
            progress=progress,
        )
    show_training(report, out)


@app.command()
def calibrate(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The campaign's folder.")],
    injections: Annotated[int, typer.Option(metavar="N", help="How many sources.")] = 100,
    config: ConfigFile = None,
    waveform: WaveformName = None,
    model: ModelFile = None,
    cluster: Cluster = None,
    device: DeviceName = None,
    seed: Seed = None,
    force: Force = False,
) -> None:
    """Run the main job blind on sources from the prior, and write the P-P plot.

    The same command resumes a campaign. Exit status: 0 passed, 2 bad input, 3 nothing was detected,
    4 too many runs failed or the ranks are not uniform.
    """
    with _running() as progress:
        from merganser.pipeline import calibration

        summary = calibration.calibrate(
            out,
            injections=injections,
            model=model,
            cluster=cluster,
            config=config,
            waveform=waveform,
            device=device,
            seed=seed,
            force=force,
            progress=progress,
        )
    show_campaign(summary, out)
    raise typer.Exit(EXIT_STATUS[summary["verdict"]])


@app.command()
def export(
    run: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a result.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The CSV file to write.")],
    columns: Annotated[
        str, typer.Option(metavar="merganser|ldc", help="Ours, or the LDC catalogue's.")
    ] = "merganser",
    force: Force = False,
) -> None:
    """Write a result's draws as CSV. The exit status is the result's own."""
    with _running():
        from merganser.pipeline import exporting

        verdict = exporting.export(run, out, columns=columns, force=force).verdict
    typer.echo(f"Wrote {typer.format_filename(out)}. Verdict: {verdict}")
    raise typer.Exit(EXIT_STATUS[verdict])


@app.command()
def config() -> None:
    """Print the default configuration, with comments."""
    from merganser.pipeline import configuration

    typer.echo(configuration.config(), nl=False)


@contextmanager
def _running() -> Iterator[Progress]:
    """Show progress, turn bad input into its message, and stop at once on a signal."""
    before = {number: signal.signal(number, _stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with progress_display() as progress:
            yield progress
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(EXIT_STATUS["bad_input"]) from error
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _stop(number: int, _: object) -> None:
    """Files are safe at any moment. An exception could be swallowed, or wait for busy threads."""
    cursor = "\x1b[?25h\n" * os.isatty(2)
    os.write(2, f"{cursor}Stopped. The same command resumes from what has finished.\n".encode())
    os._exit(128 + number)
