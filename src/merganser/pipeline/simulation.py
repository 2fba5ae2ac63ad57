"""Writing simulated data."""

from pathlib import Path

import numpy as np
from scipy.constants import Julian_year as YEAR

from merganser.data.catalogue import Row, to_row, to_source
from merganser.data.ldc import MAX_SAMPLES, read_catalogue, read_recording, write_ldc
from merganser.errors import InputError
from merganser.lisa.instrument import Instrument
from merganser.lisa.noise import draw_noise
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
    from the LDC file `like`.

    >>> simulate("copy.h5", like="spritz.h5", noise=False)
    """
    settings, out = load_settings(config, seed=seed), Path(out)
    if like is None:
        span, instrument, catalogue = _from_settings(settings.simulation)
    elif settings.simulation != SimulationSettings():
        raise InputError("--like and the [simulation] table both say what to simulate. Give one.")
    else:
        recording, catalogue = read_recording(Path(like)), read_catalogue(Path(like))
        span, instrument = recording.span, recording.instrument
    sources = [to_source(row) for row in catalogue]
    _check_size(span, sources)

    enable_cache()
    with staged(out.parent, [out.name], force) as folder:
        sky = np.zeros((3, span.size))
        for done, source in enumerate(sources):
            progress("simulate", done / len(sources))
            sky += tdi_signal(source, instrument, span)
        rng = np.random.default_rng(settings.seed)
        observed = sky + draw_noise(instrument, span.size, span.cadence, rng) if noise else sky
        write_ldc(folder / out.name, span, instrument, observed, sky, catalogue)
    return out


def _from_settings(settings: SimulationSettings) -> tuple[Span, Instrument, list[Row]]:
    span = Span(settings.start, settings.cadence, round(settings.duration / settings.cadence))
    instrument = Instrument("2" if settings.tdi_generation == 2 else "1.5", settings.orbits)
    return span, instrument, [to_row(Source(**dict(source))) for source in settings.sources]


def _check_size(span: Span, sources: list[Source]) -> None:
    times = [span.start, span.end, *(float(source.coalescence_time) for source in sources)]
    stretch = max(times) - min(times)
    if not stretch <= min(MAX_SAMPLES * span.cadence, 3 * YEAR):
        raise InputError(
            f"The data and the mergers spread over {stretch:.3g} s; the limit is three years and "
            f"{MAX_SAMPLES:,} samples. Shorten the duration, or move coalescence_time closer."
        )
