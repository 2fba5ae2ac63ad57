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

    Among glitches, which match any template a little, a harmonic must also hold `least_share` of
    the residual's excess power.
    """
    if fit.waveform != PHENOM_D:
        return fit
    residual = segment.fourier(segment.residual(fit.signal(segment)))
    power = loudest_harmonic(residual, segment, fit.source.binary, fit.arrival)
    excess = (np.abs(residual) ** 2).sum() - segment.freedom()
    if harmonic_p_value(power, segment) > P_VALUE or power < least_share * excess:
        return fit
    richer = refit(segment, fit, PHENOM_HM)
    return richer if richer.gain > fit.gain + LEAST_GAIN else fit
