"""Excess power of any shape, in time–frequency tiles."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex
from scipy import fft, special

from merganser.arrays import Host
from merganser.data.segment import Segment

#: A spectrum is trusted to about this share.
SPECTRUM_TOLERANCE = 0.05
#: For each time, the SNR that a burst may have there without counting. Infinity hides it.
type Slack = Callable[[Host], Host]


class Burst(NamedTuple):
    """The most significant tile: when its power peaks, to what resolution (s), its excess SNR².

    The p-value is for one tile alone, among `tiles`.
    """

    time: float
    resolution: float
    power: float
    p_value: float
    tiles: int


def loudest_burst(
    spectrum: Complex[Host, "channels bins"], segment: Segment, slack: Slack = np.zeros_like
) -> Burst:
    """Search a whitened spectrum in tiles 1 to 4 octaves wide, of 1 to 16 independent values."""
    span, period = segment.span, 1 / segment.frequency[1]
    last, tiles, best = span.duration - span.cadence, 0, (-1.0, 0.0, 0.0, 0.0, 1.0)
    for band in (band for octaves in (1, 2, 4) for band in octave_bands(segment, octaves)):
        # Sampled twice as finely as its independent values, so every second one is summed.
        size = 2 * (band.stop - band.start)
        power = single = (np.abs(fft.ifft(spectrum[:, band], size)) ** 2).sum(axis=0) * 2 * size
        offset = np.arange(size) * period / size
        # The padding belongs to the nearer end of the span.
        time = span.start + np.minimum(offset, last) * (offset < (last + period) / 2)
        allowed = slack(time)
        for width in (width for width in (1, 2, 4, 8, 16) if 2 * width <= size):
            if width > 1:
                power = power + np.roll(power, -width)
                allowed = np.maximum(allowed, np.roll(allowed, -width))
            counted = np.maximum(np.sqrt(power / (1 + SPECTRUM_TOLERANCE)) - allowed, 0) ** 2
            first, freedom = counted.argmax(), 2 * len(spectrum) * width
            rows = (first + np.arange(2 * width - 1)) % size
            # The Chernoff exponent ranks tiles whose p-values underflow.
            ratio = max(counted[first] / freedom, 1)
            tile = (
                freedom * (ratio - 1 - np.log(ratio)),
                time[rows[single[rows].argmax()]],
                2 * period / size,
                freedom * (ratio - 1),
                special.chdtrc(freedom, counted[first]),
            )
            best, tiles = max(best, tile), tiles + size
    peak, resolution, excess, p_value = map(float, best[1:])
    return Burst(peak, resolution, excess, p_value, tiles)


def octave_bands(segment: Segment, octaves: int) -> list[slice]:
    """Slices of bins that tile the band, each `octaves` wide, from every starting octave."""
    low, high = segment.band
    edges = np.geomspace(low, high, 1 + max(1, round(np.log2(high / low))))
    bins = np.searchsorted(segment.frequency, edges).tolist()
    pairs = zip(bins, bins[octaves:], strict=False)
    return [slice(first, last) for first, last in pairs if last > first]
