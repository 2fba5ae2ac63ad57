"""From a file's rows to an even grid at the working cadence, a block at a time."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.data.conditioning import Band
from merganser.data.recording import Recording, decimation
from merganser.errors import InputError
from merganser.lisa.ephemeris import Ephemeris
from merganser.lisa.instrument import Generation, Instrument, NoiseLevels
from merganser.lisa.noise import Spectra
from merganser.lisa.signal import Span

#: Five years at 5 s after decimation, and eight at 0.25 s before it.
MAX_SAMPLES, MAX_ROWS = 2**25, 2**30
FINEST_CADENCE, JITTER = 0.01, 1e-3  # s
ROWS_AT_ONCE = 2**21


class Contents(NamedTuple):
    """What a file holds, unread: its times, A, E and perhaps T, and whatever else it says.

    `usual` names the settings that such a file is known to need, if it lacks them. `notes`
    tell the user what was made of it.
    """

    size: int
    times: Callable[[slice], Float[Host, " rows"]]
    channels: Callable[[slice], Float[Host, "channels rows"]]
    generation: Generation | None = None
    orbits: Callable[[], Ephemeris] | None = None
    usual: str = ""
    noise_levels: NoiseLevels = "ldc"
    epoch: str = ""
    spectra: Callable[[Instrument, Span, Band], Spectra] | None = None
    notes: tuple[str, ...] = ()


def grid_of(contents: Contents) -> Span:
    """The even grid from the first row to the last. The first block gives its cadence."""
    if contents.size < 2:
        raise InputError(f"The data have {contents.size} samples, which is too short.")
    _check_size(contents.size, MAX_ROWS)
    last = _rising_times(contents, slice(contents.size - 2, contents.size))[-1]
    head = _rising_times(contents, slice(0, min(contents.size, ROWS_AT_ONCE)))
    if last < head[-1]:
        raise InputError(f"The times must rise, but the last is {last}. Sort the rows.")
    steps = np.diff(head)
    usual = steps[steps <= 1.5 * np.quantile(steps, 0.1)].mean()
    if usual < 0.999 * FINEST_CADENCE:
        raise InputError(
            f"The times step by {usual:.3g}, and the limit is {FINEST_CADENCE} s. Give times in "
            "seconds, or decimate the data."
        )
    _check_size((last - head[0]) / usual, MAX_ROWS)
    rough = (head[-1] - head[0]) / np.maximum(np.round(steps / usual), 1).sum()
    count = max(round((last - head[0]) / rough), contents.size - 1)
    span = Span(float(head[0]), float((last - head[0]) / count), count + 1)
    _places(contents, span, slice(0, len(head)))
    return span


def working_grid(span: Span) -> Span:
    """The grid that decimation leaves."""
    factor, _, edge = decimation(span.cadence)
    cadence, size = span.cadence * factor, max(-(-span.size // factor) - 2 * edge, 0)
    _check_size(size, MAX_SAMPLES)
    return Span(span.start + edge * cadence, cadence, size)


def read_rows(contents: Contents, span: Span, wanted: slice, instrument: Instrument) -> Recording:
    """Some samples of the span's `working_grid`. Rows that are absent become gaps."""
    factor, _, edge = decimation(span.cadence)
    part, step = working_grid(span).part(wanted), ROWS_AT_ONCE // factor
    channels = np.empty((len(contents.channels(slice(0, 1))), part.size))
    for first in range(wanted.start, wanted.stop, step):
        last = min(first + step, wanted.stop)
        fine = slice(first * factor, min((last + 2 * edge) * factor, span.size))
        block = Recording(span.part(fine), _on_grid(contents, span, fine), instrument)
        channels[:, first - wanted.start : last - wanted.start] = block.decimated().channels
    return Recording(part, channels, instrument)


def _on_grid(contents: Contents, span: Span, samples: slice) -> Float[Host, "channels size"]:
    rows = slice(*(_first_row(contents, span, x) for x in (samples.start, samples.stop)))
    places, values = _places(contents, span, rows) - samples.start, contents.channels(rows)
    size = samples.stop - samples.start
    if not ((places >= 0) & (places < size)).all():
        raise InputError(f"The times must rise, but do not after row {rows.start}. Sort the rows.")
    if np.isinf(values).any():
        raise InputError("The data hold infinite values. Mark missing samples with NaN.")
    grid = np.full((len(values), size), np.nan)
    grid[:, places if len(places) < size else slice(None)] = values
    return grid


def _first_row(contents: Contents, span: Span, sample: int) -> int:
    """The first row at or after a sample. Only absent rows can make it differ from that."""
    low, high = max(sample - (span.size - contents.size), 0), min(sample, contents.size)
    time = span.start + (sample - 0.5) * span.cadence
    return bisect_left(
        range(high), time, low, high, key=lambda row: contents.times(slice(row, row + 1))[0]
    )


def _places(contents: Contents, span: Span, rows: slice) -> Host:
    offsets = (_rising_times(contents, rows) - span.start) / span.cadence
    places = np.round(offsets)
    error = np.abs(offsets - places).max(initial=0) * span.cadence
    if error > JITTER or not np.diff(places).all():
        raise InputError(
            f"The data are unevenly sampled: times lie up to {error:.3g} s off a grid of "
            f"{span.cadence:.6g} s. Resample them, or write the times with more digits."
        )
    return places.astype(int)


def _rising_times(contents: Contents, rows: slice) -> Float[Host, " rows"]:
    times = contents.times(rows)
    if not (sound := np.abs(times) < 1e10).all():
        row = sound.argmin()
        raise InputError(
            f"Sample {rows.start + row + 1} has t = {times[row]}. Give every row its mission time, "
            "in seconds."
        )
    if not (rises := np.diff(times) > 0).all():
        row = rises.argmin() + 1
        raise InputError(
            f"The times must rise, but sample {rows.start + row + 1} has t = {times[row]} after "
            f"{times[row - 1]}. Sort the rows, and remove repeated ones."
        )
    return times


def _check_size(samples: float, most: int) -> None:
    if samples > most:
        raise InputError(
            f"The data span {samples:,.0f} samples. The limits are {MAX_ROWS:,}, and "
            f"{MAX_SAMPLES:,} once decimated to about 5 s. Cut the data."
        )
