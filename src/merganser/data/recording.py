"""A stretch of TDI data with the instrument that took it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import signal

from merganser.arrays import Host
from merganser.lisa.instrument import Instrument
from merganser.lisa.signal import Span

#: Finer data are decimated towards this cadence (s), which keeps everything below 75 mHz.
WORKING_CADENCE = 5.0

type Interval = tuple[float, float]


@dataclass(frozen=True)
class Recording:
    """A, E and, if known, T in fractional frequency. Missing samples are NaN."""

    span: Span
    channels: Float[Host, "channels size"]
    instrument: Instrument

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

    def add(self, other: Recording, factor: float = 1) -> None:
        """In place, where two recordings on one grid overlap."""
        start, end = max(self.span.start, other.span.start), min(self.span.end, other.span.end)
        half = self.span.cadence / 2
        target, source = (x.between(start - half, end - half).channels for x in (self, other))
        target += factor * source

    def decimated(self) -> Self:
        """The same data at no finer a cadence than needed, less the filter's transients."""
        factor, taps, edge = decimation(self.span.cadence)
        if factor == 1:
            return self
        channels = signal.resample_poly(self.channels, 1, factor, axis=1, window=taps)
        cadence, channels = self.span.cadence * factor, channels[:, edge:-edge]
        span = Span(self.span.start + edge * cadence, cadence, channels.shape[1])
        return replace(self, span=span, channels=channels)


def decimation(cadence: float) -> tuple[int, Float[Host, " taps"], int]:
    """The factor that thins data of this cadence, the filter, and the samples lost at each end."""
    if (factor := int(WORKING_CADENCE / cadence + 1e-6)) <= 1:
        return 1, np.ones(1), 0
    count, beta = signal.kaiserord(160, 0.5 / factor)
    taps = signal.firwin(count | 1, 1 / factor, window=("kaiser", beta))
    return factor, taps, count // (2 * factor) + 1


def runs(mask: Bool[Host, " size"]) -> Int[Host, "runs 2"]:
    """The first index of each run of true values, and the index after its last."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
