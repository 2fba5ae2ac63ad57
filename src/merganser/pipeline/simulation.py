"""Writing simulated data."""

from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy.constants import Julian_year as YEAR

from merganser.arrays import Host
from merganser.data.catalogue import Row, to_row, to_source
from merganser.data.formats import open_data
from merganser.data.ldc import read_approximant, read_catalogue, write_ldc
from merganser.data.rows import MAX_SAMPLES
from merganser.errors import InputError
from merganser.lisa.approximants import PHENOM_D, waveform_named, waveform_names
from merganser.lisa.ephemeris import AnalyticOrbits
from merganser.lisa.glitch import Glitch, add_glitch
from merganser.lisa.instrument import Instrument
from merganser.lisa.noise_draws import draw_noise
from merganser.lisa.signal import Span, tdi_signal
from merganser.lisa.source import Source
from merganser.lisa.waveform import Waveform
from merganser.output.folder import new_file
from merganser.pipeline.configuration import Config, load_settings
from merganser.pipeline.loading import GENERATIONS, levels_of
from merganser.pipeline.settings import Settings, SimulationSettings
from merganser.progress import Progress, silent


def simulate(
    out: str | Path,
    *,
    config: Config = None,
    like: str | Path | None = None,
    noise: bool = True,
    waveform: str | None = None,
    seed: int | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Path:
    """Write an LDC-layout file, with its noise-free stream and its catalogue.

    The times, instrument and sources come from the configuration's `[simulation]` table, or else
    from the LDC file `like`, which also names the waveform. Gaps, glitches and a foreground can be
    added to either.

    >>> simulate("copy.h5", like="spritz.h5", noise=False)
    """
    settings, out = load_settings(config, waveform=waveform, seed=seed), Path(out)
    recipe, rng = settings.simulation, np.random.default_rng(settings.seed)
    if like is None:
        span, instrument = setting_of(settings)
        catalogue = [to_row(Source(**dict(source))) for source in recipe.sources]
    else:
        span, instrument, catalogue = _from_file(like, settings)
    sources = [to_source(row) for row in catalogue]
    model = waveform_of(settings, read_approximant(Path(like)) if like else PHENOM_D.name)

    with new_file(out, force) as file:
        streams = draw_streams(
            sources, recipe, span, instrument, model, rng if noise else None, progress
        )
        write_ldc(file, span, instrument, streams, catalogue, model.name)
    return out


def draw_streams(
    sources: list[Source],
    recipe: SimulationSettings,
    span: Span,
    instrument: Instrument,
    waveform: Waveform,
    rng: np.random.Generator | None,
    progress: Progress = silent,
) -> dict[str, Float[Host, "3 size"]]:
    """X, Y, Z for each of the LDC's streams. Without `rng` there is no noise."""
    _check_size(span, sources)
    sky, artefacts = np.zeros((2, 3, span.size))
    for done, source in enumerate(sources):
        progress("simulate", done / len(sources))
        sky += tdi_signal(source, instrument, span, waveform)
        if not np.isfinite(sky).all():
            raise InputError(
                f"LAL cannot make source {done + 1} with {waveform.name}. Give masses and spins "
                "within that model's range, or choose another --waveform."
            )
    for glitch in recipe.glitches:
        add_glitch(artefacts, Glitch(**dict(glitch)), instrument, span)
    for gap in recipe.gaps:
        artefacts[:, span.rows(gap.start, gap.start + gap.duration)] = np.nan
    clean = sky + draw_noise(instrument, span, rng, recipe.foreground_years) if rng else sky
    return {"obs": clean + artefacts, "sky": sky, "clean": clean, "noisefree": sky + artefacts}


def setting_of(settings: Settings) -> tuple[Span, Instrument]:
    recipe, levels = settings.simulation, levels_of(settings) or "ldc"
    span = Span(recipe.start, recipe.cadence, round(recipe.duration / recipe.cadence))
    orbits = AnalyticOrbits(recipe.orbits)
    return span, Instrument(GENERATIONS[recipe.tdi_generation], orbits, levels)


def waveform_of(settings: Settings, automatic: str = PHENOM_D.name) -> Waveform:
    """The waveform to simulate with."""
    name = automatic if settings.waveform == "auto" else settings.waveform
    if name not in waveform_names():
        raise InputError(f"The file was made with {name!r}. Choose a --waveform in its place.")
    return waveform_named(name)


def _from_file(like: str | Path, settings: Settings) -> tuple[Span, Instrument, list[Row]]:
    changed = settings.simulation.model_dump(exclude_defaults=True).keys() - {
        "foreground_years",
        "glitches",
        "gaps",
    }
    if changed:
        raise InputError(f"--like sets [simulation] {min(changed)} itself. Give one or the other.")
    with open_data(like, noise_levels=levels_of(settings)) as (_, span, instrument):
        if not isinstance(instrument.orbits, AnalyticOrbits):
            raise InputError("--like needs a file in the Spritz or Sangria layout.")
    return span, instrument, read_catalogue(Path(like))


def _check_size(span: Span, sources: list[Source]) -> None:
    times = [span.start, span.end, *(float(source.coalescence_time) for source in sources)]
    stretch = max(times) - min(times)
    if not stretch <= min(MAX_SAMPLES * span.cadence, 3 * YEAR):
        raise InputError(
            f"The data and the mergers spread over {stretch:.3g} s; the limit is three years and "
            f"{MAX_SAMPLES:,} samples. Shorten the duration, or move coalescence_time closer."
        )
