"""The folder of one `infer`: its lock, its checkpoints and its files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any, Self

import numpy as np

from merganser.data.formats import Data, paths_of
from merganser.data.segment import Segment
from merganser.detection.detections import REACH
from merganser.inference.findings import Findings
from merganser.lisa.approximants import waveform_named
from merganser.lisa.clock import utc
from merganser.lisa.source import Source
from merganser.output.checkpoints import Checkpoints, discard_checkpoints
from merganser.output.diagnostics import diagnose
from merganser.output.draws import as_tree
from merganser.output.events import as_json, list_events, write_spectrum
from merganser.output.folder import claimed, refuse_to_overwrite, remove, staged
from merganser.output.model_file import save_model
from merganser.output.report import draw_all, report
from merganser.output.result import Result
from merganser.output.summary import describe_prior, summarise, versions
from merganser.pipeline.configuration import to_toml
from merganser.pipeline.planning import Planner, Task
from merganser.pipeline.stages import Stopwatch
from merganser.pipeline.truth import NOT_LISTED, find_truth, own_sources
from merganser.runtime import platform

FILES = (
    "posterior.nc",
    "diagnostics.nc",
    "model.h5",
    "corner.png",
    "spectrum.csv",
    "config.toml",
    "report.html",
    "summary.json",
)
JOINT_NOTE = "This merger was sampled together with its neighbour. Their draws match row by row."
#: A job that was interrupted between these two marks has left some of its own files.
WRITING, WRITTEN = "writing", "written"


@dataclass(frozen=True)
class RunFolder:
    """Where a job keeps its steps, and at last its result."""

    path: Path
    keep: Checkpoints
    force: bool
    data: Data
    catalogue: list[Source] | None
    planner: Planner
    stopwatch: Stopwatch

    @classmethod
    @contextmanager
    def opened(
        cls,
        path: Path,
        force: bool,
        data: Data,
        catalogue: list[Source] | None,
        planner: Planner,
        stopwatch: Stopwatch,
    ) -> Iterator[Self]:
        """Locked. The checkpoints go when the block succeeds."""
        keep = Checkpoints.of_job(path, *_inputs(planner))
        folder = cls(path, keep, force, data, catalogue, planner, stopwatch)
        with claimed(path):
            folder.refuse_to_overwrite()
            if keep.folder.exists():
                stopwatch("resume", 0.0)
            yield folder
            discard_checkpoints(path)

    @property
    def is_written(self) -> bool:
        return self.keep.has(WRITTEN) and (self.path / FILES[-1]).exists()

    def refuse_to_overwrite(self) -> None:
        refuse_to_overwrite(self.path, FILES, self.force or self.keep.has(WRITING))

    def of_merger(self, number: int) -> Self:
        name = f"merger-{number}"
        return replace(self, path=self.path / name, keep=self.keep.within(name))

    def write_merger(
        self, task: Task, findings: Findings, templates: int, others: Mapping[float, Result] = {}
    ) -> Result:
        """`others` are the results inside this one, by the times of their mergers."""
        self.stopwatch("write", 0.0)
        task = replace(task, fit=findings.fit or task.fit)
        segment, posterior, signal = task.segment, findings.posterior, task.fit.signal(task.segment)
        summary, truth = summarise(findings, task.fit.snr) | self._setting(task), None
        summary["notes"] += _drift_notes(segment)
        summary["notes"] += [JOINT_NOTE] * (task.plan.joint and findings.verdict == "passed")
        for entry in summary["mergers"]:
            if other := others.get(entry["time"]):
                entry |= {"folder": other.folder.name, "verdict": other.verdict}
        summary |= _dates(summary, segment.instrument.epoch)
        result = Result(self.path, summary, mergers=tuple(others.values()))
        files: dict[str, BytesIO] = {"spectrum.csv": BytesIO()}
        write_spectrum(files["spectrum.csv"], segment)
        if findings.model:
            files["model.h5"] = BytesIO()
            save_model(files["model.h5"], findings.model, to_toml(self.planner.settings))
        if posterior:
            row = int(posterior.draws.statistics["log_likelihood_ratio"].argmax())
            best = Source.of(posterior.draws.variables).take(row)
            signal = segment.signal(
                best, waveform_named(posterior.draws.statistics["waveform"][row])
            )
            tree = as_tree(posterior, result.verdict)
            files["posterior.nc"] = BytesIO(tree.to_netcdf(engine="h5netcdf"))
            draws, statistics = (tree[name].to_dataset() for name in ("posterior", "sample_stats"))
            result = replace(result, posterior=draws, sample_stats=statistics)
            sources = self.catalogue or own_sources(self.data)
            truth = find_truth(
                sources, posterior.draws, task.plan.prior, segment, task.fit.waveform
            )
            result.summary["notes"] += [NOT_LISTED] * bool(self.catalogue and not truth)
        diagnostics = diagnose(segment, signal, findings, truth)
        files["diagnostics.nc"] = BytesIO(diagnostics.to_netcdf(engine="h5netcdf"))
        return self.write(replace(result, diagnostics=diagnostics), templates, files)

    def write(self, result: Result, templates: int, files: dict[str, BytesIO]) -> Result:
        """Add the report, the settings and the summary to a result's other files."""
        images, settings = draw_all(result), to_toml(self.planner.settings)
        self.stopwatch("write", 1.0)
        result.summary.update(
            likelihood=self.planner.settings.likelihood,
            device=platform(),
            search_templates=templates,
            wall_seconds=sum(self.stopwatch.seconds.values()),
            stage_seconds=dict(self.stopwatch.seconds),
            versions=versions(),
        )
        title = " + ".join(path.name for path in paths_of(self.data)) or "Arrays"
        self.refuse_to_overwrite()
        self.keep.mark(WRITING)
        with staged(self.path, FILES, force=True) as staging:
            staging.update(files)
            if "corner" in images:
                staging["corner.png"].write(images["corner"])
            staging["config.toml"].write(settings.encode())
            staging["report.html"].write(report(result, images, title, settings))
            staging["summary.json"].write(as_json(result.summary))
        self.keep.mark(WRITTEN)
        if self.force:
            # Those of an earlier run on all mergers would pass for this one's.
            for other in set(self.path.glob("merger-[0-9]*/")) - {x.folder for x in result.mergers}:
                remove(other, FILES)
        return result

    def _setting(self, task: Task) -> dict[str, Any]:
        """What surrounds a merger, and what was assumed of it."""
        detections, span, fit = self.planner.detections, task.segment.span, task.fit
        neighbours = list_events(detections, (span.start, max(span.end + REACH, fit.arrival)))
        return list_events(detections, (span.start, span.end)) | {
            "mergers": neighbours["mergers"],
            "time": fit.arrival,
            "window": [span.start, span.end],
            "waveform": fit.waveform.name,
            "prior": describe_prior(task.plan.prior),
        }


