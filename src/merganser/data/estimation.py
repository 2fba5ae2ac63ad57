"""A smooth noise spectrum for each channel, from the data themselves."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import numpy as np
from jaxtyping import Float
from scipy import fft, signal

from merganser.arrays import Host
from merganser.data.segment import Segment
from merganser.lisa.noise import Spectrum, coloured_noise
from merganser.parallel import on_threads

FRAME = 20_480.0  # s
#: A frame's power counts as a signal or a glitch above this multiple of its frequency's median.
CLIP = 6.0
CONTROLS = 4
KNOT_SPACING = 0.15  # in log frequency
#: Priors on the log spectrum's second difference between knots. The data's evidence picks one
#: for the frequencies of the Galactic foreground, and one for those above.
ROUGHNESS = (0.003, 0.01, 0.03, 0.1, 0.3)
FOREGROUND_END = 6e-3  # Hz


def estimate_spectrum(segment: Segment, known: dict[Hashable, Host] | None = None) -> Spectrum:
    """Correct the segment's own spectrum by comparing its data with noise drawn from it.

    Both pass through the same gaps, gates, frames and clipping, so none of those biases the ratio.
    That noise is most of the work. `known` keeps its power, for segments that share a spectrum, a
    band and a cadence. Any drift is kept.
    """
    span, known = segment.span, {} if known is None else known
    frame = int(min(FRAME, span.cadence * np.sum(~segment.missing) / 6) / span.cadence)
    data = _clipped_power(segment, segment.white, frame)
    models = tuple((model, span.start) for model in segment.glitch_models)
    key = span.size, segment.channels, np.packbits(segment.missing).tobytes(), models
    if key not in known:
        steady = replace(segment, spectrum=replace(segment.spectrum, drift=None))
        known[key] = _control_power(steady if segment.spectrum.drift else segment, frame)
    expected = known[key]

    frequency = fft.rfftfreq(frame, span.cadence)
    used = segment.gain_at(frequency[1:]) > 0
    ratio = (data / expected)[:, 1:] * segment.spectrum.ratio(frequency[1:])[: segment.channels]
    low, high = np.log(segment.band)
    knots = np.linspace(low, high, 3 + int((high - low) / KNOT_SPACING))
    basis = np.array([np.interp(np.log(frequency[1:]), knots, hat) for hat in np.eye(len(knots))])
    log_ratio = np.zeros((3, len(knots)))
    # Clipping and the controls' own scatter double the variance of each bin.
    count, galactic = np.sum(~segment.missing) / frame / 2, np.exp(knots[1:]) < FOREGROUND_END
    for channel, (values, bins) in enumerate(zip(ratio, used, strict=True)):
        fit = partial(_whittle_fit, values[bins], basis[:, bins], count)
        below = max(ROUGHNESS, key=lambda r: fit(np.full(len(galactic), r))[0])
        fits = (fit(np.where(galactic, below, above)) for above in ROUGHNESS)
        log_ratio[channel] = max(fits, key=lambda result: result[0])[1]
    return Spectrum(segment.instrument, np.exp(knots), log_ratio, segment.spectrum.drift)


def _control_power(segment: Segment, frame: int) -> Float[Host, "channels bins"]:
    span, rng = segment.span, np.random.default_rng(0)
    controls = [
        coloured_noise(segment.spectrum, span.size, span.cadence, rng)[: segment.channels]
        for _ in range(CONTROLS)
    ]
    powers = on_threads(lambda x: _clipped_power(segment, segment.whiten(x), frame), controls)
    return np.mean(powers, axis=0)


def _clipped_power(
    segment: Segment, white: Float[Host, "channels length"], frame: int
) -> Float[Host, "channels bins"]:
    """The mean whitened periodogram over frames, without outliers and the emptiest frames."""

    def frames(series: Host) -> Host:
        windows = np.lib.stride_tricks.sliding_window_view(series, frame, axis=-1)
        return windows[..., :: frame // 3, :] * signal.windows.hann(frame, sym=False)

    exposure = (frames(~segment.missing) ** 2).sum(axis=-1)
    series = fft.irfft(segment.fourier(white))[:, : segment.span.size]
    power = np.abs(fft.rfft(frames(series)[:, exposure >= exposure.max() / 3])) ** 2
    return np.mean(power, axis=1, where=power <= CLIP * np.median(power, axis=1, keepdims=True))


def _whittle_fit(
    ratio: Float[Host, " bins"],
    basis: Float[Host, "knots bins"],
    count: float,
    roughness: Float[Host, " intervals"],
) -> tuple[float, Float[Host, " knots"]]:
    """The log evidence and the log of the mean ratio, for bins that average `count` periodograms.

    Noise whose spectrum is uncertain has the covariance of that mean, not of the best fit.
    """
    identity = np.eye(len(basis))
    curvature = np.diff(identity, 2, axis=0) / roughness[:-1, None]
    slope = np.diff(identity, axis=0) / roughness[:, None]
    penalty = curvature.T @ curvature + 0.1 * slope.T @ slope + 1e-4 * identity
    knots = np.full(len(basis), np.log(np.median(ratio)))
    for _ in range(100):
        scaled = count * ratio * np.exp(-knots @ basis)
        hessian = (basis * scaled) @ basis.T + penalty
        step = np.linalg.solve(hessian, basis @ (scaled - count) - penalty @ knots)
        knots += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-3:
            break
    cost = (
        np.sum(count * (knots @ basis + ratio * np.exp(-knots @ basis)))
        + knots @ penalty @ knots / 2
    )
    evidence = (np.linalg.slogdet(penalty)[1] - np.linalg.slogdet(hessian)[1]) / 2 - cost
    return float(evidence), knots + np.diag(np.linalg.inv(hessian)) / 2
