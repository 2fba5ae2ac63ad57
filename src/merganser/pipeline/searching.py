"""Listing what a file holds."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from merganser.analysis.matched_filter import LONGEST_TEMPLATE
from merganser.analysis.scene import REACH, Scene
from merganser.analysis.settling import settle
from merganser.analysis.survey import Survey
from merganser.data.formats import Data
from merganser.errors import InputError
from merganser.output.events import list_events, write_json
from merganser.output.folder import staged
from merganser.output.summary import FORMAT_VERSION
from merganser.pipeline.configuration import Config, load_settings
from merganser.pipeline.loading import load_scene, population_of, search_prior_of
from merganser.pipeline.settings import Settings
from merganser.progress import Progress, silent
from merganser.runtime import computing

#: A merger that is asked for by time may lie this far from it (s).
TIME_TOLERANCE = 7200.0


def search(
    data: Data,
    out: str | Path | None = None,
    *,
    config: Config = None,
    force: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """The lists `mergers`, `glitches` and `gaps`, also written as JSON to `out` if it is given.

    >>> [merger["time"] for merger in search("sangria.h5")["mergers"]]
    """
    settings = load_settings(config, merger="all")
    scene = load_scene(data, settings)
    staging = staged(Path(out).parent, [Path(out).name], force) if out else nullcontext()
    with staging as folder, computing():
        survey_scene(scene, settings, progress)
        events = {"format_version": FORMAT_VERSION, **list_events(scene)}
        if out and folder:
            write_json(folder / Path(out).name, events)
    return events


def survey_scene(scene: Scene, settings: Settings, progress: Progress) -> Survey:
    """Find the mergers and glitches, near the time asked for if any, and let them settle."""
    span = scene.residual.span
    start, end = span.start, span.end
    if not isinstance(time := settings.merger, str):
        if not start - TIME_TOLERANCE < time < end + TIME_TOLERANCE:
            raise InputError(f"--time {time:.0f} is outside the data, {start:.0f} to {end:.0f} s.")
        reach = REACH + scene.setup.before_merger
        start, end = max(start, time - reach), min(end, time + reach)
    if end == span.end:
        # A merger just after the end leaves its inspiral in the data.
        end += 0.9 * LONGEST_TEMPLATE
    progress("search", 0.0)
    survey = Survey(scene, search_prior_of(settings.prior, span))
    survey.run(start, end, progress)
    settle(scene, population_of(settings.noise), progress)
    return survey
