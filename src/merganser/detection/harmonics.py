"""Looking for the orbit's other harmonics in a residual."""

import numpy as np
from jaxtyping import Complex
from scipy import special

from merganser.arrays import Host
from merganser.data.segment import Segment
from merganser.lisa.approximants import rough_strain
from merganser.lisa.source import Binary
from merganser.lisa.waveform import cutoff_frequency
from merganser.maximize.multistart import Fit

#: A residual hints at higher modes below this p-value.
P_VALUE = 0.01
HARMONICS = (1, 3, 4)
LAGS = np.linspace(-4, 4, 33)  # in periods of the cutoff frequency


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


def hints_at_harmonics(segment: Segment, fit: Fit) -> bool:
    residual = segment.fourier(segment.residual(fit.signal(segment)))
    power = loudest_harmonic(residual, segment, fit.source.binary, fit.arrival)
    return harmonic_p_value(power, segment) <= P_VALUE
