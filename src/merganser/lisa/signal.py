"""A source's TDI time series, by an inverse Fourier transform on a dense grid."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import jax
import numpy as np
from jaxtyping import Complex, Float
from scipy import fft, special
from scipy.constants import day as DAY

from merganser.arrays import Array, Host
from merganser.lisa.instrument import Instrument
from merganser.lisa.orbits import Orbit
from merganser.lisa.response import tdi_spectrum
from merganser.lisa.source import Source
from merganser.lisa.waveform import Strain, Waveform, chirp_frequency
from merganser.parallel import threads
from merganser.runtime import in_batches

#: Signals are zero above this multiple of the waveform's cutoff frequency.
CUTOFF_END = 1.2


@dataclass(frozen=True)
class Span:
    """`size` samples, one each `cadence` seconds from the mission time `start`."""

    start: float
    cadence: float
    size: int

    @property
    def duration(self) -> float:
        return self.size * self.cadence

    @property
    def end(self) -> float:
        return self.start + self.duration

    @property
    def times(self) -> Float[Host, " size"]:
        return self.start + self.cadence * np.arange(self.size)

    def rows(self, start: float, end: float) -> slice:
        """The samples from `start` up to `end`."""
        edges = np.ceil((np.array([start, end]) - self.start) / self.cadence)
        return slice(*np.clip(edges, 0, self.size).astype(int).tolist())

    def part(self, rows: slice) -> Self:
        start = self.start + rows.start * self.cadence
        return replace(self, start=start, size=rows.stop - rows.start)


@dataclass(frozen=True)
class FourierGrid:
    """Frequencies fine enough that a chirp does not wrap around onto a span.

    The inspiral is faded in during the `lead` seconds before the span.
    """

    span: Span
    lead: float
    length: int

    @classmethod
    def around(cls, span: Span, chirp_mass: float, merger: float) -> Self:
        remaining = max(merger - span.start, 0) + DAY
        # A fade in frequency acts as one in time only if it is slow beside this.
        fresnel_time = np.sqrt(8 * remaining / (3 * chirp_frequency(chirp_mass, remaining)))
        lead = 6 * float(fresnel_time)
        duration = max(span.end, merger) - min(span.start, merger) + 1.2 * lead
        return cls(span, lead, fft.next_fast_len(int(duration / span.cadence), real=True))

    def frequency(self, highest: float) -> Float[Host, " n"]:
        """The grid from its first positive frequency up to `highest` (Hz)."""
        grid = fft.rfftfreq(self.length, self.span.cadence)[1:]
        return grid[grid <= highest]

    def fade_in(self, time: Float[Host, "*shape"]) -> Float[Host, "*shape"]:
        """The weight of what is emitted at `time`."""
        return smooth_step(time, self.span.start - self.lead, self.span.start - 0.2 * self.lead)

    def to_time(self, spectrum: Complex[Host, "*rows n"]) -> Float[Host, "*rows size"]:
        """The span's samples, from a spectrum on `frequency` with the span's start as epoch.

        The top quarter below the Nyquist frequency fades out, as under an anti-aliasing filter.
        """
        share = np.arange(spectrum.shape[-1] + 1) * 2 / self.length
        padded = np.pad(spectrum, [(0, 0)] * (spectrum.ndim - 1) + [(1, 0)])
        padded *= smooth_step(share, 1.0, 0.75)
        rows = padded.reshape(-1, len(share))
        # A few rows at a time stay in the cache.
        parts = [
            fft.irfft(rows[i : i + 8], self.length, workers=threads())[:, : self.span.size]
            / self.span.cadence
            for i in range(0, len(rows), 8)
        ]
        return np.concatenate(parts).reshape(*spectrum.shape[:-1], -1)


def smooth_step(x: Float[Host, "*shape"], zero: float, one: float) -> Float[Host, "*shape"]:
    """An error function that goes from 0 at `zero` to 1 at `one`, within 10⁻⁶."""
    return special.ndtr(9.6 * ((x - zero) / (one - zero) - 0.5))


def fade_out(cutoff: float, frequency: Float[Host, " n"]) -> Float[Host, " n"]:
    """A mode's cutoff. A sharp one would make loud heavy sources' likelihoods rough."""
    return smooth_step(frequency / cutoff, CUTOFF_END, 2 - CUTOFF_END)


def tdi_signal(
    source: Source, instrument: Instrument, span: Span, waveform: Waveform
) -> Float[Host, "3 size"]:
    """X, Y, Z in fractional frequency."""
    source = Source(*map(np.float64, source))
    binary, merger = source.binary, float(source.coalescence_time)
    grid = FourierGrid.around(span, float(source.chirp_mass), merger)
    cutoffs = [float(waveform.cutoff(binary, mode)) for mode in waveform.modes]
    grids = [grid.frequency(CUTOFF_END * cutoff) for cutoff in cutoffs]
    orbit = instrument.orbit(span.start - grid.lead, max(span.end, merger) + DAY)
    shared = jax.device_put((source, orbit, instrument.second_generation, np.float64(span.start)))
    circular = np.asarray(_polarizations(waveform, source, source.polarization, source.phase))
    circular = circular / source.luminosity_distance

    # Nothing below these is heard, and a model that is made sample by sample must start somewhere.
    lowest = 0.7 * chirp_frequency(source.chirp_mass, max(merger - span.start, 0) + grid.lead + DAY)
    heard = [np.maximum(x, m / 2 * lowest) for (_, m), x in zip(waveform.modes, grids, strict=True)]
    total = np.zeros((3, max(map(len, grids))), complex)
    for cutoff, frequency, strain, pair in zip(
        cutoffs, grids, waveform.dense(binary, heard), circular.T, strict=True
    ):
        fade = grid.fade_in(merger + np.asarray(strain.time).real) * fade_out(cutoff, frequency)
        faded = strain._replace(amplitude=(strain.amplitude * fade).astype(complex))
        respond = partial(_respond, pair[:, None], *shared)
        total[:, : len(frequency)] += in_batches(respond, faded, frequency, size=2048).T
    return grid.to_time(total)


_polarizations = jax.jit(Waveform.polarizations, static_argnums=0)


@jax.jit
def _respond(
    circular: Array,
    source: Source,
    orbit: Orbit,
    second_generation: Array,
    epoch: Array,
    strain: Strain,
    frequency: Array,
) -> Complex[Array, "n 3"]:
    return tdi_spectrum(source, strain, circular, frequency, orbit, second_generation, epoch).T
