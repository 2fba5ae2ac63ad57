"""Looking for higher modes in a residual, and moving a (2,2) fit to IMRPhenomHM if they show."""

import numpy as np
from jaxtyping import Complex
from scipy import special

from merganser.arrays import Host
from merganser.data.segment import Segment
from merganser.lisa.approximants import PHENOM_D, PHENOM_HM, rough_strain
from merganser.lisa.source import Binary
from merganser.lisa.waveform import cutoff_frequency
from merganser.maximize.multistart import Fit, refit

#: Higher modes are tried below this p-value, and kept if they explain this much more SNR².
P_VALUE, LEAST_GAIN = 0.01, 9.0
HARMONICS = (1, 3, 4)
LAGS = np.linspace(-4, 4, 33)  # in periods of the cutoff frequency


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


def harmonic_p_value(power: float, segment: Segment) -> float:
    """The chance that `loudest_harmonic` finds this SNR² in noise."""
    return min(1, len(HARMONICS) * len(LAGS) * special.chdtrc(2 * segment.channels, power))


def loudest_harmonic(
    spectrum: Complex[Host, "channels bins"], segment: Segment, binary: Binary, arrival: float
) -> float:
    """The highest SNR² of the orbit's other harmonics m, each taken as the (2,2) mode at 2f/m."""
    used, span = segment.gain[0] > 0, segment.span
    frequency = segment.frequency[used]
    weight = segment.instrument.transfer(frequency) * segment.gain[:, used]
    lags = arrival - span.start + LAGS / cutoff_frequency(binary)
    shifts = np.exp(2j * np.pi * np.outer(frequency, lags))
    loudest = 0.0
    for m in HARMONICS:
        amplitude, phase, time = rough_strain(binary, 2 * frequency / m)
        heard = np.interp(arrival + time, span.times, ~segment.missing, left=0, right=0)
        template = (
            amplitude * frequency ** (abs(m - 2) / 3) * heard * np.exp(-0.5j * m * phase) * weight
        )
        template /= np.linalg.norm(template, axis=1, keepdims=True) + 1e-300
        output = (spectrum[:, used] * template.conj()) @ shifts
        loudest = max(loudest, (np.abs(output) ** 2).sum(axis=0).max())
    return float(loudest)


def _hints_at_harmonics(segment: Segment, fit: Fit, least_share: float) -> bool:
    residual = segment.fourier(segment.residual(fit.signal(segment)))
    power = loudest_harmonic(residual, segment, fit.source.binary, fit.arrival)
    excess = (np.abs(residual) ** 2).sum() - segment.freedom()
    return harmonic_p_value(power, segment) <= P_VALUE and power >= least_share * excess
