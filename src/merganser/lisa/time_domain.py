"""A waveform model in the time domain, as the frequency-domain strains that the response takes.

The inspiral is transformed by the stationary phase approximation, with its first correction. That
fails near the merger, so the last few thousand M are transformed exactly, and the two are joined
where both hold. What a kink in the model leaks into the inspiral's band is left out, about
2 × 10⁻⁴ of IMRPhenomTHM. No step depends on how long the data are.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Complex, Float, Inexact
from ripplegw.constants import MTSUN
from scipy import fft
from scipy.interpolate import BSpline, CubicSpline, make_interp_spline

from merganser.arrays import Host
from merganser.lisa.signal import smooth_step
from merganser.lisa.source import Binary
from merganser.lisa.waveform import Grids, Strain, chirp_frequency

#: Times in units of the total mass. The exact transform takes these, and fades in over two thirds.
LATE = np.arange(-4500.0, 500.0, 1.25)
FADE = LATE[0], LATE[0] / 3
#: The two are joined over the frequencies that are emitted between these times.
JOIN = -1100.0, -600.0
#: Each early time lies this many times as far from the merger as the next.
EARLY_RATIO = 1.05


class Series(NamedTuple):
    """A mode h(t) = amplitude · exp(i phase) at 1 Mpc. Face-on, h₊ is the (2,2) mode's real part.

    The phase is unwrapped. Its rate rises until the merger, at t = 0.
    """

    amplitude: Inexact[Host, " n"]
    phase: Float[Host, " n"]


@dataclass(frozen=True)
class FourierTransformed:
    """The `model` of a `HostWaveform`, from a function of one binary and rising times (s).

    >>> HostWaveform("Mine", ((2, 2), (3, 3)), FourierTransformed(my_modes))
    """

    series: Callable[[Binary, Float[Host, " n"]], list[Series]]

    def __call__(self, binaries: Binary, grids: Grids) -> list[Strain]:
        rows = [self._one(Binary(*row), grids) for row in np.array(binaries).T.tolist()]
        return jax.tree.map(lambda *each: np.stack(each), *rows)

    def _one(self, binary: Binary, grids: Grids) -> list[Strain]:
        mass = float(binary.mass_1 + binary.mass_2) * MTSUN
        # No mode is slower than half the (2,2), or faster than three times it.
        lowest = min(float(np.min(grid)) for grid in grids) / 3
        earliest = 2 * (chirp_frequency(binary.chirp_mass, 1.0) / lowest) ** (8 / 3) / mass
        count = max(np.log(earliest / -LATE[0]) / np.log(EARLY_RATIO), 1)
        early = LATE[0] * EARLY_RATIO ** np.arange(int(count), 0, -1)
        times, strains = np.concatenate([early, LATE]), list[Strain]()
        for mode, grid in zip(self.series(binary, mass * times), grids, strict=True):
            amplitude, phase, time = _transform(times, mode, mass * np.asarray(grid), not strains)
            strains.append(Strain(mass * amplitude, phase, mass * time))
        return strains


def _transform(
    times: Float[Host, " n"], mode: Series, frequency: Float[Host, " _m"], real: bool
) -> Strain:
    """In units of the total mass. The amplitude keeps what the stationary phase leaves out.

    If it must be `real`, its argument moves into the phase.
    """
    # Derivatives need splines of a high degree, and those need knots far enough apart.
    knots = np.flatnonzero(times <= 0)
    knots = knots[np.unique(np.round(np.log(20 - times[knots]) / 0.04), return_index=True)[1]][::-1]
    size, phase = (make_interp_spline(times[knots], x[knots], k=7) for x in mode)
    before = times[knots]
    rate = np.maximum.accumulate(phase(before, 1)) / (2 * np.pi)

    def track(f: Host) -> tuple[Host, Host]:
        """When each frequency is emitted, or the merger if it never is, and the phase there."""
        time = 20 - np.exp(np.interp(np.log(f), np.log(rate), np.log(20 - before)))
        for _ in range(2):
            step = (phase(time, 1) - 2 * np.pi * f) / phase(time, 2)
            time = np.where(f < rate[-1], np.clip(time - step, before[0], before[-1]), before[-1])
        return time, 2 * np.pi * f * time - phase(time)

    low, high = phase(np.array(JOIN), 1) / (2 * np.pi)
    grid, spectrum = _late_spectrum(Series(*(x[-len(LATE) :] for x in mode)), low)
    exact = spectrum * np.exp(1j * track(grid)[1])
    time, stationary = track(frequency)
    approximate = _stationary_amplitude(size, phase, np.minimum(time, JOIN[1]))
    share, at = smooth_step(frequency, low, high), np.clip(frequency, grid[0], grid[-1])
    # Above the merger's frequency the stationary time stands still, and the track has a bend.
    late = CubicSpline(grid, spectrum)(at) * np.exp(1j * stationary)
    late = np.where(frequency < 0.7 * rate[-1], CubicSpline(grid, exact)(at), late)
    amplitude = (1 - share) * approximate + share * late * (frequency <= grid[-1])
    if not real:
        return Strain(amplitude, stationary, time)
    rough = np.interp(frequency, grid, np.unwrap(np.angle(exact)))
    turn = rough + np.angle(amplitude * np.exp(-1j * rough))
    return Strain(np.abs(amplitude), stationary - turn, time)


def _late_spectrum(mode: Series, lowest: float) -> tuple[Float[Host, " n"], Complex[Host, " n"]]:
    """½ ∫ h(t) exp(−2πift) dt over the `LATE` times, from a frequency up."""
    step, length = LATE[1] - LATE[0], fft.next_fast_len(2 * len(LATE))
    wave = mode.amplitude * np.exp(1j * mode.phase) * smooth_step(LATE, *FADE)
    grid = np.arange(length) / (length * step)
    spectrum = fft.fft(wave, length) * np.exp(-2j * np.pi * grid * LATE[0]) * step / 2
    kept = (grid > 0.9 * lowest) & (grid < 0.75 / step)
    return grid[kept], spectrum[kept]


def _stationary_amplitude(
    size: BSpline, phase: BSpline, time: Float[Host, " n"]
) -> Complex[Host, " n"]:
    a0, a1, a2 = (size(time, order) for order in range(3))
    p2, p3, p4 = (phase(time, order) for order in (2, 3, 4))
    correction = (a2 - a1 * p3 / p2 + a0 * (5 / 12 * (p3 / p2) ** 2 - p4 / (4 * p2))) / (2 * p2)
    return np.sqrt(0.5j * np.pi / p2) * (a0 + 1j * correction)
