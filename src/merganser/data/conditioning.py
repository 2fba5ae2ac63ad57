"""Window, band, whitening, gaps and glitches as one linear operator on data and templates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import fft, linalg

from merganser.arrays import Host
from merganser.errors import InputError
from merganser.lisa.noise import Drift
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
    amplitudes of any nuisance shapes are marginalised too, by projecting them out. Those of
    `uncertain` shapes are standard normal, so their directions only shrink.
    """

    size: int
    seen: Int[Host, " seen"]
    place: Int[Host, " seen"]
    holes: Int[Host, " holes"]
    gain: Float[Host, " bins"]
    cholesky: Float[Host, "holes holes"]
    nuisance: Float[Host, "shapes length"]
    #: Each band's filter, and what then scales the whitened noise in it to unit variance.
    levels: tuple[tuple[Host, Host], ...] = ()

    @classmethod
    def build(
        cls,
        missing: Bool[Host, " size"],
        cadence: float,
        gain: Callable[[Host], Host],
        nuisance: Float[Host, "shapes size"],
        drift: Float[Host, "bands size"] | None = None,
    ) -> Self:
        """`gain` gives the whitening filter at any frequencies, zero outside the band.

        `drift` is a `Drift` at each sample.
        """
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
        if drift is not None:
            scales = (np.exp(-np.interp(np.arange(length), place, x[seen]) / 2) for x in drift)
            bands = Drift.bands(fft.rfftfreq(length, cadence))
            plain = replace(plain, levels=tuple(zip(bands, scales, strict=True)))
        if not len(nuisance):
            return plain
        return replace(plain, nuisance=linalg.orth(plain.whiten(nuisance).T, 1e-9).T)

    def with_uncertain(self, shapes: Float[Host, "shapes size"]) -> Self:
        _, sizes, axes = np.linalg.svd(self.whiten(shapes), full_matrices=False)
        lost = 1 - 1 / np.hypot(1, sizes)
        kept = (axes * np.sqrt(lost)[:, None])[lost > 1e-4]
        return replace(self, nuisance=np.vstack([self.nuisance, kept]))

    @property
    def length(self) -> int:
        return len(self.seen) + len(self.holes)

    def whiten(self, series: Float[Host, "rows size"]) -> Float[Host, "rows length"]:
        """The whitened series, in which noise has unit variance in each degree of freedom."""
        filled = np.zeros((len(series), self.length))
        filled[:, self.place] = series[:, self.seen]
        filled[:, self.holes] = self._holes_against(self._filter(filled, self.gain**2))
        white = self._filter(filled, self.gain)
        if self.levels:
            white = sum(self._filter(white, band) * scale for band, scale in self.levels)
            filled[:] = 0
            filled[:, self.holes] = self._holes_against(self._filter(white, self.gain))
            white += self._filter(filled, self.gain)
        return self._without_nuisance(white)

    def dual(self, white: Float[Host, "rows length"]) -> Float[Host, "rows size"]:
        """C⁻¹d from the whitened d: its dot product with a template h is (d|h).

        Under a drift both are in units of the noise's level at their time.
        """
        series = np.zeros((len(white), self.size))
        series[:, self.seen] = self._filter(self._without_nuisance(white), self.gain)[:, self.place]
        return series

    def _holes_against(self, pull: Float[Host, "rows length"]) -> Float[Host, "rows holes"]:
        """What to add in the holes, so that this C⁻¹d vanishes there."""
        return -linalg.cho_solve((self.cholesky, True), pull[:, self.holes].T, check_finite=False).T

    def _without_nuisance(self, white: Float[Host, "rows length"]) -> Float[Host, "rows length"]:
        return white - white @ self.nuisance.T @ self.nuisance if len(self.nuisance) else white

    def _filter(
        self, series: Float[Host, "rows length"], gain: Float[Host, " bins"]
    ) -> Float[Host, "rows length"]:
        with fft.set_workers(threads()):
            return fft.irfft(fft.rfft(series) * gain, self.length)


def with_stop_band(gain: Float[Host, " bins"]) -> Float[Host, " bins"]:
    """T spans so many decades that the floor must also keep the gaps' matrix within float64."""
    return np.maximum(gain, max(STOP_GAIN * gain[gain > 0].min(), 3e-6 * gain.max()))
