"""A stretch of data, conditioned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Complex, Float
from scipy import fft

from merganser.arrays import Host
from merganser.data.conditioning import PADDING, Band, Conditioning
from merganser.data.mitigation import Gate, GlitchModel, Mitigation
from merganser.data.recording import Recording
from merganser.lisa.instrument import TO_AET, Instrument
from merganser.lisa.noise import Spectrum
from merganser.lisa.signal import Span, tdi_signal
from merganser.lisa.source import Source
from merganser.lisa.waveform import Waveform

#: Lower down, T hears almost nothing, and its noise falls through more decades than float64 holds.
T_LOWEST = 1e-3  # Hz


@dataclass(frozen=True)
class Segment:
    """The first `channels` of A, E and T in a recording, under a spectrum and without glitches.

    The data may also hold any `uncertain` shapes, with standard normal amplitudes in each channel.
    """

    recording: Recording
    band: Band
    spectrum: Spectrum
    glitches: Sequence[Mitigation] = ()
    channels: int = 2
    notches: Sequence[Band] = ()
    uncertain: Float[Host, "channels shapes size"] | None = None

    @property
    def span(self) -> Span:
        return self.recording.span

    @property
    def instrument(self) -> Instrument:
        return self.recording.instrument

    @cached_property
    def mixing(self) -> Float[Host, "channels 3"]:
        """The channels in terms of X, Y, Z."""
        return self.instrument.mixing((self.span.start + self.span.end) / 2)[: self.channels]

    @cached_property
    def data(self) -> Float[Host, "channels size"]:
        recorded = self.recording.channels
        return self.mixing @ TO_AET[: len(recorded)].T @ recorded

    @cached_property
    def missing(self) -> Bool[Host, " size"]:
        """Gaps and gates."""
        missing = self.recording.missing
        for gate in (glitch for glitch in self.glitches if isinstance(glitch, Gate)):
            missing[self.span.rows(gate.start, gate.end)] = True
        return missing

    @property
    def glitch_models(self) -> list[GlitchModel]:
        """Those that reach into the span."""
        models = (glitch for glitch in self.glitches if isinstance(glitch, GlitchModel))
        return [x for x in models if x.start < self.span.end and x.end > self.span.start]

    @cached_property
    def conditioning(self) -> list[Conditioning]:
        """One operator for each channel."""
        span = self.span
        shapes = [model.shapes(self.instrument, span) for model in self.glitch_models]
        nuisance = np.concatenate([np.zeros((0, span.size)), *shapes])
        drift = self.spectrum.drift(span.times) if self.spectrum.drift else None

        def build(channel: int) -> Conditioning:
            gain = lambda frequency: self.gain_at(frequency)[channel]  # noqa: E731
            plain = Conditioning.build(self.missing, span.cadence, gain, nuisance, drift)
            return (
                plain if self.uncertain is None else plain.with_uncertain(self.uncertain[channel])
            )

        return [build(channel) for channel in range(self.channels)]

    @cached_property
    def white(self) -> Float[Host, "channels length"]:
        return self.whiten(self.data)

    @property
    def fourier_length(self) -> int:
        """The samples on the true time axis, padding included."""
        return 2 * fft.next_fast_len(int(self.span.size + PADDING / self.span.cadence) // 2)

    @cached_property
    def frequency(self) -> Float[Host, " bins"]:
        """The grid of `fourier`."""
        return fft.rfftfreq(self.fourier_length, self.span.cadence)

    @cached_property
    def gain(self) -> Float[Host, "channels bins"]:
        return self.gain_at(self.frequency)

    def plus(self, signal: Recording) -> Segment:
        """Other data under the same conditioning."""
        segment = replace(self, recording=self.recording.copy())
        segment.recording.add(signal)
        vars(segment)["conditioning"] = self.conditioning
        return segment

    def minus(self, signal: Float[Host, "channels size"]) -> Segment:
        """Less a signal in these channels."""
        xyz = np.linalg.lstsq(self.mixing, signal)[0]
        recorded = TO_AET[: len(self.recording.channels)] @ xyz
        return self.plus(replace(self.recording, channels=-recorded))

    def allowing(self, shapes: Float[Host, "#channels shapes size"]) -> Segment:
        """With more `uncertain` shapes."""
        shapes = np.broadcast_to(shapes, (self.channels, *shapes.shape[1:]))
        known = [] if self.uncertain is None else [self.uncertain]
        return replace(self, uncertain=np.concatenate([*known, shapes], axis=1))

    def gain_at(self, frequency: Float[Host, " n"]) -> Float[Host, "channels n"]:
        """The filter that whitens the noise. It is zero out of band, at nulls and in notches."""
        low, high = self.band
        used = (frequency >= low) & (frequency <= high) & ~self.instrument.near_null(frequency)
        for low, high in self.notches:
            used &= (frequency < low) | (frequency > high)
        gain = np.zeros((self.channels, len(frequency)))
        gain[:, used] = np.sqrt(
            2 * self.span.cadence / self.spectrum(frequency[used])[: self.channels]
        )
        gain[2:, frequency < min(T_LOWEST, self.band[1] / 2)] = 0
        return gain

    def whiten(self, series: Float[Host, "channels size"]) -> Float[Host, "channels length"]:
        return np.vstack(
            [c.whiten(x[None]) for c, x in zip(self.conditioning, series, strict=True)]
        )

    def residual(self, signal: Float[Host, "channels size"]) -> Float[Host, "channels length"]:
        """The whitened data less a signal."""
        return self.white - self.whiten(signal)

    def freedom(self, band: slice = slice(None)) -> float:
        """The expected power of noise in some bins of `fourier`."""
        observed = np.sum(~self.missing) / self.fourier_length
        return float(2 * np.count_nonzero(self.gain[:, band]) * observed)

    def dual(self, white: Float[Host, "channels length"]) -> Float[Host, "channels size"]:
        """C⁻¹d from the whitened d."""
        return np.vstack([c.dual(x[None]) for c, x in zip(self.conditioning, white, strict=True)])

    def fourier(self, white: Float[Host, "channels length"]) -> Complex[Host, "channels bins"]:
        """The whitened spectrum on the true time axis, with the span's start as epoch.

        In noise, each real and imaginary part has unit variance, less what gaps take away.
        """
        length = self.fourier_length
        spectrum = fft.rfft(self.dual(white), length) * np.sqrt(2 / length)
        return spectrum / np.where(self.gain > 0, self.gain, np.inf)

    def signal(self, source: Source, waveform: Waveform) -> Float[Host, "channels size"]:
        """From the dense waveform: no nodes, coordinates or networks."""
        return self.mixing @ tdi_signal(source, self.instrument, self.span, waveform)

    def log_likelihood(self, source: Source, waveform: Waveform) -> float:
        """The plain dense (d|h) − (h|h)/2."""
        return self.log_likelihood_of(self.signal(source, waveform))

    def log_likelihood_of(self, signal: Float[Host, "channels size"]) -> float:
        template = self.whiten(signal)
        return float(((self.white - template / 2) * template).sum())
