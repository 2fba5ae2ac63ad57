"""A stretch of TDI data with the instrument that took it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy import signal

from merganser.arrays import Host
from merganser.lisa.instrument import Instrument
from merganser.lisa.signal import Span

#: Finer data are decimated towards this cadence (s), which keeps everything below 75 mHz.
WORKING_CADENCE = 5.0


@dataclass(frozen=True)
class Recording:
    """A and E in fractional frequency."""

    span: Span
    channels: Float[Host, "2 size"]
    instrument: Instrument

    def between(self, start: float, end: float) -> Self:
        """The part that lies between two mission times."""
        edges = np.ceil((np.array([start, end]) - self.span.start) / self.span.cadence)
        first, last = np.clip(edges, 0, self.span.size).astype(int).tolist()
        span = Span(self.span.start + first * self.span.cadence, self.span.cadence, last - first)
        return replace(self, span=span, channels=self.channels[:, first:last])

    def decimated(self) -> Self:
        """The same data at no finer a cadence than needed, less the filter's transients."""
        factor = int(WORKING_CADENCE / self.span.cadence + 1e-6)
        if factor < 2:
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
