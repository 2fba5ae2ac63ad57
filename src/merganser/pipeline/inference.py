"""The main job: from a file to a verified posterior."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from merganser.analysis.learned_noise import OffSource
from merganser.analysis.merger import Findings, Plan, analyse_merger
from merganser.analysis.scene import REACH, Merger, Scene
from merganser.analysis.survey import Survey
from merganser.data.formats import Data
from merganser.data.segment import Segment
from merganser.errors import InputError
from merganser.output.draws import as_tree
from merganser.output.events import list_events, write_json, write_spectrum
from merganser.output.folder import remove, staged
from merganser.output.model_file import save_model
from merganser.output.plots import corner_plot
from merganser.output.summary import FORMAT_VERSION, summarise
from merganser.pipeline.configuration import Config, load_settings, to_toml
from merganser.pipeline.loading import effort_of, load_scene, merger_times, population_of, prior_of
from merganser.pipeline.searching import choose_merger, survey_scene
from merganser.pipeline.settings import Settings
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
    device: str | None = None,
    seed: int | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Result:
    """Write the posterior of the loudest merger, of the one near `time`, or of `all`, into `out`.

    The arguments from `time` to `seed` override the configuration. Bad input raises `InputError`;
    no source and a failed check are verdicts.

    >>> result = infer("spritz.h5", "runs/spritz")
    >>> result.verdict, result.posterior["chirp_mass"].median()
    """
    if all and time is not None:
        raise InputError("--time and --all both choose the merger. Give one.")
    stopwatch, out = Stopwatch(progress), Path(out)
    overrides = {"likelihood": likelihood, "waveform": waveform, "device": device, "seed": seed}
    settings = load_settings(config, merger="all" if all else time, **overrides)
    scene = load_scene(data, settings)
    with staged(out, FILES, force) as scratch, computing(settings.device):
        job = _Job(settings, survey_scene(scene, settings, stopwatch), stopwatch)
        if settings.merger == "all" and scene.completed:
            result = job.every_merger(scratch, out, force)
        else:
            result = job.one_merger(choose_merger(scene, settings.merger), scratch, out)
    if force:
        # Those of an earlier run on all mergers would pass for this one's.
        for folder in set(out.glob("merger-[0-9]*/")) - {each.folder for each in result.mergers}:
            remove(folder, FILES)
    return result


def analyse(
    scene: Scene, merger: Merger, settings: Settings, progress: Progress
) -> tuple[Segment, Plan, Findings]:
    """One merger's window, what was asked of it, and what was found."""
    off_source = settings.noise.learn == "off_source"
    learned = OffSource(scene.off_source(merger)) if off_source else population_of(settings.noise)
    prior = prior_of(settings.prior, merger_times(scene, settings))
    segment, plan = (
        scene.around(merger),
        Plan(prior, settings.likelihood, effort_of(settings), learned),
    )
    rng = np.random.default_rng(settings.seed)
    return segment, plan, analyse_merger(segment, merger.fit, plan, rng, progress)


@dataclass(frozen=True)
class _Job:
    """What follows the search. Files go to `scratch`, which then becomes `out`."""

    settings: Settings
    survey: Survey
    stopwatch: Stopwatch

    def every_merger(self, scratch: Path, out: Path, force: bool) -> Result:
        scene, results = self.survey.scene, []
        folders = [out / f"merger-{number}" for number in range(1, len(scene.completed) + 1)]
        for merger, folder in zip(scene.completed, folders, strict=True):
            with staged(folder, FILES, force) as own:
                results.append(self.one_merger(merger, own, folder))
        events = list_events(scene)
        for entry, result in zip(events["mergers"], results, strict=False):
            entry |= {"folder": result.folder.name, "verdict": result.verdict}
        verdict = "failed" if any(result.verdict != "passed" for result in results) else "passed"
        summary = self._finish(
            {"format_version": FORMAT_VERSION, "verdict": verdict, **events}, scratch
        )
        return Result(out, summary, mergers=tuple(results))

    def one_merger(self, merger: Merger | None, scratch: Path, out: Path) -> Result:
        scene, posterior = self.survey.scene, None
        if merger is None:
            nothing = summarise(Findings([]), self.survey.best_snr) | list_events(scene)
            return Result(out, self._finish(nothing, scratch))

        fit = merger.fit
        segment, _, findings = analyse(scene, merger, self.settings, self.stopwatch)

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
            save_model(scratch / "model.h5", findings.model, to_toml(self.settings))
        if findings.posterior:
            tree = as_tree(findings.posterior, summary["verdict"])
            tree.to_netcdf(scratch / "posterior.nc", engine="h5netcdf")
            posterior = tree["posterior"].to_dataset()
            corner_plot(posterior).savefig(scratch / "corner.png", dpi=90)
        return Result(out, self._finish(summary, scratch), posterior)

    def _finish(self, summary: dict[str, Any], scratch: Path) -> dict[str, Any]:
        self.stopwatch("write", 1.0)
        summary = summary | {
            "likelihood": self.settings.likelihood,
            "device": platform(),
            "search_templates": self.survey.filter.templates,
            "wall_seconds": sum(self.stopwatch.seconds.values()),
            "stage_seconds": dict(self.stopwatch.seconds),
        }
        (scratch / "config.toml").write_text(to_toml(self.settings), encoding="utf-8")
        write_json(scratch / "summary.json", summary)
        return summary
