"""How the noise's level changes with time, from the data themselves."""

from collections.abc import Iterator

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
    would pass for noise, so until the mergers are `subtracted` only that band's quiet bins count.
    """
    whole = ~_blocks(segment.missing, segment).any(axis=1)
    if len(times := _blocks(segment.span.times, segment).mean(axis=1)[whole]) < SHORTEST:
        return None
    spectrum, log_level = segment.fourier(segment.white)[:2], np.zeros((3, len(times)))
    powers = _band_powers(spectrum, segment) if subtracted else _quiet_power(spectrum, segment)
    for count, (band, power) in enumerate(powers):
        own = _piecewise_linear(times, np.log(power[whole]) - log_level[band])
        log_level[band if count else slice(None)] += own
    if not log_level.any():
        return None
    return Drift(times, log_level - Drift(times, log_level)(np.array([anchor])))


def _band_powers(spectrum: Host, segment: Segment) -> Iterator[tuple[int, Float[Host, " blocks"]]]:
    """Of each band that the segment has, the highest first."""
    bands = Drift.bands(segment.frequency) * (segment.gain[0] > 0)
    for band in np.flatnonzero(bands.max(axis=1) > 0.5)[::-1]:
        series = fft.irfft(spectrum * np.sqrt(bands[band]))
        yield band, (_blocks(series, segment) ** 2).sum(axis=(0, 2))


def _quiet_power(spectrum: Host, segment: Segment) -> Iterator[tuple[int, Float[Host, " blocks"]]]:
    """The lower quartile over the high frequencies, of which a chirp holds few at a time."""
    blocks = _blocks(fft.irfft(spectrum), segment)
    frequency = fft.rfftfreq(size := blocks.shape[-1], segment.span.cadence)
    if (used := (segment.gain_at(frequency)[0] > 0) & (frequency > 0.2 * segment.band[1])).any():
        power = np.abs(fft.rfft(blocks * np.hanning(size))[..., used]) ** 2
        yield -1, np.quantile(power.sum(axis=0), 0.25, axis=1)


def _blocks(series: Host, segment: Segment) -> Host:
    count, size = segment.span.size, round(BLOCK / segment.span.cadence)
    return series[..., : count - count % size].reshape(*series.shape[:-1], -1, size)


def _piecewise_linear(times: Float[Host, " n"], values: Float[Host, " n"]) -> Float[Host, " n"]:
    """The best steps and slopes, by dynamic programming, less their median. Zero if steady."""
    variance = (np.quantile(np.abs(np.diff(values)), 0.8) / special.ndtri(0.9)) ** 2 / 2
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
