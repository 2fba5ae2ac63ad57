"""A matched-filter search of the whole recording over the whole prior."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Complex, Float
from scipy import fft
from scipy.interpolate import CubicSpline

from merganser.analysis.bank import Templates, build_bank
from merganser.analysis.prior import Prior
from merganser.arrays import Array, Host
from merganser.data.conditioning import Band, Conditioning
from merganser.data.recording import Recording
from merganser.lisa.source import Binary
from merganser.progress import Progress
from merganser.runtime import in_batches

#: Gaussian noise passes this SNR less than once in 10⁴ searches of a week, and 10² of a year.
DETECTION_SNR = 8.0
BINS = 2**14
CHUNK = 327_680.0  # s; with BINS, the filter reaches 50 mHz and its output is sampled every 20 s
LONGEST_TEMPLATE, RINGDOWN = 80_000.0, 10_000.0  # s before and after the merger
CANDIDATES = 8


@dataclass(frozen=True)
class Trigger:
    """The loudest event: the templates that match it best, loudest first, and what each found."""

    binaries: Binary
    arrival_time: Float[Host, " candidates"]
    snr: Float[Host, " candidates"]
    templates: int

    @property
    def binary(self) -> Binary:
        return Binary(*(float(np.asarray(column)[0]) for column in self.binaries))


def search(recording: Recording, prior: Prior, band: Band, progress: Progress) -> Trigger:
    """Filter A and E, each with a free amplitude and phase, for every template and merger time."""
    span, instrument = recording.span, recording.instrument
    missing = np.isnan(recording.channels).any(axis=0)
    conditioning = Conditioning.build(missing, span.cadence, instrument, band)
    size = round(CHUNK / span.cadence)
    frequency = (np.arange(BINS) + 0.0) / (size * span.cadence)
    gain = np.interp(frequency, conditioning.frequency, conditioning.gain * conditioning.in_band)
    transfer = instrument.transfer(frequency) * (gain > 0)
    bank = build_bank(prior, instrument, band, LONGEST_TEMPLATE)
    nodes = np.log(bank.frequency)
    spline = CubicSpline(nodes, np.eye(len(nodes)))(np.log(np.clip(frequency, *band)))

    before, after = (int(x / span.cadence) for x in (LONGEST_TEMPLATE, RINGDOWN))
    weighed = np.pad(conditioning.weigh(recording.channels), [(0, 0), (before, 0)])
    shared = jax.device_put((np.clip(frequency, *band), spline, np.abs(transfer) * gain))
    lag = np.arange(BINS) * size / BINS
    found = []
    for first in range(0, span.size, size - before - after):
        progress("search", first / span.size)
        spectrum = fft.rfft(weighed[:, first : first + size], size)[:, :BINS]
        spectrum = np.pad(spectrum, [(0, 0), (0, BINS - spectrum.shape[1])])
        data = (spectrum * transfer.conj() * np.sqrt(2 / size)).astype(np.complex64)
        valid = (lag >= before) & (lag < min(size - after, span.size - first + before))
        snr, peak = in_batches(partial(_filter, data, valid, *shared), bank.templates, size=16)
        found.append((snr, span.start + (first - before + lag[peak]) * span.cadence))

    snr, time = max(found, key=lambda chunk: chunk[0].max())
    same_event = np.abs(time - time[snr.argmax()]) < RINGDOWN
    best = np.resize(np.argsort(-snr * same_event)[: same_event.sum()], CANDIDATES)
    binaries = Binary(*(np.asarray(column)[best] for column in bank.binaries))
    return Trigger(binaries, time[best], snr[best].astype(float), len(snr))


@jax.jit
def _filter(
    data: Complex[Array, "2 bins"],
    valid: Array,
    frequency: Float[Array, " bins"],
    spline: Float[Array, "bins nodes"],
    gain: Float[Array, " bins"],
    templates: Templates,
) -> tuple[Array, Array]:
    """Each template's highest SNR among the valid lags, and the index of that lag."""
    amplitude = templates.amplitude @ spline.T * frequency ** (-7 / 6)
    amplitude *= frequency >= templates.start[:, None]
    amplitude /= jnp.linalg.norm(amplitude * gain, axis=1, keepdims=True) + 1e-300
    cycles = templates.cycles @ spline.T * frequency ** (-5 / 3)
    phase = (2 * np.pi * (cycles - jnp.round(cycles))).astype(jnp.float32)
    size = amplitude.astype(jnp.float32)
    conjugate = jax.lax.complex(size * jnp.cos(phase), size * jnp.sin(phase))
    output = jnp.fft.ifft(conjugate[:, None] * data) * BINS
    power = (output.real**2 + output.imag**2).sum(axis=1) * valid
    return jnp.sqrt(power.max(axis=1)), power.argmax(axis=1)
