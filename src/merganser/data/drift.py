"""How the noise's level changes with time, from the data themselves."""

import numpy as np
from jaxtyping import Float, Int
from scipy import fft, ndimage, special

from merganser.arrays import Host
from merganser.data.segment import Segment
from merganser.lisa.noise import Drift

BLOCK = 600.0  # s
#: Each stretch with a level of its own has at least so many blocks. Shorter changes are bursts.
SHORTEST = 30
#: The χ² that a change of level, and a slope, must each explain.
PRICE_OF_STEP, PRICE_OF_SLOPE = 36.0, 16.0
#: A block counts as at most this many σ from the median of its neighbours.
CLIP = 2.5


def estimate_drift(segment: Segment, anchor: float, subtracted: bool) -> Drift | None:
    """From the level at the time `anchor`. The segment's spectrum must have the noise's shape.

    The highest band measures best, so the others follow it unless their data object. An inspiral
    would pass for noise there, so they are heard only once the mergers are `subtracted`.
    """
    span, spectrum = segment.span, segment.fourier(segment.white)[:2]
    size = round(BLOCK / span.cadence)

    def blocks(series: Host) -> Host:
        return series[..., : span.size - span.size % size].reshape(*series.shape[:-1], -1, size)

    whole = ~blocks(segment.missing).any(axis=1)
    if len(times := blocks(span.times).mean(axis=1)[whole]) < SHORTEST:
        return None
    bands = Drift.bands(segment.frequency) * (segment.gain[0] > 0)
    log_level, common = np.zeros((len(bands), len(times))), None
    for number in np.flatnonzero(bands.max(axis=1) > 0.5)[::-1]:
        band = bands[number]
        half_freedom = 2 * size / segment.fourier_length * band.sum() ** 2 / (band**2).sum()
        power = (blocks(fft.irfft(spectrum * np.sqrt(band))) ** 2).sum(axis=(0, 2))[whole]
        variance = special.polygamma(1, half_freedom)
        if common is None:
            log_level[:] = common = _piecewise_linear(times, np.log(power), variance)
        elif subtracted:
            log_level[number] += _piecewise_linear(times, np.log(power) - common, variance)
    if not log_level.any():
        return None
    drift = Drift(times, log_level)
    return Drift(times, drift.log_level - drift(np.array([anchor])))


def _piecewise_linear(
    times: Float[Host, " n"], values: Float[Host, " n"], variance: float
) -> Float[Host, " n"]:
    """The best steps and slopes, by dynamic programming, less their median. Zero if steady."""
    centre, reach = ndimage.median_filter(values, SHORTEST + 1, mode="mirror"), CLIP * variance**0.5
    y, x = np.clip(values, centre - reach, centre + reach) - values.mean(), times - times.mean()
    sums = np.pad(np.cumsum([x**0, x, y, x * x, x * y, y * y], axis=1), [(0, 0), (1, 0)])

    def line(starts: Int[Host, " m"], end: int) -> tuple[Host, Host, Host]:
        """Each stretch's cost, and its level at x = 0 and slope."""
        n, sx, sy, sxx, sxy, syy = sums[:, [end]] - sums[:, starts]
        covariance, spread = sxy - sx * sy / n, sxx - sx**2 / n
        gain = np.maximum(covariance**2 / spread / variance - PRICE_OF_SLOPE, 0)
        slope = covariance / spread * (gain > 0)
        return (syy - sy**2 / n) / variance - gain + PRICE_OF_STEP, (sy - slope * sx) / n, slope

    best, start = np.append(0, np.full(len(x), np.inf)), np.zeros(len(x) + 1, int)
    for end in range(SHORTEST, len(x) + 1):
        costs = best[: end - SHORTEST + 1] + line(np.arange(end - SHORTEST + 1), end)[0]
        best[end], start[end] = costs.min(), costs.argmin()
    fitted, end = np.empty(len(x)), len(x)
    while end:
        _, level, slope = line(start[[end]], end)
        fitted[start[end] : end] = level + slope * x[start[end] : end]
        end = start[end]
    return fitted - np.median(fitted)
