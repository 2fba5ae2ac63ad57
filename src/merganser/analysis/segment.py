"""The data around one merger, conditioned."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.data.conditioning import Band, Conditioning
from merganser.data.recording import Recording
from merganser.lisa.instrument import Instrument
from merganser.lisa.response import TO_AE
from merganser.lisa.signal import Span, tdi_signal
from merganser.lisa.source import Source


@dataclass(frozen=True)
class Segment:
    """Whitened A and E in the analysis window, with the operator that made them."""

    span: Span
    instrument: Instrument
    band: Band
    conditioning: Conditioning
    white: Float[Host, "2 length"]

    @classmethod
    def of(cls, window: Recording, band: Band) -> Self:
        missing = np.isnan(window.channels).any(axis=0)
        conditioning = Conditioning.build(missing, window.span.cadence, window.instrument, band)
        white = conditioning.whiten(window.channels)
        return cls(window.span, window.instrument, band, conditioning, white)

    def signal(self, source: Source) -> Float[Host, "2 size"]:
        """A and E from the dense waveform: no nodes, coordinates or networks."""
        return TO_AE @ tdi_signal(source, self.instrument, self.span)

    def log_likelihood(self, source: Source) -> float:
        """The plain dense (d|h) − (h|h)/2."""
        template = self.conditioning.whiten(self.signal(source))
        return float(((self.white - template / 2) * template).sum())
