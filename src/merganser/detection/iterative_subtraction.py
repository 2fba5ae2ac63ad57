"""Finding every merger and glitch: take the loudest event out, look again, and repeat."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from merganser.arrays import Host
from merganser.data.bursts import Burst, Slack, loudest_burst
from merganser.data.glitch_fit import GlitchFits, fit_glitch
from merganser.data.recording import Interval
from merganser.data.segment import Segment
from merganser.detection.detections import Detections, LimitReached, Merger
from merganser.detection.global_refit import explain_misfit, refit_overlapping
from merganser.detection.matched_filter import (
    CHUNK,
    LONGEST_TEMPLATE,
    RINGDOWN,
    MatchedFilter,
)
from merganser.detection.misfit import together
from merganser.detection.missing_harmonics import with_missing_harmonics
from merganser.detection.neighbours import as_neighbour, core_of, could_be_neighbour
from merganser.detection.premerger import find_inspiral
from merganser.detection.richer_models import with_any_higher_modes
from merganser.detection.vetoes import NEAR, is_in_every_arm, is_leftover, is_merger, mitigate
from merganser.likelihood.noise_models import GlitchPopulation
from merganser.lisa.noise import Spectrum
from merganser.maximize.cycle_slips import across_gaps
from merganser.maximize.initial_guess import Trigger
from merganser.maximize.multistart import Fit, first_fit, refit
from merganser.parallel import thread_pool
from merganser.parameters.prior import Prior
from merganser.progress import Progress

#: A template must reach this SNR before a merger is fitted.
TRIGGER_SNR = 8.0
#: The same for the cruder templates of an inspiral.
INSPIRAL_SNR = 6.5
#: A burst is a glitch below this p-value for one tile. A year has 3 × 10⁷ tiles.
GLITCH_P_VALUE = 3e-9
LEAST_DATA = 1800.0  # s
#: No trigger is tried twice within this (s).
SAME_TIME = 20.0
#: After so many events, the rest of a chunk is left for the checks to find.
MOST_EVENTS = 60


class _Scan(NamedTuple):
    """The loudest trigger and burst at some times, where they are significant."""

    times: Interval
    spectrum: Spectrum | None = None
    trigger: Trigger | None = None
    burst: Burst | None = None
    best_snr: float = 0.0

    @property
    def loudness(self) -> float:
        return max(
            self.trigger.snr**2 if self.trigger else 0, self.burst.power if self.burst else 0
        )

    @property
    def stretch(self) -> Interval:
        return self.times[0] - LONGEST_TEMPLATE, self.times[1] + RINGDOWN


class IterativeSubtraction:
    """Fills `Detections` with the mergers and glitches between two times."""

    def __init__(
        self,
        detections: Detections,
        prior: Prior,
        bank: MatchedFilter | None = None,
        expected: GlitchPopulation | None = None,
    ) -> None:
        """`bank` is that of an earlier search with the same prior, instrument, band and cadence.

        Glitches that are `expected` at a merger are no misfit.
        """
        residual = detections.residual
        self.detections, self.prior, self.expected = detections, prior, expected
        self.filter = bank or MatchedFilter(
            prior, residual.instrument, detections.setup.band, residual.span.cadence
        )
        self.no_merger: list[Interval] = []
        self.no_glitch: list[Interval] = []
        self.tried: list[tuple[float, float]] = []
        self.best_snr = 0.0

    def run(self, start: float, end: float, progress: Progress) -> None:
        count = int(np.ceil((end - start) / (CHUNK - LONGEST_TEMPLATE - RINGDOWN - 100)))
        scans = []
        with thread_pool() as pool:
            for scan in pool.map(self._scan, pairwise(np.linspace(start, end, count + 1).tolist())):
                scans.append(scan)
                progress("search", len(scans) / count / 2)
        stale: set[int] = set()
        events = np.zeros(count, int)
        while True:
            i, merger = int(np.argmax([scan.loudness for scan in scans])), self._worst_misfit()
            progress("search", 1 - np.mean([scan.loudness > 0 for scan in scans]) / 2)
            if i in stale:
                scans[i] = self._scan(scans[i].times)
                stale.remove(i)
            elif merger and merger.misfit.power > scans[i].loudness:
                # It has hidden what is weaker, so once it is explained the scans are made again.
                for j in _overlapping(scans, self._explain(merger)):
                    scans[j] = self._scan(scans[j].times)
            elif not scans[i].loudness:
                break
            elif events[i] == MOST_EVENTS:
                self.detections.limits.append(LimitReached("events", MOST_EVENTS, *scans[i].times))
                scans[i] = _Scan(scans[i].times)
            else:
                stale |= {i, *_overlapping(scans, self._resolve(scans[i]))}
                events[i] += 1
        self.best_snr = max(scan.best_snr for scan in scans)

    def _worst_misfit(self) -> Merger | None:
        """One that has been tried is due again only once other events have taken half of it."""

        def is_due(merger: Merger) -> bool:
            left = [power for time, power in self.tried if abs(time - merger.fit.arrival) < NEAR]
            return 0 < merger.misfit.power < min(left, default=np.inf) / 2

        due = filter(is_due, self.detections.mergers)
        return max(due, key=lambda merger: merger.misfit.power, default=None)

    def _explain(self, merger: Merger) -> Interval:
        """Deal with a misfit, and return the times that changed."""
        if not self.expected and (changed := self._seek_neighbour(merger)):
            return changed
        after = explain_misfit(self.detections, merger, self.expected)
        self.tried.append((after.fit.arrival, after.misfit.power))
        return (np.inf, np.inf) if after is merger else self.detections.window(after.fit.arrival)

    def _seek_neighbour(self, host: Merger) -> Interval | None:
        """Try a second merger on a misfit, whose slack would hide it from the scans."""
        time, reach = host.fit.arrival, core_of(host.fit)
        stretch = self._segment(
            (time - reach - LONGEST_TEMPLATE, time + reach + RINGDOWN), host.spectrum
        )
        trigger = self.filter.loudest(stretch, (time - reach, time + reach), np.zeros_like)
        if trigger.snr < TRIGGER_SNR:
            return None
        window = self._segment(self.detections.window(time), host.spectrum)
        fit = first_fit(with_missing_harmonics(window, host.fit), trigger, self.prior)
        if not could_be_neighbour(host.fit, fit):
            return None
        return self._add_neighbour(host, fit)

    def _add_neighbour(self, host: Merger, fit: Fit) -> Interval | None:
        detections = self.detections
        segment = detections.around(host)
        if not (both := as_neighbour(segment, host.fit, fit)):
            return None
        # Only now does the host's fit take none of a glitch.
        rest = replace(segment, channels=2).minus(both[0].signal(segment)[:2])
        if not is_merger(both[1], rest, fit_glitch(rest, _burst_under(both[1], rest, rest))):
            return None
        detections.restore(host)
        for own, other in both, both[::-1]:
            detections.subtract(own, segment.minus(other.signal(segment)))
        self.tried = [each for each in self.tried if abs(each[0] - host.fit.arrival) > NEAR]
        return -np.inf, segment.span.end + segment.span.duration

    def seek_inspiral(self, time_left: float) -> None:
        """Look for one merger about `time_left` seconds after the data end."""
        detections, end = self.detections, self.detections.residual.span.end
        interval = detections.window(end + time_left)
        if not _has_data(detections.segment(interval, Spectrum(detections.residual.instrument))):
            return
        window = detections.segment(interval, detections.spectrum(interval))
        trigger = find_inspiral(window, time_left, self.prior)
        if trigger.snr < INSPIRAL_SNR:
            return
        fit = self._fit(window, trigger)
        if is_merger(fit, window, fit_glitch(window, _burst_under(fit, window, window))):
            self._add_merger(fit, window)

    def _fit(self, window: Segment, trigger: Trigger) -> Fit:
        fit, waveform = first_fit(window, trigger, self.prior), self.detections.setup.waveform
        if is_in_every_arm(fit, window):
            # What a slipped cycle leaves would pass for higher modes, which then hold it there.
            fit = across_gaps(window, fit)
        if waveform not in (None, fit.waveform):
            fit = refit(window, fit, waveform)
        if is_in_every_arm(fit, window):
            # Without its higher modes, a loud merger can lose to a glitch.
            return with_any_higher_modes(window, fit, new=True)
        return fit

    def _segment(self, interval: Interval, spectrum: Spectrum) -> Segment:
        notches = self.detections.inspirals(interval, spectrum)
        return replace(self.detections.segment(interval, spectrum), notches=notches)

    def _scan(self, times: Interval) -> _Scan:
        detections, scan = self.detections, _Scan(times)
        if not _has_data(
            detections.segment(scan.stretch, Spectrum(detections.residual.instrument))
        ):
            return scan
        segment = self._segment(scan.stretch, detections.spectrum(scan.stretch))
        misfits = [merger.misfit for merger in detections.mergers if merger.misfit.burst]
        slack = together([_hiding(self.no_merger), *(misfit.trigger_slack for misfit in misfits)])
        trigger = self.filter.loudest(segment, times, slack)
        hidden = _hiding([*self.no_glitch, (-np.inf, times[0]), (times[1], np.inf)])
        slack = together([hidden, *(misfit.slack for misfit in misfits)])
        burst = loudest_burst(segment.fourier(segment.white), segment, slack)
        return _Scan(
            times,
            segment.spectrum,
            trigger if trigger.snr >= TRIGGER_SNR else None,
            burst if burst.p_value < GLITCH_P_VALUE else None,
            trigger.snr,
        )

    def _resolve(self, scan: _Scan) -> Interval:
        """Deal with a scan's loudest event, and return the times that changed."""
        assert scan.spectrum
        stretch, trigger = self._segment(scan.stretch, scan.spectrum), scan.trigger
        glitch_fits = fit_glitch(stretch, scan.burst) if scan.burst else None
        # No fit is needed to rule out a merger: the bank recovers over 0.55 of any one's SNR².
        template = trigger.snr**2 if trigger else 0
        if glitch_fits and (
            template <= 0.55 * max(glitch_fits.coherent, 0) or is_leftover(stretch, glitch_fits)
        ):
            return self._remove_glitch(stretch, glitch_fits)

        assert trigger
        time = float(trigger.arrival_time[0])
        around = time - 1500, time + 1500
        window = self._segment(self.detections.window(time), scan.spectrum)
        if _has_data(window):
            fit = self._fit(window, trigger)
            burst = _burst_under(fit, window, stretch)
            if not glitch_fits or burst[:2] != glitch_fits.burst[:2]:
                glitch_fits = fit_glitch(stretch, burst)
            if is_merger(fit, window, glitch_fits):
                self.no_merger.append((time - SAME_TIME, time + SAME_TIME))
                hosts = [
                    m
                    for m in self.detections.mergers
                    if min(abs(m.fit.arrival - fit.arrival), abs(m.fit.arrival - time))
                    < core_of(m.fit)
                ]
                if not hosts:
                    return self._add_merger(fit, window)
                if changed := self._add_neighbour(max(hosts, key=lambda m: m.fit.snr), fit):
                    return changed
            given_up = any(start <= burst.time < end for start, end in self.no_glitch)
            if burst.p_value < GLITCH_P_VALUE and not given_up:
                return self._remove_glitch(stretch, glitch_fits)
        self.no_merger.append(around)
        return around

    def _add_merger(self, fit: Fit, window: Segment) -> Interval:
        detections = self.detections
        overlapped = [
            m for m in detections.mergers if abs(m.fit.arrival - fit.arrival) < window.span.duration
        ]
        detections.subtract(fit := across_gaps(window, fit), window)
        refit_overlapping(detections, overlapped)
        return -np.inf, window.span.end + window.span.duration

    def _remove_glitch(self, stretch: Segment, glitch_fits: GlitchFits) -> Interval:
        detections, burst = self.detections, glitch_fits.burst
        if glitch := mitigate(stretch, glitch_fits, detections.mergers):
            detections.glitches.append(glitch)
            refit_overlapping(
                detections, [m for m in detections.mergers if glitch.snr**2 * m.share(glitch) > 1]
            )
            return glitch.start, glitch.end
        # Either it is a merger's own, or it cannot be removed. The checks will say so.
        windows = [detections.window(merger.fit.arrival) for merger in detections.mergers]
        around = [window for window in windows if window[0] <= burst.time <= window[1]]
        hidden = (around or [(burst.time - 3600, burst.time + 3600)])[0]
        self.no_glitch.append(hidden)
        self.no_merger.append((burst.time - 3600, burst.time + 3600))
        return hidden


def _overlapping(scans: list[_Scan], times: Interval) -> list[int]:
    return [i for i, s in enumerate(scans) if s.stretch[0] < times[1] and s.stretch[1] > times[0]]


def _has_data(segment: Segment) -> bool:
    return bool(np.sum(~segment.missing) * segment.span.cadence >= LEAST_DATA)


def _burst_under(fit: Fit, window: Segment, stretch: Segment) -> Burst:
    """The loudest burst in the data where the fitted signal has its own loudest."""
    own = loudest_burst(window.fourier(window.whiten(fit.signal(window))), window)
    reach = 4 * own.resolution + 600
    elsewhere = _hiding([(-np.inf, own.time - reach), (own.time + reach, np.inf)])
    return loudest_burst(stretch.fourier(stretch.white), stretch, elsewhere)


def _hiding(intervals: list[Interval]) -> Slack:
    starts, ends = np.reshape(intervals, (-1, 2)).T

    def slack(time: Host) -> Host:
        column = time[:, None]
        return np.where(((column >= starts) & (column < ends)).any(axis=-1), np.inf, 0.0)

    return slack
