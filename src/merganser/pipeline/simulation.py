"""Writing simulated data."""

from pathlib import Path

import numpy as np
from scipy.constants import Julian_year as YEAR

from merganser.data.catalogue import Row, to_row, to_source
from merganser.data.formats import read_recording
from merganser.data.ldc import read_catalogue, write_ldc
from merganser.data.recording import MAX_SAMPLES
from merganser.errors import InputError
from merganser.lisa.ephemeris import AnalyticOrbits
from merganser.lisa.glitch import Glitch, add_glitch
from merganser.lisa.instrument import Instrument
from merganser.lisa.noise_draws import draw_noise
from merganser.lisa.signal import Span, tdi_signal
from merganser.lisa.source import Source
from merganser.output.folder import staged
from merganser.pipeline.configuration import Config, load_settings
from merganser.pipeline.settings import SimulationSettings
from merganser.progress import Progress, silent
from merganser.runtime import enable_cache


def simulate(
    out: str | Path,
    *,
    config: Config = None,
    like: str | Path | None = None,
    noise: bool = True,
    seed: int | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Path:
    """Write an LDC-layout file, with its noise-free stream and its catalogue.

    The times, instrument and sources come from the configuration's `[simulation]` table, or else
    from the LDC file `like`. Gaps, glitches and a foreground can be added to either.

    >>> simulate("copy.h5", like="spritz.h5", noise=False)
    """
    settings, out = load_settings(config, seed=seed), Path(out)
    recipe, rng = settings.simulation, np.random.default_rng(settings.seed)
    span, instrument, catalogue = (
        _from_settings(recipe) if like is None else _from_file(like, recipe)
    )
    assert isinstance(instrument.orbits, AnalyticOrbits)
    sources = [to_source(row) for row in catalogue]
    _check_size(span, sources)

    enable_cache()
    with staged(out.parent, [out.name], force) as folder:
        sky, artefacts = np.zeros((2, 3, span.size))
        for done, source in enumerate(sources):
            progress("simulate", done / len(sources))
            sky += tdi_signal(source, instrument, span)
        for glitch in recipe.glitches:
            add_glitch(artefacts, Glitch(**dict(glitch)), instrument, span)
        for gap in recipe.gaps:
            artefacts[:, span.rows(gap.start, gap.start + gap.duration)] = np.nan
        clean = sky + draw_noise(instrument, span, rng, recipe.foreground_years) if noise else sky
        streams = {
            "obs": clean + artefacts,
            "sky": sky,
            "clean": clean,
            "noisefree": sky + artefacts,
        }
        write_ldc(
            folder / out.name, span, instrument.generation, instrument.orbits, streams, catalogue
        )
    return out


def _from_settings(recipe: SimulationSettings) -> tuple[Span, Instrument, list[Row]]:
    span = Span(recipe.start, recipe.cadence, round(recipe.duration / recipe.cadence))
    instrument = Instrument(
        "2" if recipe.tdi_generation == 2 else "1.5", AnalyticOrbits(recipe.orbits)
    )
    return span, instrument, [to_row(Source(**dict(source))) for source in recipe.sources]


def _from_file(like: str | Path, recipe: SimulationSettings) -> tuple[Span, Instrument, list[Row]]:
    changed = recipe.model_dump(exclude_defaults=True).keys() - {
        "foreground_years",
        "glitches",
        "gaps",
    }
    if changed:
        raise InputError(f"--like sets [simulation] {min(changed)} itself. Give one or the other.")
    recording = read_recording(like)
    if not isinstance(recording.instrument.orbits, AnalyticOrbits):
        raise InputError("--like needs a file in the Spritz or Sangria layout.")
    return recording.span, recording.instrument, read_catalogue(Path(like))


def _check_size(span: Span, sources: list[Source]) -> None:
    times = [span.start, span.end, *(float(source.coalescence_time) for source in sources)]
    stretch = max(times) - min(times)
    if not stretch <= min(MAX_SAMPLES * span.cadence, 3 * YEAR):
        raise InputError(
            f"The data and the mergers spread over {stretch:.3g} s; the limit is three years and "
            f"{MAX_SAMPLES:,} samples. Shorten the duration, or move coalescence_time closer."
        )
