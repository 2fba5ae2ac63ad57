"""The main job: from a file to a verified posterior."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from merganser.analysis.checks import at_least
from merganser.analysis.merger import Findings, analyse_merger
from merganser.analysis.prior import Prior
from merganser.analysis.search import DETECTION_SNR, Trigger, search
from merganser.analysis.segment import Segment
from merganser.analysis.zoom import Effort
from merganser.data.conditioning import Band
from merganser.data.ldc import read_recording
from merganser.data.recording import Recording
from merganser.data.screening import screen
from merganser.neural.surrogate import Architecture
from merganser.output.draws import as_tree
from merganser.output.folder import staged
from merganser.output.model_file import save_model
from merganser.output.plots import corner_plot
from merganser.output.summary import summarise
from merganser.pipeline.configuration import Config, load_settings, to_toml
from merganser.pipeline.settings import Settings
from merganser.pipeline.stages import Stopwatch
from merganser.progress import Progress, silent
from merganser.runtime import enable_cache

FILES = ("posterior.nc", "model.h5", "corner.png", "config.toml", "summary.json")


@dataclass(frozen=True)
class Result:
    """What `summary.json` and the `posterior` group of `posterior.nc` hold."""

    summary: dict[str, Any]
    posterior: xr.Dataset | None

    @property
    def verdict(self) -> str:
        return self.summary["verdict"]


def infer(
    data: str | Path,
    out: str | Path,
    *,
    config: Config = None,
    likelihood: str | None = None,
    waveform: str | None = None,
    seed: int | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Result:
    """Find the loudest merger in an LDC file, and write its posterior into the folder `out`.

    `likelihood`, `waveform` and `seed` override the configuration. Bad input raises `InputError`;
    no source and a failed check are verdicts.

    >>> result = infer("spritz.h5", "runs/spritz")
    >>> result.verdict, result.posterior["chirp_mass"].median()
    """
    stopwatch = Stopwatch(progress)
    settings = load_settings(config, likelihood=likelihood, waveform=waveform, seed=seed)
    recording = read_recording(Path(data)).decimated()
    band = screen(recording, settings.data.band)
    with staged(Path(out), FILES, force) as folder:
        trigger, findings = analyse(recording, band, settings, stopwatch)
        return _write(folder, summarise(trigger, findings), findings, settings, stopwatch)


def analyse(
    recording: Recording, band: Band, settings: Settings, progress: Progress
) -> tuple[Trigger, Findings]:
    """Search, then analyse the window around the loudest trigger."""
    enable_cache()
    span = recording.span
    ranges = settings.prior.model_dump() | {"coalescence_time": (span.start, span.end)}
    prior = Prior(**{name: np.array(limits, float) for name, limits in ranges.items()})
    effort = Effort(
        **settings.training.model_dump(),
        **settings.sampler.model_dump(),
        architecture=Architecture(**settings.network.model_dump()),
    )
    # The matrices are small, and BLAS threads that wait for work would take cores from XLA.
    with threadpool_limits(1):
        trigger = search(recording, prior, band, progress)
        detection = at_least(
            "search_snr",
            trigger.snr[0],
            DETECTION_SNR,
            "No merger in the prior stands out of the noise.",
        )
        if not detection.passed:
            return trigger, Findings([detection])
        merger, window = trigger.arrival_time[0], settings.data
        part = recording.between(merger - window.before_merger, merger + window.after_merger)
        rng = np.random.default_rng(settings.seed)
        findings = analyse_merger(
            Segment.of(part, band), trigger, prior, settings.likelihood, effort, rng, progress
        )
    return trigger, replace(findings, checks=[detection, *findings.checks])


def _write(
    folder: Path,
    summary: dict[str, Any],
    findings: Findings,
    settings: Settings,
    stopwatch: Stopwatch,
) -> Result:
    stopwatch("write", 0.0)
    resolved, posterior = to_toml(settings), None
    (folder / "config.toml").write_text(resolved, encoding="utf-8")
    if findings.model:
        save_model(folder / "model.h5", findings.model, resolved)
    if findings.posterior:
        tree = as_tree(findings.posterior, summary["verdict"])
        tree.to_netcdf(folder / "posterior.nc", engine="h5netcdf")
        posterior = tree["posterior"].to_dataset()
        corner_plot(posterior).savefig(folder / "corner.png", dpi=90)
    stopwatch("write", 1.0)
    summary |= {
        "likelihood": settings.likelihood,
        "wall_seconds": sum(stopwatch.seconds.values()),
        "stage_seconds": dict(stopwatch.seconds),
    }
    (folder / "summary.json").write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")
    return Result(summary, posterior)
