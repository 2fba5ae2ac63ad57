"""Telling mergers from glitches, and removing a glitch without cutting into a merger."""

from collections.abc import Sequence

import numpy as np

from merganser.data.glitch_fit import GlitchFits
from merganser.data.mitigation import GlitchModel, Mitigation
from merganser.data.segment import Segment
from merganser.detection.detections import Merger
from merganser.detection.harmonics import loudest_harmonic
from merganser.lisa.instrument import TO_AET
from merganser.maximize.multistart import Fit

DETECTION_SNR = 9.0
#: A merger must explain this much more SNR² than a glitch, which has fewer parameters.
MARGIN = 16.0
#: X, Y, Z from A and E, scaled to the noise of A.
MICHELSON = np.sqrt(1.5) * TO_AET[:2].T
NEAR = 3600.0  # s
LONGEST_GATE = 1500.0  # s, where a model would do as well
#: The share of a merger's SNR² that one gate may take.
GATE_COST = 0.05
#: A gate that holds less than this holds only noise.
LEAST_GATE_SNR = 5.0
#: A burst that this many gates and models have not removed is left alone.
MOST_ATTEMPTS, MOST_MODELS_ON_MERGER = 12, 3


def glitches_near(segment: Segment, time: float) -> list[Mitigation]:
    return [g for g in segment.glitches if g.start - NEAR < time < g.end + NEAR]


def is_leftover(segment: Segment, rivals: GlitchFits) -> bool:
    """Whether a burst is what a gate or a model has left of a much louder glitch."""
    near = glitches_near(segment, rivals.burst.time)
    return rivals.single and any(g.snr**2 > 10 * rivals.coherent for g in near)


def is_in_every_arm(fit: Fit, window: Segment) -> bool:
    """Whether a fit explains power in all of X, Y and Z, as no glitch in one arm can."""
    whiten = window.conditioning[0].whiten
    data, signal = (whiten(MICHELSON @ x) for x in (window.data, fit.signal(window)))
    return bool(((2 * data - signal) * signal).sum(axis=1).min() > 25 + 0.005 * fit.gain)


def is_merger(fit: Fit, window: Segment, rivals: GlitchFits) -> bool:
    """Whether a fit beats the glitches that could stand in its place.

    A heavy binary has so few cycles that it can match 98% of a smooth glitch. But a glitch in one
    arm leaves one Michelson channel quiet, and few mergers do. Those must win by much more.
    """
    if fit.gain < max(DETECTION_SNR**2, rivals.coherent + MARGIN) or is_leftover(window, rivals):
        return False
    if is_in_every_arm(fit, window):
        return True
    clear = fit.gain > 1.15 * rivals.modelled.coherent + MARGIN
    return clear and not glitches_near(window, rivals.burst.time)


def mitigate(segment: Segment, rivals: GlitchFits, mergers: Sequence[Merger]) -> Mitigation | None:
    """A gate or a model for a burst in the residual, or nothing if it may be a merger's own."""
    burst, gate, gated, model, modelled = rivals
    if len(glitches_near(segment, burst.time)) >= MOST_ATTEMPTS:
        return None
    costly = any(merger.share(gate) > GATE_COST for merger in mergers)
    awkward = gate.end - gate.start > LONGEST_GATE or gate.snr < 0.95 * model.snr
    if (costly or awkward) and modelled.total > 0.7 * max(gated.total, burst.power / 2):
        spectrum = segment.fourier(segment.white)

        def could_belong_to(merger: Merger) -> bool:
            """What the waveform lacks, such as higher modes, must stay for the checks to find."""
            fit, models = merger.fit, [g for g in segment.glitches if isinstance(g, GlitchModel)]
            return (
                modelled.coherent < 0.8 * modelled.total
                or sum(merger.share(other) > GATE_COST for other in models) >= MOST_MODELS_ON_MERGER
                or loudest_harmonic(spectrum, segment, fit.source.binary, fit.arrival)
                > 0.8 * modelled.coherent
            )

        if not any(could_belong_to(m) for m in mergers if m.share(model) > GATE_COST):
            return model
    useless = gate.snr**2 < max(burst.power / 20, LEAST_GATE_SNR**2)
    return None if costly or useless else gate
