"""Finding an inspiral whose merger comes after the data end, given roughly when.

At leading order its phase is proportional to u = (time to merger)^(5/8). So one Fourier transform
in u tries every chirp mass at once.
"""

import numpy as np
from jaxtyping import Float
from scipy import fft

from merganser.arrays import Host
from merganser.data.segment import Segment
from merganser.detection.matched_filter import CANDIDATES
from merganser.lisa.approximants import PHENOM_D
from merganser.lisa.source import Binary
from merganser.maximize.initial_guess import Trigger
from merganser.parameters.prior import Prior

#: Trial times to merger, over the one given. Their spread also absorbs the higher orders.
STRETCHES = np.geomspace(0.5, 2, 96)
#: The whitened amplitude falls roughly as this power of the time to merger.
FADING = 0.7
MASSES = 256


def find_inspiral(segment: Segment, time_left: float, prior: Prior) -> Trigger:
    """The loudest chirp that would merge about `time_left` seconds after the segment ends."""
    span = segment.span
    white = fft.irfft(segment.fourier(segment.white)[:2], norm="ortho")[:, span.size - 1 :: -1]
    before_end = span.end - span.times[::-1]
    snr, frequency, remaining, time = max(
        _loudest_chirp(white, before_end, left) for left in time_left * STRETCHES
    )
    binaries, delay = _binaries_at(frequency, 8 * remaining / (3 * frequency), prior)
    return Trigger(binaries, span.end - time - delay, snr)


def _loudest_chirp(
    white: Float[Host, "2 size"], before_end: Float[Host, " size"], left: float
) -> tuple[float, float, float, float]:
    """Its SNR, and where it is loudest: its frequency, the time to merger, and that to the end."""
    remaining = left + before_end
    weight = remaining**-FADING / np.linalg.norm(remaining**-FADING)
    u = remaining ** (5 / 8)
    step, length = u[-1] - u[-2], 3 * len(u)
    cells = np.rint((u - u[0]) / step).astype(int)
    length = fft.next_fast_len(max(length, 2 * cells[-1]), real=True)
    spectra = [fft.rfft(np.bincount(cells, x * weight), length) for x in white]
    power = (np.abs(spectra) ** 2).sum(axis=0)
    middle = remaining @ weight**2
    frequency = (power[1:].argmax() + 1) / (length * step) * 5 / 8 * middle ** (-3 / 8)
    return float(np.sqrt(power.max())), float(frequency), float(middle), float(middle - left)


def _binaries_at(frequency: float, slowness: float, prior: Prior) -> tuple[Binary, Host]:
    """Some binaries that pass a frequency with dt/df = `slowness`, and when they do."""
    masses = prior["chirp_mass"].quantile(np.linspace(0, 1, MASSES))
    ratio, spin = np.resize([0.7, 0.3], CANDIDATES), np.resize([0.0, 0.0, 0.5, -0.5], CANDIDATES)
    others = {"mass_ratio": ratio, "chi_1": spin, "chi_2": spin}
    repeated = {name: np.repeat(values, MASSES) for name, values in others.items()}
    grid = Binary(chirp_mass=np.tile(masses, CANDIDATES), **repeated)
    time = np.asarray(PHENOM_D.strains(grid, [np.array([1, 1.001]) * frequency])[0].time)
    slopes = (time[:, -1] - time[:, 0]).reshape(CANDIDATES, MASSES) / (0.001 * frequency)
    falling = np.log(np.maximum(np.minimum.accumulate(slopes, axis=1), 1e-9))
    chosen = np.exp([np.interp(-np.log(slowness), -row, np.log(masses)) for row in falling])
    binaries = Binary(chirp_mass=chosen, **others)
    return binaries, np.ravel(PHENOM_D.strains(binaries, [np.array([frequency])])[0].time)
