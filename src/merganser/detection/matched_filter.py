"""Filtering a few days of A and E, each with a free amplitude and phase, through the whole bank."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Complex, Float
from scipy import fft
from scipy.interpolate import CubicSpline

from merganser.arrays import Array
from merganser.data.bursts import Slack
from merganser.data.conditioning import Band
from merganser.data.recording import Interval
from merganser.data.segment import Segment
from merganser.detection.template_bank import Templates, build_bank
from merganser.lisa.instrument import Instrument
from merganser.lisa.source import Binary
from merganser.maximize.initial_guess import Trigger
from merganser.parameters.prior import Prior
from merganser.runtime import in_batches

BINS, BATCH = 2**13, 32
CHUNK = 327_680.0  # s; with BINS, the filter reaches 25 mHz and its output is sampled every 40 s
LONGEST_TEMPLATE, RINGDOWN = 80_000.0, 10_000.0  # s before and after the merger
CANDIDATES = 8


class MatchedFilter:
    """The bank's templates on the frequency grid of one chunk."""

    def __init__(self, prior: Prior, instrument: Instrument, band: Band, cadence: float) -> None:
        self.size = round(CHUNK / cadence)
        self.frequency = np.arange(BINS) / (self.size * cadence)
        bank = build_bank(prior, instrument, band, LONGEST_TEMPLATE)
        self.binaries, self.templates = bank.binaries, len(bank.templates.start)
        inside, nodes = np.clip(self.frequency, *band), np.log(bank.frequency)
        spline = CubicSpline(nodes, np.eye(len(nodes)))(np.log(inside))
        shared = jax.device_put((inside, spline, instrument.transfer(inside)))
        self.conjugates = in_batches(
            lambda rows: _conjugates(rows, *shared), bank.templates, size=BATCH
        )

    def loudest(self, segment: Segment, times: Interval, slack: Slack) -> Trigger:
        """The best match among mergers within `times`. Its SNR is what exceeds the slack.

        The segment is at most a chunk long, and holds what a template at those times needs.
        """
        span, gain = segment.span, segment.gain_at(self.frequency)
        spectrum = fft.rfft(segment.dual(segment.white), self.size)[:, :BINS] * np.sqrt(
            2 / self.size
        )
        data = np.pad(spectrum, [(0, 0), (0, BINS - spectrum.shape[1])]) * (gain > 0) / gain.max()
        edges = (np.arange(BINS + 1) - 0.5) * self.size / BINS
        observed = np.diff(np.interp(edges, np.arange(span.size), np.cumsum(~segment.missing)))
        time = span.start + np.arange(BINS) * self.size * span.cadence / BINS
        shared = jax.device_put(
            (
                data.astype(np.complex64),
                (gain / gain.max()).astype(np.float32),
                fft.rfft(observed * BINS / self.size).astype(np.complex64),
                np.where((time >= times[0]) & (time < times[1]), slack(time), np.inf).astype("f4"),
            )
        )
        snr, peak = in_batches(lambda rows: _filter(rows, *shared), self.conjugates, size=BATCH)
        same_event = np.abs(time[peak] - time[peak[snr.argmax()]]) < RINGDOWN
        best = np.resize(np.argsort(-snr * same_event)[: same_event.sum()], CANDIDATES)
        binaries = Binary(*(np.asarray(column)[best] for column in self.binaries))
        return Trigger(binaries, time[peak[best]], float(snr.max()))


@jax.jit
def _conjugates(
    templates: Templates,
    frequency: Float[Array, " bins"],
    spline: Float[Array, "bins nodes"],
    transfer: Complex[Array, " bins"],
) -> Complex[Array, "rows bins"]:
    amplitude = templates.amplitude @ spline.T * frequency ** (-7 / 6) * jnp.abs(transfer)
    amplitude *= frequency >= templates.start[:, None]
    size = (amplitude / amplitude.max(axis=1, keepdims=True)).astype(jnp.float32)
    cycles = templates.cycles @ spline.T * frequency ** (-5 / 3) - jnp.angle(transfer) / (2 * np.pi)
    phase = (2 * np.pi * (cycles - jnp.round(cycles))).astype(jnp.float32)
    # Flushing the far ringdown to zero keeps slow subnormal numbers out of the transforms.
    size = jnp.where(size > 1e-8, size, 0)
    return jax.lax.complex(size * jnp.cos(phase), size * jnp.sin(phase))


@jax.jit
def _filter(
    conjugates: Complex[Array, "rows bins"],
    data: Complex[Array, "2 bins"],
    gain: Float[Array, "2 bins"],
    observed: Complex[Array, " half_bins"],
    slack: Float[Array, " bins"],
) -> tuple[Array, Array]:
    """Each template's highest SNR beyond the slack, and the index of that lag."""

    def square(x: Array) -> Array:
        return x.real**2 + x.imag**2

    norm = square(conjugates) @ gain.T**2 + 1e-30
    power = (square(jnp.fft.ifft(conjugates[:, None] * data)) / norm[..., None]).sum(axis=1)
    # The share of each template that falls on observed samples, for every lag.
    envelope = square(jnp.fft.ifft(conjugates * gain.mean(axis=0)))
    share = jnp.fft.irfft(jnp.fft.rfft(envelope) * observed) / (envelope.sum(1)[:, None] + 1e-30)
    snr = jnp.maximum(BINS * jnp.sqrt(power / jnp.maximum(share, 1e-5)) - slack, 0)
    return snr.max(axis=1), snr.argmax(axis=1)
