"""A stretch of TDI data with the instrument that took it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import signal

from merganser.arrays import Host
from merganser.errors import InputError
from merganser.lisa.ephemeris import Ephemeris
from merganser.lisa.instrument import Generation, Instrument
from merganser.lisa.signal import Span

#: Finer data are decimated towards this cadence (s), which keeps everything below 75 mHz.
WORKING_CADENCE = 5.0
MAX_SAMPLES = 2**25  # five years at 5 s

Interval = tuple[float, float]


class Contents(NamedTuple):
    """What a file holds: times, the channels A, E and perhaps T, and whatever else it says."""

    times: Float[Host, " rows"]
    channels: Float[Host, "channels rows"]
    generation: Generation | None = None
    orbits: Ephemeris | None = None


@dataclass(frozen=True)
class Recording:
    """A, E and, if known, T in fractional frequency. Missing samples are NaN."""

    span: Span
    channels: Float[Host, "channels size"]
    instrument: Instrument

    @classmethod
    def from_rows(
        cls,
        times: Float[Host, " rows"],
        channels: Float[Host, "channels rows"],
        instrument: Instrument,
    ) -> Self:
        """Lay samples on an even grid. Rows that are absent become gaps."""
        steps = np.diff(times)
        if not len(steps):
            raise InputError(f"The data have {len(times)} samples, which is too short.")
        if not (steps > 0).all():
            row = np.argmin(steps > 0) + 1
            raise InputError(
                f"The times must rise, but sample {row + 1} has t = {times[row]} after "
                f"{times[row - 1]}. Sort the rows, and remove repeated ones."
            )
        usual = steps[steps < 1.5 * np.quantile(steps, 0.1)].mean()
        index = np.concatenate([[0], np.cumsum(np.maximum(np.round(steps / usual), 1))])
        check_size(index[-1] + 1)
        span = Span(float(times[0]), float((times[-1] - times[0]) / index[-1]), int(index[-1]) + 1)
        if (error := np.abs(times - span.start - index * span.cadence).max()) > 1e-3:
            raise InputError(
                f"The data are unevenly sampled: times lie up to {error:.3g} s off a grid of "
                f"{span.cadence:.6g} s. Resample them, or write the times with more digits."
            )
        grid = np.full((len(channels), span.size), np.nan)
        grid[:, index.astype(int)] = channels
        return cls(span, grid, instrument)

    @property
    def missing(self) -> Bool[Host, " size"]:
        return np.isnan(self.channels).any(axis=0)

    @property
    def gaps(self) -> list[Interval]:
        """From the first missing sample of each gap to the next observed one."""
        times = self.span.start + self.span.cadence * runs(self.missing)
        return [(start, end) for start, end in times.tolist()]

    def between(self, start: float, end: float) -> Self:
        """The part that lies between two mission times."""
        rows = self.span.rows(start, end)
        return replace(self, span=self.span.part(rows), channels=self.channels[:, rows])

    def copy(self) -> Self:
        return replace(self, channels=self.channels.copy())

    def add(self, other: "Recording", factor: float = 1) -> None:
        """In place, where two recordings on one grid overlap."""
        start, end = max(self.span.start, other.span.start), min(self.span.end, other.span.end)
        half = self.span.cadence / 2
        target, source = (x.between(start - half, end - half).channels for x in (self, other))
        target += factor * source

    @staticmethod
    def decimation(cadence: float) -> int:
        """The factor by which `decimated` thins data of this cadence."""
        return max(int(WORKING_CADENCE / cadence + 1e-6), 1)

    def decimated(self) -> Self:
        """The same data at no finer a cadence than needed, less the filter's transients."""
        if (factor := self.decimation(self.span.cadence)) == 1:
            return self
        count, beta = signal.kaiserord(160, 0.5 / factor)
        taps = signal.firwin(count | 1, 1 / factor, window=("kaiser", beta))
        edge = count // (2 * factor) + 1
        channels = signal.resample_poly(self.channels, 1, factor, axis=1, window=taps)[
            :, edge:-edge
        ]
        cadence = self.span.cadence * factor
        span = Span(self.span.start + edge * cadence, cadence, channels.shape[1])
        return replace(self, span=span, channels=channels)


def runs(mask: Bool[Host, " size"]) -> Int[Host, "runs 2"]:
    """The first index of each run of true values, and the index after its last."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def check_size(samples: float) -> None:
    if samples > MAX_SAMPLES:
        raise InputError(
            f"The data span {samples:,.0f} samples, and the limit is {MAX_SAMPLES:,}. "
            "Cut them, or decimate them to a cadence of 5 s."
        )
