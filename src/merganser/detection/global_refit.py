"""Refitting mergers, spectra and glitches in turn until none of them changes the others."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from merganser.data.bursts import Burst, loudest_burst
from merganser.data.glitch_fit import fit_glitch
from merganser.data.segment import Segment
from merganser.detection.detections import REACH, Detections, LimitReached, Merger
from merganser.detection.misfit import P_VALUE, Misfit, together
from merganser.detection.richer_models import in_a_family_that_fits, with_any_higher_modes
from merganser.detection.vetoes import DETECTION_SNR, mitigate
from merganser.likelihood.noise_models import GlitchPopulation, slack_around
from merganser.maximize.multistart import Fit, refit
from merganser.progress import Progress

MAX_PASSES = 6
#: A merger has settled when a refit moves its signal by less than this SNR², and this share of its
#: misfit.
TOLERANCE, MISFIT_TOLERANCE = 1.0, 0.1
#: A burst at a merger is a glitch if its removal leaves less than this share of its power.
MOST_LEFT = 0.1
#: Waveform error takes the place of a glitch if it leaves less than this share, with its own price.
MOST_UNEXPLAINED = 0.3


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
    for merger in list(detections.mergers):
        dismiss_own_bursts(detections, merger)
    windows = (detections.window(merger.fit.arrival) for merger in unsettled)
    detections.limits += [LimitReached("passes", MAX_PASSES, *window) for window in windows]


def explain_misfit(
    detections: Detections, merger: Merger, learned: GlitchPopulation | None
) -> Merger:
    """Try other families on the burst at a merger, and then a glitch. Gives the new merger."""
    burst, expected = merger.misfit.burst, slack_around(merger.fit.arrival, learned)
    if not burst or burst.power < expected(np.array(burst.time)) ** 2:
        return merger
    segment = detections.around(merger)
    fit = in_a_family_that_fits(segment, merger.fit)
    if burst := Misfit.of(fit, segment).burst:
        found = _without_glitch(segment, fit, burst, merger)
        # A glitch can lead to the wrong family, so it is also tried under the first.
        if not found and fit is not merger.fit and (burst := Misfit.of(merger.fit, segment).burst):
            found = _without_glitch(segment, merger.fit, burst, merger)
        if found:
            segment, fit = found
            detections.glitches.append(segment.glitches[-1])
    if fit is merger.fit:
        return merger
    detections.restore(merger)
    return detections.subtract(fit, segment)


def _without_glitch(
    segment: Segment, fit: Fit, burst: Burst, merger: Merger
) -> tuple[Segment, Fit] | None:
    """The segment less the burst at a fit's merger, and its new fit, if little is left of it."""
    residual = replace(segment, channels=2).minus(fit.signal(segment)[:2])
    if not (glitch := mitigate(residual, fit_glitch(residual, burst), [merger._replace(fit=fit)])):
        return None
    cleaned = replace(segment, glitches=(*segment.glitches, glitch))
    fit = refit(cleaned, fit)
    return (cleaned, fit) if Misfit.of(fit, cleaned).power < MOST_LEFT * burst.power else None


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


def dismiss_own_bursts(detections: Detections, merger: Merger) -> None:
    """Undo the gates and models that the merger's waveform error explains as well as they do.

    They would hide the very part of the data that shows a misfit.
    """
    fit, (start, end) = merger.fit, detections.window(merger.fit.arrival)
    if not (near := [g for g in detections.glitches if g.start < end and g.end > start]):
        return
    whole = replace(detections.around(merger), glitches=())
    share = merger._replace(misfit=Misfit.around(fit.signal(whole), fit.source.binary, whole)).share
    own = [g for g in near if g.snr**2 < share(g) * fit.snr**2]
    for glitch in sorted(own, key=lambda each: each.snr):
        segment = detections.around(merger)
        bare = replace(segment, glitches=[g for g in segment.glitches if g is not glitch])
        fit = refit(bare, merger.fit)
        before, after = (
            _misfit(each, x)
            - 2 * x.error_gain
            - each.freedom()
            + 2 * len(each.conditioning[0].nuisance)
            for each, x in [(segment, merger.fit), (bare, fit)]
        )
        if after - before < MOST_UNEXPLAINED * glitch.snr**2:
            detections.glitches.remove(glitch)
            detections.restore(merger)
            merger = detections.subtract(fit, bare)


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
            if again:
                fit = with_any_higher_modes(segment, fit)
            detections.restore(merger)
            # A fit that fades as its neighbours improve was made of their errors.
            if fit.gain >= DETECTION_SNR**2 / 2:
                detections.subtract(fit, segment)
            change = segment.whiten(fit.signal(segment) - merger.fit.signal(segment))
            moved += [fit] * bool(
                (change**2).sum() > tolerance + MISFIT_TOLERANCE * merger.misfit.power
            )
        due = [m for m in detections.mergers if any(disturbs(fit, m.fit) for fit in moved)]
    return due


def _afresh(detections: Detections, merger: Merger, learned: GlitchPopulation | None) -> Segment:
    channels, window = detections.setup.channels, detections.window(merger.fit.arrival)
    spectrum = detections.spectrum(window, channels, subtracted=True)
    detections.glitches = [g for g in detections.glitches if not window[0] <= g.start < window[1]]
    slack = together([slack_around(merger.fit.arrival, learned), merger.misfit.slack])
    while True:
        residual = detections.segment(window, spectrum, channels)
        burst = loudest_burst(residual.fourier(residual.white), residual, slack)
        if burst.p_value > P_VALUE:
            break
        if not (glitch := mitigate(residual, fit_glitch(residual, burst), detections.mergers)):
            break
        detections.glitches.append(glitch)
    return residual.plus(merger.signal)