def _drift_notes(segment: Segment) -> list[str]:
    drift = segment.spectrum.drift
    factor = np.exp(np.ptp(drift(segment.span.times), axis=1).max()) if drift else 1
    note = (
        f"The noise's power changes by a factor of {factor:.3g} in the window, which is followed."
    )
    return [note] * bool(factor > 1.01)


def _dates(summary: dict[str, Any], epoch: str) -> dict[str, Any]:
    times = summary["parameters"].get("coalescence_time") if epoch else None
    return {"coalescence_utc": times and {name: utc(epoch, time) for name, time in times.items()}}


def _inputs(planner: Planner) -> list[Any]:
    """All that a job's steps depend on, as buffers. The data are not yet searched."""
    detections, settings = planner.detections, planner.settings
    span, instrument = detections.residual.span, detections.residual.instrument
    arrays = [
        detections.residual.channels,
        *instrument.orbits.at(np.linspace(span.start, span.end)),
    ]
    arrays += [detections.setup.spectrum.log_ratio] if detections.setup.spectrum else []
    texts = (
        to_toml(settings),
        str((span, detections.extent, instrument.generation, instrument.noise_levels, platform())),
    )
    model = [Path(settings.model).read_bytes()] if settings.model else []
    return [*map(np.ascontiguousarray, arrays), *(text.encode() for text in texts), *model]
