"""The main job: from a file to a verified posterior."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from merganser.analysis.merger import Findings
from merganser.analysis.own_simulator import OwnSimulator
from merganser.analysis.scene import REACH, Merger
from merganser.analysis.survey import Survey
from merganser.data.formats import Data
from merganser.errors import InputError
from merganser.output.draws import as_tree
from merganser.output.events import list_events, write_json, write_spectrum
from merganser.output.folder import refuse_to_overwrite, remove, staged
from merganser.output.model_file import save_model
from merganser.output.plots import corner_plot
from merganser.output.summary import FORMAT_VERSION, summarise
from merganser.parallel import Spread, in_turn
from merganser.pipeline.cluster import Cluster, workers
from merganser.pipeline.configuration import Config, load_settings, to_toml
from merganser.pipeline.loading import load_scene
from merganser.pipeline.planning import Planner, Task
from merganser.pipeline.searching import survey_scene, wanted_merger
from merganser.pipeline.stages import Stopwatch
from merganser.progress import Progress, silent
from merganser.runtime import computing, platform

FILES = ("posterior.nc", "model.h5", "corner.png", "spectrum.csv", "config.toml", "summary.json")
MOVED = "IMRPhenomD left higher modes in the residual, so the run moved to IMRPhenomHM."


@dataclass(frozen=True)
class Result:
    """What a folder's `summary.json` and the `posterior` group of its `posterior.nc` hold.

    A run on all mergers has no posterior of its own, but a result for each in `mergers`.
    """

    folder: Path
    summary: dict[str, Any]
    posterior: xr.Dataset | None = None
    mergers: tuple["Result", ...] = ()

    @property
    def verdict(self) -> str:
        return self.summary["verdict"]


def infer(
    data: Data,
    out: str | Path,
    *,
    config: Config = None,
    time: float | None = None,
    all: bool = False,
    likelihood: str | None = None,
    waveform: str | None = None,
    model: str | Path | None = None,
    device: str | None = None,
    seed: int | None = None,
    simulator: OwnSimulator | None = None,
    cluster: Cluster = None,
    force: bool = False,
    progress: Progress = silent,
) -> Result:
    """Write the posterior of the loudest merger, of the one near `time`, or of `all`, into `out`.

    The arguments from `time` to `seed` override the configuration. A `cluster` shares out the calls
    of your own `simulator`, or else the mergers. Bad input raises `InputError`; no source and a
    failed check are verdicts.

    >>> result = infer("spritz.h5", "runs/spritz")
    >>> result.verdict, result.posterior["chirp_mass"].median()
    """
    if all and time is not None:
        raise InputError("--time and --all both choose the merger. Give one.")
    stopwatch, out = Stopwatch(progress), Path(out)
    overrides = {"likelihood": likelihood, "waveform": waveform, "device": device, "seed": seed}
    settings = load_settings(config, merger="all" if all else time, model=model, **overrides)
    scene = load_scene(data, settings)
    with (
        computing(settings.device),
        workers(cluster, settings.device) as spread,
    ):
        planner = Planner.checked(scene, settings, simulator, spread)
        with staged(out, FILES, force) as scratch:
            job = _Job(planner, survey_scene(scene, settings, stopwatch), stopwatch)
            if settings.merger == "all" and scene.completed:
                result = job.every_merger(in_turn if simulator else spread, scratch, out, force)
            else:
                result = job.one_merger(wanted_merger(scene, settings), scratch, out)
    if force:
        # Those of an earlier run on all mergers would pass for this one's.
        for folder in set(out.glob("merger-[0-9]*/")) - {each.folder for each in result.mergers}:
            remove(folder, FILES)
    return result


@dataclass(frozen=True)
class _Job:
    """What follows the search. Files go to `scratch`, which then becomes `out`."""

    planner: Planner
    survey: Survey
    stopwatch: Stopwatch

    def every_merger(self, spread: Spread, scratch: Path, out: Path, force: bool) -> Result:
        scene, results = self.survey.scene, {}
        tasks = [self.planner.task(merger) for merger in scene.completed]
        folders = [out / f"merger-{number + 1}" for number in range(len(tasks))]
        for folder in folders:
            refuse_to_overwrite(folder, FILES, force)
        progress = self.stopwatch if spread is in_turn else silent
        self.stopwatch("mergers", 0.0)
        for index, findings in spread(partial(Task.run, progress=progress), tasks):
            with staged(folders[index], FILES, force) as own:
                results[index] = self._write(tasks[index], findings, own, folders[index])
            self.stopwatch("mergers", len(results) / len(tasks))
        events, ordered = list_events(scene), [results[index] for index in range(len(tasks))]
        for entry, result in zip(events["mergers"], ordered, strict=False):
            entry |= {"folder": result.folder.name, "verdict": result.verdict}
        verdict = max((x.verdict for x in ordered), key=["passed", "unverified", "failed"].index)
        summary = self._finish(
            {"format_version": FORMAT_VERSION, "verdict": verdict, **events}, scratch
        )
        return Result(out, summary, mergers=tuple(ordered))

    def one_merger(self, merger: Merger | None, scratch: Path, out: Path) -> Result:
        if merger is None:
            nothing = summarise(Findings([]), self.survey.best_snr) | list_events(self.survey.scene)
            return Result(out, self._finish(nothing, scratch))
        task = self.planner.task(merger)
        return self._write(task, task.run(self.stopwatch), scratch, out)

    def _write(self, task: Task, findings: Findings, scratch: Path, out: Path) -> Result:
        scene, segment, fit, posterior = self.survey.scene, task.segment, task.fit, None

        self.stopwatch("write", 0.0)
        start, end = segment.span.start, segment.span.end
        summary: dict[str, Any] = summarise(findings, fit.snr) | list_events(scene, (start, end))
        summary |= {
            "mergers": list_events(scene, (start, max(end + REACH, fit.arrival)))["mergers"],
            "waveform": fit.waveform.name,
            "notes": [MOVED] * (not scene.setup.waveform and bool(fit.waveform.higher)),
            "window": [start, end],
        }
        write_spectrum(scratch / "spectrum.csv", segment)
        if findings.model:
            save_model(scratch / "model.h5", findings.model, to_toml(self.planner.settings))
        if findings.posterior:
            tree = as_tree(findings.posterior, summary["verdict"])
            tree.to_netcdf(scratch / "posterior.nc", engine="h5netcdf")
            posterior = tree["posterior"].to_dataset()
            corner_plot(posterior).savefig(scratch / "corner.png", dpi=90)
        return Result(out, self._finish(summary, scratch), posterior)

    def _finish(self, summary: dict[str, Any], scratch: Path) -> dict[str, Any]:
        self.stopwatch("write", 1.0)
        summary = summary | {
            "likelihood": self.planner.settings.likelihood,
            "device": platform(),
            "search_templates": self.survey.filter.templates,
            "wall_seconds": sum(self.stopwatch.seconds.values()),
            "stage_seconds": dict(self.stopwatch.seconds),
        }
        (scratch / "config.toml").write_text(to_toml(self.planner.settings), encoding="utf-8")
        write_json(scratch / "summary.json", summary)
        return summary
