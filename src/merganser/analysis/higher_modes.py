"""Moving a (2,2) fit to IMRPhenomHM where the data ask for it."""

import numpy as np

from merganser.analysis.climb import Fit, refit
from merganser.analysis.residual import harmonic_p_value, loudest_harmonic
from merganser.data.segment import Segment
from merganser.lisa.waveform import PHENOM_D, PHENOM_HM

#: Higher modes are tried below this p-value, and kept if they explain this much more SNR².
P_VALUE, LEAST_GAIN = 0.01, 9.0


def with_any_higher_modes(segment: Segment, fit: Fit, least_share: float = 0.0) -> Fit:
    """The IMRPhenomHM fit, if the residual hints at higher modes and that fit is clearly better.

    A fit that has moved already must win again, since it may have found a peak that the (2,2) mode
    shares. Among glitches, which match any template a little, a harmonic must also hold
    `least_share` of the residual's excess power.
    """
    if fit.waveform == PHENOM_D and not _hints_at_harmonics(segment, fit, least_share):
        return fit
    # A (2,2) fit that is stuck below its own peak leaves such hints too, and loses to any other.
    if not fit.beat_its_images:
        return with_any_higher_modes(segment, refit(segment, fit), least_share)
    richer = refit(segment, fit, PHENOM_HM) if fit.waveform == PHENOM_D else fit
    plains = [refit(segment, richer, PHENOM_D), *[fit] * (fit is not richer)]
    plain = max(plains, key=lambda each: each.gain)
    return richer if richer.gain > plain.gain + LEAST_GAIN else plain


def _hints_at_harmonics(segment: Segment, fit: Fit, least_share: float) -> bool:
    residual = segment.fourier(segment.residual(fit.signal(segment)))
    power = loudest_harmonic(residual, segment, fit.source.binary, fit.arrival)
    excess = (np.abs(residual) ** 2).sum() - segment.freedom()
    return harmonic_p_value(power, segment) <= P_VALUE and power >= least_share * excess
