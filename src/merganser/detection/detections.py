"""What has been found in a recording so far, and the residual that it leaves."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.constants import day as DAY

from merganser.arrays import Host
from merganser.data.conditioning import Band
from merganser.data.drift import estimate_drift
from merganser.data.estimation import estimate_spectrum
from merganser.data.mitigation import Mitigation
from merganser.data.recording import Interval, Recording
from merganser.data.segment import Segment
from merganser.detection.matched_filter import CHUNK
from merganser.detection.misfit import HEADROOM, Misfit
from merganser.lisa.approximants import rough_strain
from merganser.lisa.instrument import TO_AET
from merganser.lisa.noise import Spectra, Spectrum, snr_density
from merganser.lisa.signal import smooth_step, tdi_signal
from merganser.lisa.waveform import Waveform
from merganser.maximize.multistart import Fit

#: A merger's inspiral is subtracted from this long before its window.
REACH = 10 * DAY


@dataclass(frozen=True)
class Setup:
    """How data are conditioned. Without a spectrum, one is estimated for each stretch.

    That follows the noise through time, if it `drifts`. A `waveform` is the family to try first.
    """

    band: Band
    before_merger: float = 79_200.0
    after_merger: float = 7200.0
    spectrum: Spectrum | Spectra | None = None
    channels: int = 2
    waveform: Waveform | None = None
    drifts: bool = True

    @property
    def duration(self) -> float:
        """Of a merger's window (s)."""
        return self.before_merger + self.after_merger


class Merger(NamedTuple):
    """A best fit, the spectrum it was made under, its signal, and what it leaves."""

    fit: Fit
    spectrum: Spectrum
    signal: Recording
    misfit: Misfit

    def share(self, glitch: Mitigation) -> float:
        """The share of the SNR² that falls within a glitch."""
        times, build_up = self.misfit.times, self.misfit.build_up
        return float(np.ptp(np.interp([glitch.start, glitch.end], times, build_up)))


class LimitReached(NamedTuple):
    """The search stopped between two times, after `most` "events" or refitting "passes"."""

    limit: Literal["events", "passes"]
    most: int
    start: float
    end: float


class Detections:
    """A recording less its mergers, with its glitches. `extent` is that of the whole file."""

    def __init__(self, recording: Recording, setup: Setup, extent: Interval | None = None) -> None:
        self.extent = extent or (recording.span.start, recording.span.end)
        self.residual = recording.copy()
        self.setup = setup
        self.mergers: list[Merger] = []
        self.glitches: list[Mitigation] = []
        self.limits: list[LimitReached] = []
        self.notes: list[str] = []
        self._control_powers: dict[Hashable, Host] = {}

    def window(self, arrival: float) -> Interval:
        """The times to analyse. A merger after the recording's end gets its last stretch."""
        anchor = min(arrival, self.residual.span.end)
        return anchor - self.setup.before_merger, anchor + self.setup.after_merger

    @property
    def completed(self) -> list[Merger]:
        """The mergers that happen within the recording."""
        return [m for m in self.mergers if m.fit.arrival < self.residual.span.end]

    def segment(self, interval: Interval, spectrum: Spectrum, channels: int = 2) -> Segment:
        """The residual as it is now."""
        part = self.residual.between(*interval).copy()
        return Segment(part, self.setup.band, spectrum, tuple(self.glitches), channels)

    def around(self, merger: Merger) -> Segment:
        """The merger's window, with its own signal back in and its neighbours' still out."""
        window = self.window(merger.fit.arrival)
        return self.segment(window, merger.spectrum, self.setup.channels).plus(merger.signal)

    def around_all(self, mergers: Sequence[Merger]) -> Segment:
        """The residual over all their windows, under the loudest one's spectrum."""
        times = [time for merger in mergers for time in self.window(merger.fit.arrival)]
        loudest = max(mergers, key=lambda merger: merger.fit.snr)
        return self.segment((min(times), max(times)), loudest.spectrum, self.setup.channels)

    def off_source(self, merger: Merger) -> Recording:
        """The residual near a merger, with its window and every glitch as gaps."""
        start, end = self.window(merger.fit.arrival)
        part = self.residual.between(start - REACH, end + REACH).copy()
        for interval in [(start, end), *((glitch.start, glitch.end) for glitch in self.glitches)]:
            part.between(*interval).channels[:] = np.nan
        return part

    def spectrum(self, interval: Interval, channels: int = 2, subtracted: bool = False) -> Spectrum:
        """The noise around an interval: over a chunk's length, if the recording has that much."""
        if self.setup.spectrum:
            return self.setup.spectrum.at(interval[1] - self.setup.after_merger)
        span, length = self.residual.span, max(CHUNK, interval[1] - interval[0])
        start = max(min((sum(interval) - length) / 2, span.end - length), span.start)
        analytic = Spectrum(self.residual.instrument)
        segment = self.segment((start, start + length), analytic, channels)
        # What a fit leaves of its merger is no noise.
        misfits = (
            m.misfit.as_gate(segment.span.duration / 3) for m in self.mergers if m.misfit.burst
        )
        segment = replace(segment, glitches=(*segment.glitches, *misfits))
        steady = estimate_spectrum(segment, self._control_powers)
        anchor = interval[1] - self.setup.after_merger
        if self.setup.drifts and (
            drift := estimate_drift(replace(segment, spectrum=steady), anchor, subtracted)
        ):
            drifting = replace(segment, spectrum=replace(analytic, drift=drift))
            return estimate_spectrum(drifting, self._control_powers)
        return steady

    def inspirals(self, interval: Interval, spectrum: Spectrum) -> list[Band]:
        """The bands where later mergers, before their own windows, are not well subtracted.

        A fit drifts out of phase that early, and what it leaves would pass for other events.
        """
        frequency, bands = np.geomspace(*self.setup.band, 256), []
        for fit, _, _, misfit in self.mergers:
            if (start := self.window(fit.arrival)[0]) <= interval[0]:
                continue
            amplitude, phase, delay = map(np.asarray, rough_strain(fit.source.binary, frequency))
            time, power = fit.arrival + delay, snr_density(amplitude, frequency, spectrum)
            error = fit.log_mass_error * max(1, HEADROOM * misfit.snr)
            drift = np.minimum((5 / 3 * error * phase) ** 2, 2)
            early = (time[1:] > interval[0]) & (time[:-1] < min(interval[1], start))
            if fit.snr**2 * (power * drift)[1:] @ early > 50 * power @ (time > start):
                bands.append((0.9 * frequency[:-1][early][0], 1.1 * frequency[1:][early][-1]))
        return bands

    def subtract(self, fit: Fit, segment: Segment) -> Merger:
        """Take a fit, made on `segment`, out of the residual."""
        start, end = self.window(fit.arrival)
        reach = self.residual.between(start - REACH, end + DAY)
        xyz = tdi_signal(fit.source, reach.instrument, reach.span, fit.waveform)
        xyz *= smooth_step(reach.span.times, start - REACH, start - REACH / 2)
        signal = replace(reach, channels=TO_AET[: len(reach.channels)] @ xyz)
        merger = Merger(fit, segment.spectrum, signal, Misfit.of(fit, segment))
        self.residual.add(signal, -1)
        self.mergers = sorted([*self.mergers, merger], key=lambda each: each.fit.arrival)
        return merger

    def restore(self, merger: Merger) -> None:
        """Undo `subtract`."""
        self.residual.add(merger.signal)
        self.mergers = [other for other in self.mergers if other is not merger]
