"""The main job: from a file to a verified posterior."""

from functools import partial
from operator import call
from pathlib import Path

from merganser.data.formats import Data
from merganser.detection.detections import Merger
from merganser.errors import InputError
from merganser.inference.findings import Findings
from merganser.inference.own_simulator import OwnSimulator
from merganser.output.events import list_events
from merganser.output.folder import claimed
from merganser.output.result import Result, load_result
from merganser.output.summary import summarise, summarise_all
from merganser.parallel import Spread, in_turn
from merganser.pipeline.cluster import Cluster, workers
from merganser.pipeline.configuration import Config, load_settings
from merganser.pipeline.loading import load_detections
from merganser.pipeline.planning import Planner, Task
from merganser.pipeline.run_folder import RunFolder
from merganser.pipeline.searching import find_events_once, wanted_merger
from merganser.pipeline.stages import Stopwatch
from merganser.pipeline.truth import read_sources
from merganser.progress import Progress, silent
from merganser.runtime import computing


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
    catalogue: str | Path | None = None,
    device: str | None = None,
    seed: int | None = None,
    simulator: OwnSimulator | None = None,
    cluster: Cluster = None,
    force: bool = False,
    progress: Progress = silent,
) -> Result:
    """Write the posterior of the loudest merger, of the one near `time`, or of `all`, into `out`.

    A list of Mojito bricks is summed. A `catalogue` is only drawn over the result. The other
    arguments from `time` to `seed` override the configuration. A `cluster` shares out the calls of
    your own `simulator`, or else the mergers. Bad input raises `InputError`; no source and a failed
    check are verdicts. The same call resumes an interrupted one.

    >>> result = infer("spritz.h5", "runs/spritz")
    >>> result.verdict, result.posterior["chirp_mass"].median()
    """
    if all and time is not None:
        raise InputError("--time and --all both choose the merger. Give one.")
    overrides = {"likelihood": likelihood, "waveform": waveform, "device": device, "seed": seed}
    stopwatch = Stopwatch(progress)
    settings = load_settings(config, merger="all" if all else time, model=model, **overrides)
    sources = None if catalogue is None else read_sources(catalogue)
    detections = load_detections(data, settings)
    with computing(settings.device), workers(cluster, settings.device) as spread:
        planner = Planner.checked(detections, settings, simulator, spread)
        with RunFolder.opened(Path(out), force, data, sources, planner, stopwatch) as folder:
            return _run(planner, folder, in_turn if simulator else spread)


def _run(planner: Planner, folder: RunFolder, spread: Spread) -> Result:
    """The method: search; then fit, learn, sample and verify each merger; and write the result."""
    detections, settings, progress = planner.detections, planner.settings, folder.stopwatch
    best_snr, templates = find_events_once(detections, settings, progress, folder.keep)
    if settings.merger == "all" and detections.completed:
        return _every_merger(planner, folder, spread, templates)
    if merger := wanted_merger(detections, settings):
        return _one_merger(planner, folder, merger, templates)
    nothing = summarise(Findings([]), best_snr) | list_events(detections)
    return folder.write(Result(folder.path, nothing), templates, {})


def _one_merger(planner: Planner, folder: RunFolder, merger: Merger, templates: int) -> Result:
    """Any that are sampled with it get folders inside its own."""
    job, place = planner.job_around(merger)
    each = list(zip(job.tasks, job.analyse(folder.stopwatch, folder.keep), strict=True))
    own, others = each.pop(place), {}
    for task, findings in each:
        inner = _folder_of(task, planner, folder)
        with claimed(inner.path):
            others[task.fit.arrival] = inner.write_merger(task, findings, templates)
    return folder.write_merger(*own, templates, others)


def _folder_of(task: Task, planner: Planner, folder: RunFolder) -> RunFolder:
    places = [merger.fit is task.fit for merger in planner.detections.completed]
    return folder.of_merger(places.index(True) + 1)


def _every_merger(planner: Planner, folder: RunFolder, spread: Spread, templates: int) -> Result:
    """Each in a folder of its own. A worker keeps no steps, for it may not share the disk."""
    progress = folder.stopwatch
    folders = [folder.of_merger(n + 1) for n in range(len(planner.detections.completed))]
    for each in folders:
        each.refuse_to_overwrite()
    every = [
        (job, [_folder_of(task, planner, folder) for task in job.tasks])
        for job in map(planner.job, planner.groups())
    ]
    due = [(job, own) for job, own in every if not all(x.is_written for x in own)]
    calls = [
        partial(job.analyse, progress, own[0].keep)
        if spread is in_turn
        else partial(job.analyse, silent)
        for job, own in due
    ]
    for done, (index, found) in enumerate(spread(call, calls), len(every) - len(due) + 1):
        job, own = due[index]
        for each, task, findings in zip(own, job.tasks, found, strict=True):
            with claimed(each.path):
                each.write_merger(task, findings, templates)
        progress("mergers", done / len(every))
    results = tuple(load_result(each.path) for each in folders)
    summary = summarise_all(
        list_events(planner.detections), {x.folder.name: x.summary for x in results}
    )
    return folder.write(Result(folder.path, summary, mergers=results), templates, {})
