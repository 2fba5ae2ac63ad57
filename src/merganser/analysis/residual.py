"""Whether the data, less the best fit, look like the assumed noise.

Each check reports a p-value, corrected for the number of places where it looked.
"""

import numpy as np
from jaxtyping import Complex, Float
from scipy import fft, special

from merganser.analysis.checks import Check, at_least
from merganser.analysis.segment import Segment
from merganser.arrays import Host
from merganser.lisa.source import Binary, Source
from merganser.lisa.waveform import cutoff_frequency, dense_strain

FALSE_ALARM = 2e-4
#: The analytic spectrum assumes equal arms, and is good to about this share.
SPECTRUM_TOLERANCE = 0.05


def residual_checks(segment: Segment, best: Source, arrival: float) -> list[Check]:
    """`arrival` is when the best fit's merger reaches the constellation."""
    residual = segment.white - segment.conditioning.whiten(segment.signal(best))
    # In noise, the real and imaginary parts of each bin have at most unit variance.
    spectrum = fft.rfft(residual) * np.sqrt(2 / residual.shape[1]) * segment.conditioning.in_band
    return [
        _noise_level(spectrum, segment),
        _transients(spectrum, segment),
        _harmonics(spectrum, segment, best.binary, arrival),
    ]


def _noise_level(spectrum: Complex[Host, "2 bins"], segment: Segment) -> Check:
    """Two-sided χ² tests of the power in each octave."""
    conditioning = segment.conditioning
    octaves = _bands(segment, 1)
    power = np.array([(np.abs(spectrum[:, band]) ** 2).sum() for band in octaves])
    observed = 1 - len(conditioning.holes) / conditioning.length
    freedom = 4 * observed * np.array([conditioning.in_band[band].sum() for band in octaves])
    # The fit and the window's ends absorb some noise, at worst all of it in one octave.
    low = special.chdtr(np.maximum(freedom - 20, 1e-9), power * (1 + SPECTRUM_TOLERANCE))
    high = special.chdtrc(np.maximum(freedom, 1e-9), power / (1 + SPECTRUM_TOLERANCE))
    p = np.where(freedom > 0, np.minimum(low, high), 1)
    worst = p.argmin()
    return at_least(
        "residual_noise_level",
        min(1, 2 * len(p) * p[worst]),
        FALSE_ALARM,
        f"Near {1e3 * conditioning.frequency[octaves[worst]].mean():.2g} mHz the residual has "
        f"{power[worst] / max(freedom[worst], 1):.2g} times the power of the noise model. "
        "Set [data] band to where the model holds.",
    )


def _transients(spectrum: Complex[Host, "2 bins"], segment: Segment) -> Check:
    """Excess power in time–frequency tiles of many shapes."""
    period = segment.conditioning.length * segment.span.cadence
    tiles, smallest = 0, (1.0, 0.0)
    for band in (band for octaves in (1, 2, 4) for band in _bands(segment, octaves)):
        size = band.stop - band.start
        # Sampled twice as finely as its independent values, so every second one is summed.
        power = (np.abs(fft.ifft(spectrum[:, band], 2 * size)) ** 2).sum(axis=0) * 4 * size
        for width in (width for width in (1, 2, 4, 16) if width <= size):
            total = sum(np.roll(power, -2 * i) for i in range(width))
            p = special.chdtrc(4 * width, np.max(total) / (1 + SPECTRUM_TOLERANCE))
            smallest = min(smallest, (p, (np.argmax(total) + width - 1) / (2 * size) * period))
            tiles += 2 * size
    return at_least(
        "residual_transient",
        min(1, tiles * smallest[0]),
        FALSE_ALARM,
        f"The residual has a burst of power near t = {segment.span.start + smallest[1]:.0f} s: a "
        "glitch, another source, or a merger that the waveform or the prior does not describe.",
    )


def _harmonics(
    spectrum: Complex[Host, "2 bins"], segment: Segment, binary: Binary, arrival: float
) -> Check:
    """Matched filters for the orbit's other harmonics m, as the (2,2) mode at 2f/m."""
    conditioning, span = segment.conditioning, segment.span
    frequency = np.maximum(conditioning.frequency, conditioning.frequency[1])
    weight = segment.instrument.transfer(frequency) * conditioning.gain * conditioning.in_band
    lags = np.linspace(-4, 4, 33) / cutoff_frequency(binary)
    shifts = np.exp(2j * np.pi * np.outer(frequency, arrival - span.start + lags))
    loudest = 0.0
    for m in (1, 3, 4):
        amplitude, phase, time = dense_strain(binary, 2 * frequency / m)
        size = amplitude * frequency ** (abs(m - 2) / 3) * (arrival + time > span.start)
        template = size * weight * np.exp(-0.5j * m * phase)
        output = (spectrum * template.conj()) @ shifts / (np.linalg.norm(template) + 1e-300)
        loudest = max(loudest, (np.abs(output) ** 2).sum(axis=0).max())
    return at_least(
        "residual_higher_modes",
        min(1, 3 * len(lags) * special.chdtrc(4, loudest)),
        FALSE_ALARM,
        f"The residual matches a higher harmonic with SNR {np.sqrt(loudest):.0f}. "
        "IMRPhenomD has the (2,2) mode alone, so this posterior is biased.",
    )


def _bands(segment: Segment, octaves: int) -> list[slice]:
    """Slices of bins that tile the band, each `octaves` wide, from every starting octave."""
    low, high = segment.band
    count = max(1, round(np.log2(high / low)))
    edges: Float[Host, " edges"] = np.geomspace(low, high, count + 1)
    bins = np.searchsorted(segment.conditioning.frequency, edges).tolist()
    pairs = zip(bins, bins[octaves:], strict=False)
    return [slice(first, last) for first, last in pairs if last > first]
