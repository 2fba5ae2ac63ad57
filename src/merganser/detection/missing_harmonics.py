"""The orbit's harmonics above m = 4, which no family has. For a heavy binary they can be loud."""

import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.data.segment import Segment
from merganser.lisa.phenom import ringdown
from merganser.lisa.signal import FourierGrid, fade_out
from merganser.maximize.multistart import Fit

HARMONICS = 5, 6, 7
#: An l = m mode rings down about this much above m/2 times the (2,2).
STRETCH = 1.07
#: Bumps in u = ln(2f / m f_ring), times a guess of the mode: their width, height and centres.
BUMPS = (
    (np.inf, 1.0, [0.0]),
    (0.7, 0.5, np.arange(-3, 0.6, 0.8)),
    (0.25, 0.3, np.arange(-1.5, 0.6, 0.3)),
    (0.07, 0.3, np.arange(-0.2, 0.4, 0.08)),
)
#: A harmonic counts if it adds this much to the log evidence, at the best of these SNRs.
LEAST_GAIN, SNRS = 6.0, np.geomspace(2, 1000, 28)


def with_missing_harmonics(segment: Segment, fit: Fit) -> Segment:
    """A segment that is the fit's residual, with those that it holds marginalised."""
    for m in HARMONICS:
        shapes, residual = _shapes(segment, fit, m), segment.white
        white = np.array([each.whiten(shapes) for each in segment.conditioning[:2]])
        variance, axes = np.linalg.eigh(white @ white.mT)
        along, unit = np.vecmat(np.matvec(white, residual[:2]), axes), variance.sum() + 1e-300
        square = SNRS[:, None, None] ** 2 / unit
        ratio = square * variance.clip(0)
        gain = (square * along**2 / (1 + ratio) - np.log1p(ratio)).sum(axis=(1, 2)) / 2
        if gain.max() < LEAST_GAIN:
            break
        segment = segment.allowing(shapes[None] * SNRS[gain.argmax()] / np.sqrt(unit))
    return segment


def _shapes(segment: Segment, fit: Fit, m: int) -> Float[Host, "shapes size"]:
    span, binary, waveform = segment.span, fit.source.binary, fit.waveform
    grid, ring = (
        FourierGrid.around(span, float(binary.chirp_mass), fit.arrival),
        np.exp(float(ringdown(binary)[0])),
    )
    frequency = grid.frequency(min(1.1 * segment.band[1], m * ring))
    track, others = 2 / m * frequency, [frequency[-1:]] * len(waveform.higher_modes)
    own, lower = (waveform.dense(binary, [x, *others])[0] for x in (track, track / STRETCH))
    size = np.abs(lower.amplitude) * np.minimum(track / ring, 1) ** ((m - 2) / 3)
    size *= grid.fade_in(fit.arrival + np.real(own.time)) * fade_out(0.8 * m * ring, frequency)
    angle = m / 2 * own.phase + 2 * np.pi * frequency * (fit.arrival - span.start)
    guess = size * segment.instrument.transfer(frequency) * np.exp(-1j * angle)
    u = np.log(track / ring)
    bumps = np.vstack(
        [
            height * np.exp(-(((u - np.c_[centres]) / width) ** 2) / 2)
            for width, height, centres in BUMPS
        ]
    )
    return grid.to_time(np.vstack([bumps * guess, 1j * bumps * guess]))
