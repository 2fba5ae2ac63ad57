"""Window, band, whitening, gaps and glitches as one linear operator on data and templates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import fft, linalg

from merganser.arrays import Host
from merganser.errors import InputError
from merganser.parallel import threads

type Band = tuple[float, float]

#: Noise this far apart (s) counts as independent. It is the unobserved time between the series'
#: end and its start on the Fourier circle, and longer gaps are shortened to it.
PADDING = 4000.0
#: The gain outside the band, relative to the smallest inside. Zero would make gaps unsolvable.
STOP_GAIN = 1e-3
MAX_HOLES = 10_000


@dataclass(frozen=True)
class Conditioning:
    """Maps one channel to a vector whose dot products are the noise-weighted product (a|b).

    Missing samples, and the time beyond both ends, are marginalised exactly: they get the values
    that make C⁻¹d vanish there. No taper is needed, and no observed sample loses weight. The
    amplitudes of any nuisance shapes are marginalised too, by projecting them out.
    """

    size: int
    seen: Int[Host, " seen"]
    place: Int[Host, " seen"]
    holes: Int[Host, " holes"]
    gain: Float[Host, " bins"]
    cholesky: Float[Host, "holes holes"]
    nuisance: Float[Host, "shapes length"]

    @classmethod
    def build(
        cls,
        missing: Bool[Host, " size"],
        cadence: float,
        gain: Callable[[Host], Host],
        nuisance: Float[Host, "shapes size"],
    ) -> Self:
        """`gain` gives the whitening filter at any frequencies, zero outside the band."""
        seen, padding = np.flatnonzero(~missing), int(PADDING / cadence)
        place = np.cumsum(np.minimum(np.diff(seen, prepend=seen[0]), padding))
        length = fft.next_fast_len(int(place[-1]) + padding)
        holes = np.setdiff1d(np.arange(length), place, assume_unique=True).astype(np.int32)
        if len(holes) > MAX_HOLES + 2 * padding:
            raise InputError(
                f"Over {MAX_HOLES:,} samples are missing or gated within four days, counting "
                f"at most {padding:,} for each gap. Give a stretch with fewer gaps."
            )
        filter_ = with_stop_band(gain(fft.rfftfreq(length, cadence)))
        precision = fft.irfft(filter_**2, length)[holes[:, None] - holes]
        cholesky = linalg.cholesky(precision.T, lower=True, overwrite_a=True, check_finite=False)
        plain = cls(len(missing), seen, place, holes, filter_, cholesky, np.zeros((0, length)))
        if not len(nuisance):
            return plain
        return replace(plain, nuisance=linalg.orth(plain.whiten(nuisance).T, 1e-9).T)

    @property
    def length(self) -> int:
        return len(self.seen) + len(self.holes)

    def whiten(self, series: Float[Host, "rows size"]) -> Float[Host, "rows length"]:
        """The whitened series, in which noise has unit variance in each degree of freedom."""
        filled = np.zeros((len(series), self.length))
        filled[:, self.place] = series[:, self.seen]
        pull = self._filter(filled, self.gain**2)[:, self.holes]
        filled[:, self.holes] = -linalg.cho_solve(
            (self.cholesky, True), pull.T, check_finite=False
        ).T
        white = self._filter(filled, self.gain)
        return white - white @ self.nuisance.T @ self.nuisance if len(self.nuisance) else white

    def dual(self, white: Float[Host, "rows length"]) -> Float[Host, "rows size"]:
        """C⁻¹d from the whitened d: its dot product with a template h is (d|h)."""
        series = np.zeros((len(white), self.size))
        series[:, self.seen] = self._filter(white, self.gain)[:, self.place]
        return series

    def _filter(
        self, series: Float[Host, "rows length"], gain: Float[Host, " bins"]
    ) -> Float[Host, "rows length"]:
        with fft.set_workers(threads()):
            return fft.irfft(fft.rfft(series) * gain, self.length)


def with_stop_band(gain: Float[Host, " bins"]) -> Float[Host, " bins"]:
    """T spans so many decades that the floor must also keep the gaps' matrix within float64."""
    return np.maximum(gain, max(STOP_GAIN * gain[gain > 0].min(), 3e-6 * gain.max()))
