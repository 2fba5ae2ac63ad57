"""Listing what a file holds."""

from io import BytesIO
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from merganser.data.formats import Data
from merganser.data.mitigation import Mitigation
from merganser.data.recording import Recording
from merganser.detection.detections import REACH, Detections, LimitReached, Merger
from merganser.detection.global_refit import refit_all
from merganser.detection.iterative_subtraction import IterativeSubtraction
from merganser.detection.matched_filter import LONGEST_TEMPLATE, MatchedFilter
from merganser.output.events import as_json, list_events
from merganser.output.folder import new_file
from merganser.output.summary import FORMAT_VERSION
from merganser.pipeline.configuration import Config, load_settings
from merganser.pipeline.limits import Entry
from merganser.pipeline.loading import (
    TIME_TOLERANCE,
    load_detections,
    merger_times,
    population_of,
    search_prior_of,
)
from merganser.pipeline.settings import Settings
from merganser.progress import Keep, Progress, silent
from merganser.runtime import computing


def search(
    data: Data,
    out: str | Path | None = None,
    *,
    config: Config = None,
    device: str | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """The lists `mergers`, `glitches`, `gaps` and `limits`, also written as JSON to any `out`.

    >>> [merger["time"] for merger in search("sangria.h5")["mergers"]]
    """
    settings = load_settings(config, merger="all", device=device)
    detections = load_detections(data, settings)
    with new_file(Path(out), force) if out else BytesIO() as file, computing(settings.device):
        find_events(detections, settings, progress)
        events = {"format_version": FORMAT_VERSION, **list_events(detections)}
        file.write(as_json(events))
    return events


class Searched(NamedTuple):
    """The highest SNR that a search left in the data, and the size of its bank."""

    best_snr: float
    templates: int


def find_events_once(
    detections: Detections, settings: Settings, progress: Progress, keep: Keep
) -> Searched:
    """`find_events`, unless an interrupted run has kept what that found."""

    found = "residual", "mergers", "glitches", "limits"

    def work() -> tuple[Any, ...]:
        return find_events(detections, settings, progress), *attrgetter(*found)(detections)

    kind = tuple[Searched, Recording, list[Merger], list[Mitigation], list[LimitReached]]
    searched, *values = keep(kind, work, detections.residual.instrument)
    vars(detections).update(zip(found, values, strict=True))
    return searched


def find_events(
    detections: Detections,
    settings: Settings,
    progress: Progress,
    bank: MatchedFilter | None = None,
) -> Searched:
    """Find the mergers and glitches, near the time asked for if any, and refit them together."""
    span, times = detections.residual.span, merger_times(detections, settings)
    start, end, early = span.start, span.end, times[1] > detections.extent[1]
    if not isinstance(time := settings.merger, str):
        reach = REACH + detections.setup.before_merger
        start, end = max(start, min(time, end) - reach), min(end, time + reach)
    if end == span.end:
        # A merger just after the end leaves its inspiral in the data.
        end += 0.9 * LONGEST_TEMPLATE
    progress("search", 0.0)
    prior, expected = search_prior_of(settings.prior, times), population_of(settings.noise)
    subtraction = IterativeSubtraction(detections, prior, bank, expected)
    time_left = (times[1] - span.end) / 2
    # A loud inspiral would pass for glitches, and a loud glitch would hide a weak inspiral.
    if early:
        subtraction.seek_inspiral(time_left)
    subtraction.run(start, end, progress)
    if early and not choose_merger(detections, time):
        subtraction.seek_inspiral(time_left)
    refit_all(detections, expected, progress)
    return Searched(subtraction.best_snr, subtraction.filter.templates)


def wanted_merger(detections: Detections, settings: Settings) -> Merger | None:
    """The one that the settings ask for. A stored model asks for the loudest at its own epoch."""
    times = settings.prior.coalescence_time
    if not (settings.model and settings.merger == "loudest" and isinstance(times, Entry)):
        return choose_merger(detections, settings.merger)
    low, high = times.low - TIME_TOLERANCE, times.high + TIME_TOLERANCE
    near = [merger for merger in detections.completed if low < merger.fit.arrival < high]
    return max(near, key=lambda merger: merger.fit.snr, default=None)


def choose_merger(detections: Detections, which: str | float) -> Merger | None:
    """The loudest merger in the data, or the nearest to a time."""
    if isinstance(which, str):
        return max(detections.completed, key=lambda merger: merger.fit.snr, default=None)
    time_left = which - detections.residual.span.end
    mergers = detections.completed if time_left < 0 else detections.mergers
    near = [m for m in mergers if abs(m.fit.arrival - which) < max(TIME_TOLERANCE, time_left)]
    return min(near, key=lambda merger: abs(merger.fit.arrival - which), default=None)
