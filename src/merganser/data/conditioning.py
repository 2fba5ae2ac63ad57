"""Window, band, whitening and gaps as one linear operator, applied alike to data and templates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import fft, linalg

from merganser.arrays import Host
from merganser.lisa.instrument import Instrument
from merganser.lisa.noise import noise_spectrum

Band = tuple[float, float]

#: Unobserved time (s) that separates the end of the series from its start on the Fourier circle.
PADDING = 8000.0
#: The gain outside the band, relative to the smallest inside. Zero would make gaps unsolvable.
STOP_GAIN = 1e-3


@dataclass(frozen=True)
class Conditioning:
    """Maps a series to a vector whose dot products are the noise-weighted inner product (a|b).

    Missing samples, and the time beyond both ends, are marginalised exactly: they get the values
    that make C⁻¹d vanish there. No taper is needed, and no observed sample loses weight.
    """

    length: int
    frequency: Float[Host, " bins"]
    in_band: Bool[Host, " bins"]
    gain: Float[Host, " bins"]
    holes: Int[Host, " holes"]
    cholesky: Float[Host, "holes holes"]

    @classmethod
    def build(
        cls, missing: Bool[Host, " size"], cadence: float, instrument: Instrument, band: Band
    ) -> Self:
        length = fft.next_fast_len(len(missing) + int(PADDING / cadence))
        frequency = fft.rfftfreq(length, cadence)
        in_band = (frequency >= band[0]) & (frequency <= band[1]) & ~instrument.near_null(frequency)
        inside = np.sqrt(2 * cadence / noise_spectrum(instrument, frequency[in_band]))
        gain = np.full(len(frequency), STOP_GAIN * inside.min())
        gain[in_band] = inside
        holes = np.flatnonzero(np.pad(missing, (0, length - len(missing)), constant_values=True))
        precision = fft.irfft(gain**2, length)[np.abs(holes[:, None] - holes)]
        return cls(length, frequency, in_band, gain, holes, linalg.cholesky(precision, lower=True))

    def whiten(self, series: Float[Host, "rows size"]) -> Float[Host, "rows length"]:
        """The whitened series, in which noise has unit variance in each degree of freedom."""
        return self._filter(self._fill(series), self.gain)

    def weigh(self, series: Float[Host, "rows size"]) -> Float[Host, "rows size"]:
        """C⁻¹d, whose dot product with a template h is (d|h)."""
        return self._filter(self._fill(series), self.gain**2)[:, : series.shape[1]]

    def _fill(self, series: Float[Host, "rows size"]) -> Float[Host, "rows length"]:
        filled = np.pad(series, [(0, 0), (0, self.length - series.shape[1])])
        filled[:, self.holes] = 0
        pull = self._filter(filled, self.gain**2)[:, self.holes]
        filled[:, self.holes] = -linalg.cho_solve(
            (self.cholesky, True), pull.T, check_finite=False
        ).T
        return filled

    def _filter(
        self, series: Float[Host, "rows length"], gain: Float[Host, " bins"]
    ) -> Float[Host, "rows length"]:
        return fft.irfft(fft.rfft(series, workers=-1) * gain, self.length, workers=-1)
