"""Refitting mergers, spectra and glitches in turn until none of them changes the others."""

from merganser.analysis.cleaning import mitigate
from merganser.analysis.climb import refit
from merganser.analysis.learned_noise import GlitchPopulation, slack_around
from merganser.analysis.scene import REACH, Merger, Scene
from merganser.data.bursts import loudest_burst
from merganser.data.glitch_fit import fit_remedies
from merganser.progress import Progress

MAX_PASSES = 6
#: A merger has settled when a refit moves its signal by less than this SNR².
TOLERANCE = 1.0
#: Near a merger, bursts are removed well before they could fail the residual check.
GLITCH_P_VALUE = 3e-8


def settle(scene: Scene, learned: GlitchPopulation | None, progress: Progress) -> None:
    """Glitches that the likelihood will learn as noise are left in the data."""
    moved = [merger.fit.arrival for merger in scene.mergers]
    for _ in range(MAX_PASSES):
        due = [m for m in scene.mergers if any(abs(m.fit.arrival - t) < REACH for t in moved)]
        moved = []
        for done, merger in enumerate(sorted(due, key=lambda each: -each.fit.snr)):
            progress("refit", done / len(due))
            if _refit(scene, merger, learned) > TOLERANCE:
                moved.append(merger.fit.arrival)


def _refit(scene: Scene, merger: Merger, learned: GlitchPopulation | None) -> float:
    """Estimate the spectrum, find the glitches afresh, and fit. Returns how far the fit moved."""
    channels, window = scene.setup.channels, scene.setup.window(merger.fit.arrival)
    spectrum = scene.spectrum(window, channels)
    scene.glitches = [g for g in scene.glitches if not window[0] <= g.start < window[1]]
    slack = slack_around(merger.fit.arrival, learned)
    while True:
        residual = scene.segment(window, spectrum, channels)
        burst = loudest_burst(residual.fourier(residual.white), residual, slack)
        if burst.p_value > GLITCH_P_VALUE or not (
            glitch := mitigate(residual, fit_remedies(residual, burst), scene.mergers)
        ):
            break
        scene.glitches.append(glitch)

    segment = residual.plus(merger.signal)
    fit = refit(segment, merger.fit)
    scene.subtract(fit, segment, replacing=merger)
    change = segment.signal(fit.source) - segment.signal(merger.fit.source)
    return float((segment.whiten(change) ** 2).sum())
