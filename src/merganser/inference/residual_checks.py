"""Whether the data, less the best fit, look like the assumed noise.

Each check reports a p-value, corrected for the number of places where it looked.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Complex, Float
from scipy import special

from merganser.arrays import Host
from merganser.data.bursts import SPECTRUM_TOLERANCE, Slack, loudest_burst, octave_bands
from merganser.data.segment import Segment
from merganser.detection.harmonics import harmonic_p_value, loudest_harmonic
from merganser.inference.checks import Check, at_least
from merganser.lisa.source import Binary
from merganser.lisa.waveform import Waveform, cutoff_frequency
from merganser.parameters.aligned_spin import SOURCE

FALSE_ALARM = 2e-4
NEAR_MERGER = 1800.0  # s
#: A residual with less than this share of the noise's power is that of noise-free data.
NOISE_FREE = 0.01
NAMED_CURE = "Use --waveform auto, with no narrower a [prior] than the default."
AUTO_CURE = (
    "No family comes nearer, so the spins may precess. If a glitch lies on the merger, mark its "
    "samples with NaN."
)


def residual_checks(
    segment: Segment,
    residual: Float[Host, "channels length"],
    binary: Binary,
    waveform: Waveform,
    arrival: float,
    slack: Slack = np.zeros_like,
    cure: str = NAMED_CURE,
) -> list[Check]:
    """The whitened residual of a fit, whose merger reaches the constellation at `arrival`.

    `cure` is that of a misfit.
    """
    spectrum = segment.fourier(residual)
    allowed = float(slack(segment.span.times).max())
    burst = loudest_burst(spectrum, segment, slack)
    harmonic = np.sqrt(loudest_harmonic(spectrum, segment, binary, arrival))
    at_merger = abs(burst.time - arrival) < NEAR_MERGER + 100 / cutoff_frequency(binary)
    misfit = (
        f"The waveform is the likely cause: {waveform.name} leaves a burst of SNR "
        f"{np.sqrt(burst.power):.0f} at the merger, so this posterior is biased. {cure}"
    )
    level = _noise_level(spectrum, segment, allowed**2)
    loud = at_merger and burst.tiles * burst.p_value < FALSE_ALARM
    return [
        replace(level, advice=misfit) if loud else level,
        at_least(
            "residual_transient",
            min(1, burst.tiles * burst.p_value),
            FALSE_ALARM,
            misfit
            if at_merger
            else f"The residual has a burst of power near t = {burst.time:.0f} s: a glitch that "
            "could not be removed. Mark its samples with NaN.",
        ),
        at_least(
            "residual_higher_modes",
            harmonic_p_value(max(harmonic - allowed, 0) ** 2, segment),
            FALSE_ALARM,
            f"The residual of {waveform.name} matches a higher harmonic with SNR {harmonic:.0f}, "
            f"so this posterior is biased. {cure}",
        ),
    ]


def _noise_level(
    spectrum: Complex[Host, "channels bins"], segment: Segment, allowed: float
) -> Check:
    """Two-sided χ² tests of the power in each octave, with room for an SNR² of `allowed`."""
    octaves = octave_bands(segment, 1)
    power = np.array([(np.abs(spectrum[:, band]) ** 2).sum() for band in octaves])
    freedom = np.array([segment.freedom(band) for band in octaves])
    # The fit, the glitch models and each edge of a gap absorb noise, at worst all in one octave.
    edges = np.count_nonzero(np.diff(segment.missing)) + 2
    absorbed = len(SOURCE) + len(spectrum) * (3 * edges + len(segment.conditioning[0].nuisance))
    low = special.chdtr(np.maximum(freedom - absorbed, 1e-9), power * (1 + SPECTRUM_TOLERANCE))
    high = special.chdtrc(np.maximum(freedom, 1e-9) + allowed, power / (1 + SPECTRUM_TOLERANCE))
    noise_free = np.median(power / np.maximum(freedom, 1)) < NOISE_FREE
    p = np.where(freedom > 0, high if noise_free else np.minimum(low, high), 1)
    worst = p.argmin()
    return at_least(
        "residual_noise_level",
        min(1, 2 * len(p) * p[worst]),
        FALSE_ALARM,
        f"Near {1e3 * segment.frequency[octaves[worst]].mean():.2g} mHz the residual has "
        f"{power[worst] / max(freedom[worst], 1):.2g} times the power of the assumed noise. "
        'If you gave the spectrum, set [noise] model = "estimated". Otherwise a line or a brief '
        "change of the noise is the cause: set [data] band to leave it out.",
    )
