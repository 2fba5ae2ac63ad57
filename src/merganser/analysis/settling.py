"""Refitting mergers, spectra and glitches in turn until none of them changes the others."""

from collections.abc import Callable
from dataclasses import replace

from merganser.analysis.cleaning import DETECTION_SNR, mitigate
from merganser.analysis.climb import Fit, refit
from merganser.analysis.higher_modes import with_any_higher_modes
from merganser.analysis.learned_noise import GlitchPopulation, slack_around
from merganser.analysis.scene import REACH, LimitReached, Merger, Scene
from merganser.data.bursts import loudest_burst
from merganser.data.glitch_fit import fit_remedies
from merganser.data.segment import Segment
from merganser.progress import Progress

MAX_PASSES = 6
#: A merger has settled when a refit moves its signal by less than this SNR².
TOLERANCE = 1.0
#: Near a merger, bursts are removed well before they could fail the residual check.
GLITCH_P_VALUE = 3e-8


def relax(scene: Scene, mergers: list[Merger]) -> None:
    """Refit some mergers, and those whose windows overlap theirs, under today's glitches.

    Until then, what their biased fits leave would pass for more events.
    """
    reach = scene.setup.duration
    _iterate(scene, mergers, scene.around, reach, again=False, tolerance=10 * TOLERANCE)


def settle(scene: Scene, learned: GlitchPopulation | None, progress: Progress) -> None:
    """Refit every merger, with its spectrum and its glitches found afresh.

    Glitches that the likelihood will learn as noise are left in the data.
    """

    def prepare(merger: Merger) -> Segment:
        progress("refit", [m is merger for m in scene.mergers].index(True) / len(scene.mergers))
        return _afresh(scene, merger, learned)

    unsettled = _iterate(scene, scene.mergers, prepare, REACH, again=True, tolerance=TOLERANCE)
    if dismiss_echoes(scene):
        unsettled = _iterate(scene, scene.mergers, prepare, REACH, again=True, tolerance=TOLERANCE)
    windows = (scene.window(merger.fit.arrival) for merger in unsettled)
    scene.limits += [LimitReached("passes", MAX_PASSES, *window) for window in windows]


def dismiss_echoes(scene: Scene) -> bool:
    """Drop the mergers that a louder one can do without, and say whether there were any.

    What a poor first fit leaves can pass for a second merger. The two then share one signal, and
    refitting them in turn does not part them.
    """
    count, reach = len(scene.mergers), scene.setup.duration
    for weak in sorted(scene.mergers, key=lambda merger: merger.fit.snr):
        near = [m for m in scene.mergers if abs(m.fit.arrival - weak.fit.arrival) < reach]
        host = max(near, key=lambda merger: merger.fit.snr, default=weak)
        if host is weak or not any(merger is weak for merger in near):
            continue
        shared = scene.around(host)
        alone = shared.plus(weak.signal)
        if ((alone.white - shared.white) ** 2).sum() < weak.fit.snr**2 / 2:
            continue
        fit = refit(alone, replace(host.fit, beat_its_images=False))
        if _misfit(alone, fit) - _misfit(shared, host.fit) < DETECTION_SNR**2 / 2:
            scene.restore(weak)
            scene.restore(host)
            scene.subtract(fit, alone)
    return len(scene.mergers) < count


def _misfit(segment: Segment, fit: Fit) -> float:
    return float((segment.residual(fit.signal(segment)) ** 2).sum())


def _iterate(
    scene: Scene,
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
            if again and not scene.setup.waveform:
                fit = with_any_higher_modes(segment, fit)
            scene.restore(merger)
            # A fit that fades as its neighbours improve was made of their errors.
            if fit.gain >= DETECTION_SNR**2 / 2:
                scene.subtract(fit, segment)
            change = segment.whiten(fit.signal(segment) - merger.fit.signal(segment))
            moved += [fit] * bool((change**2).sum() > tolerance)
        due = [m for m in scene.mergers if any(disturbs(fit, m.fit) for fit in moved)]
    return due


def _afresh(scene: Scene, merger: Merger, learned: GlitchPopulation | None) -> Segment:
    channels, window = scene.setup.channels, scene.window(merger.fit.arrival)
    spectrum = scene.spectrum(window, channels)
    scene.glitches = [g for g in scene.glitches if not window[0] <= g.start < window[1]]
    slack = slack_around(merger.fit.arrival, learned)
    while True:
        residual = scene.segment(window, spectrum, channels)
        burst = loudest_burst(residual.fourier(residual.white), residual, slack)
        if burst.p_value > GLITCH_P_VALUE:
            break
        if not (glitch := mitigate(residual, fit_remedies(residual, burst), scene.mergers)):
            break
        scene.glitches.append(glitch)
    return residual.plus(merger.signal)
