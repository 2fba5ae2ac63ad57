"""Explaining a misfit by another waveform family, before any event is added for it."""

from merganser.data.segment import Segment
from merganser.detection.harmonics import hints_at_harmonics
from merganser.detection.misfit import Misfit
from merganser.lisa.approximants import PHENOM_D, PHENOM_HM, PHENOM_THM, PHENOM_XAS, PHENOM_XHM
from merganser.maximize.multistart import Fit, refit

#: In the order in which they are tried.
WITH_HIGHER_MODES = PHENOM_XHM, PHENOM_THM, PHENOM_HM
DOMINANT_ONLY = PHENOM_XAS, PHENOM_D
#: Another family must explain this much more SNR², and this share of the burst at the merger.
LEAST_GAIN, LEAST_SHARE = 9.0, 0.3


def with_any_higher_modes(segment: Segment, fit: Fit, new: bool = False) -> Fit:
    """A fit with higher modes, if the residual hints at them and that fit is clearly better.

    A `new` fit may have taken a higher mode for the (2,2), so any burst that it leaves is a hint.
    """
    if fit.waveform.higher_modes:
        return fit
    if not (Misfit.of(fit, segment).burst if new else hints_at_harmonics(segment, fit)):
        return fit
    # A (2,2) fit that is stuck below its own peak leaves such hints too, and loses to any other.
    if not fit.beat_its_images:
        return with_any_higher_modes(segment, refit(segment, fit), new)
    richer = refit(segment, fit, WITH_HIGHER_MODES[0])
    if richer.gain < fit.gain + LEAST_GAIN:
        return fit
    plain = refit(segment, richer, fit.waveform)
    return richer if richer.gain > plain.gain + LEAST_GAIN else plain


def in_a_family_that_fits(segment: Segment, fit: Fit) -> Fit:
    """The first family that leaves no burst at the merger, or else the best."""
    families = (*WITH_HIGHER_MODES, *DOMINANT_ONLY * (not fit.waveform.higher_modes))
    if not (fit.waveform.higher_modes or hints_at_harmonics(segment, fit)):
        families = *DOMINANT_ONLY, *WITH_HIGHER_MODES
    start, misfit = fit, Misfit.of(fit, segment)
    for waveform in [each for each in families if each != fit.waveform]:
        if not misfit.burst:
            break
        other = refit(segment, start, waveform)
        if other.gain > fit.gain + max(LEAST_GAIN, LEAST_SHARE * misfit.power):
            fit, misfit = other, Misfit.of(other, segment)
        start = max(start, other, key=lambda x: (bool(x.waveform.higher_modes), x.gain))
    return fit
