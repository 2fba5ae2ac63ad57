"""Noise for simulations: the instrument's, and the Galaxy's unresolved binaries."""

from functools import partial

import numpy as np
from jaxtyping import Float
from scipy.constants import day as DAY

from merganser.arrays import Host
from merganser.lisa.instrument import TO_AET, Instrument
from merganser.lisa.noise import Spectrum, coloured_noise
from merganser.lisa.signal import Span

GALACTIC_CENTRE = np.array([-0.0549, -0.9938, -0.0965])  # ecliptic
#: The share of the foreground that comes from the Galactic centre; the rest is isotropic.
BULGE_SHARE = 0.7


def draw_noise(
    instrument: Instrument, span: Span, rng: np.random.Generator, foreground_years: float = 0.0
) -> Float[Host, "3 size"]:
    """Gaussian X, Y, Z. The foreground is what remains after so many years, if any."""
    channels = coloured_noise(Spectrum(instrument), span.size, span.cadence, rng)
    days = np.linspace(span.start, span.end, 2 + int(span.duration / DAY))

    def follow(daily: Float[Host, "rows days"]) -> Float[Host, "rows size"]:
        return np.array([np.interp(span.times, days, row) for row in daily])

    if foreground_years:
        density = partial(foreground_spectrum, instrument, foreground_years)
        galaxy = coloured_noise(density, span.size, span.cadence, rng)
        channels[:2] += galaxy * np.sqrt(follow(_yearly_modulation(instrument, days)))
    return TO_AET.T @ channels * follow(instrument.arm_gains(days))


def foreground_spectrum(
    instrument: Instrument, years: float, frequency: Float[Host, " n"]
) -> Float[Host, "2 n"]:
    """The mean spectrum in A and E, with the form of arXiv:2103.14598 and the LDC's constants."""
    bend, knee = 10**-2.704084 * years**-0.2235, 10**-2.378224 * years**-0.360976
    strain = 1.282655e-44 * frequency ** (-7 / 3) * np.exp(-((frequency / bend) ** 1.629667))
    strain *= (1 + np.tanh((knee - frequency) / 4.810781e-4)) / 2
    gain = 6 * 16.0**instrument.second_generation * np.abs(instrument.transfer(frequency)) ** 2
    return np.stack([gain * strain] * 2)


def _yearly_modulation(instrument: Instrument, time: Float[Host, " n"]) -> Float[Host, "2 n"]:
    """The foreground's power in A and E over its mean, as the antenna sweeps past the bulge."""
    position = instrument.orbits.at(time)[0]
    arm = np.roll(position, -1, axis=1) - position
    arm -= (arm @ GALACTIC_CENTRE)[..., None] * GALACTIC_CENTRE
    square = arm[..., :, None] * arm[..., None, :] / (instrument.orbits.arm_length / 2.998e8) ** 2
    tensor = np.einsum("cs,nsij->cnij", TO_AET[:2], square - np.roll(square, 1, axis=1))
    power = (tensor**2).sum(axis=(2, 3)) - np.trace(tensor, axis1=2, axis2=3) ** 2 / 2
    sky_average = 0.9
    return 1 - BULGE_SHARE + BULGE_SHARE * power / sky_average
