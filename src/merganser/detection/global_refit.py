"""Refitting mergers, spectra and glitches in turn until none of them changes the others."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from merganser.data.bursts import loudest_burst
from merganser.data.glitch_fit import fit_glitch
from merganser.data.segment import Segment
from merganser.detection.detections import REACH, Detections, LimitReached, Merger
from merganser.detection.higher_mode_test import with_any_higher_modes
from merganser.detection.vetoes import DETECTION_SNR, mitigate
from merganser.likelihood.noise_models import GlitchPopulation, slack_around
from merganser.maximize.multistart import Fit, refit
from merganser.progress import Progress

MAX_PASSES = 6
#: A merger has settled when a refit moves its signal by less than this SNR².
TOLERANCE = 1.0
#: Near a merger, bursts are removed well before they could fail the residual check.
GLITCH_P_VALUE = 3e-8


def refit_overlapping(detections: Detections, mergers: list[Merger]) -> None:
    """Refit some mergers, and those whose windows overlap theirs, under today's glitches.

    Until then, what their biased fits leave would pass for more events.
    """
    reach = detections.setup.duration
    _iterate(detections, mergers, detections.around, reach, again=False, tolerance=10 * TOLERANCE)


def refit_all(detections: Detections, learned: GlitchPopulation | None, progress: Progress) -> None:
    """Refit every merger, with its spectrum and its glitches found afresh.

    Glitches that the likelihood will learn as noise are left in the data.
    """

    def prepare(merger: Merger) -> Segment:
        places = [other is merger for other in detections.mergers]
        progress("refit", places.index(True) / len(places))
        return _afresh(detections, merger, learned)

    refit_each = partial(_iterate, prepare=prepare, reach=REACH, again=True, tolerance=TOLERANCE)
    unsettled = refit_each(detections, detections.mergers)
    if dismiss_echoes(detections):
        unsettled = refit_each(detections, detections.mergers)
    windows = (detections.window(merger.fit.arrival) for merger in unsettled)
    detections.limits += [LimitReached("passes", MAX_PASSES, *window) for window in windows]


def dismiss_echoes(detections: Detections) -> bool:
    """Drop the mergers that a louder one can do without, and say whether there were any.

    What a poor first fit leaves can pass for a second merger. The two then share one signal, and
    refitting them in turn does not part them.
    """
    count, reach = len(detections.mergers), detections.setup.duration
    for weak in sorted(detections.mergers, key=lambda merger: merger.fit.snr):
        near = [m for m in detections.mergers if abs(m.fit.arrival - weak.fit.arrival) < reach]
        host = max(near, key=lambda merger: merger.fit.snr, default=weak)
        if host is weak or not any(merger is weak for merger in near):
            continue
        shared = detections.around(host)
        alone = shared.plus(weak.signal)
        if ((alone.white - shared.white) ** 2).sum() < weak.fit.snr**2 / 2:
            continue
        fit = refit(alone, replace(host.fit, beat_its_images=False))
        if _misfit(alone, fit) - _misfit(shared, host.fit) < DETECTION_SNR**2 / 2:
            detections.restore(weak)
            detections.restore(host)
            detections.subtract(fit, alone)
    return len(detections.mergers) < count


def _misfit(segment: Segment, fit: Fit) -> float:
    return float((segment.residual(fit.signal(segment)) ** 2).sum())


def _iterate(
    detections: Detections,
    due: list[Merger],
    prepare: Callable[[Merger], Segment],
    reach: float,
    again: bool,
    tolerance: float,
) -> list[Merger]:
    """Refit in passes, and return the mergers that are still due after the last.

    A fit that moves makes its neighbours within `reach` due, and with `again` itself too.
    """

    def disturbs(moved: Fit, other: Fit) -> bool:
        return again if moved is other else abs(moved.arrival - other.arrival) < reach

    for _ in range(MAX_PASSES):
        moved = []
        for merger in sorted(due, key=lambda each: -each.fit.snr):
            segment = prepare(merger)
            fit = refit(segment, merger.fit)
            if again and not detections.setup.waveform:
                fit = with_any_higher_modes(segment, fit)
            detections.restore(merger)
            # A fit that fades as its neighbours improve was made of their errors.
            if fit.gain >= DETECTION_SNR**2 / 2:
                detections.subtract(fit, segment)
            change = segment.whiten(fit.signal(segment) - merger.fit.signal(segment))
            moved += [fit] * bool((change**2).sum() > tolerance)
        due = [m for m in detections.mergers if any(disturbs(fit, m.fit) for fit in moved)]
    return due


def _afresh(detections: Detections, merger: Merger, learned: GlitchPopulation | None) -> Segment:
    channels, window = detections.setup.channels, detections.window(merger.fit.arrival)
    spectrum = detections.spectrum(window, channels)
    detections.glitches = [g for g in detections.glitches if not window[0] <= g.start < window[1]]
    slack = slack_around(merger.fit.arrival, learned)
    while True:
        residual = detections.segment(window, spectrum, channels)
        burst = loudest_burst(residual.fourier(residual.white), residual, slack)
        if burst.p_value > GLITCH_P_VALUE:
            break
        if not (glitch := mitigate(residual, fit_glitch(residual, burst), detections.mergers)):
            break
        detections.glitches.append(glitch)
    return residual.plus(merger.signal)
