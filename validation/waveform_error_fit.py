"""Fit `error_shapes.SIZES` to the differences between models, and test values of `MIMICRY`.

    python -m validation.waveform_error_fit

Signals are in two long-wavelength channels over 22 hours, and linear in their parameters. Each
harmonic m counts on its own, and each pair of signals has its own log-normal scale.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from merganser.lisa.approximants import waveform_named
from merganser.lisa.error_shapes import KINDS, WIDTHS, Shapes, error_shapes
from merganser.lisa.instrument import Instrument
from merganser.lisa.noise import Spectrum, snr_density
from merganser.lisa.phenom import ringdown
from merganser.lisa.source import Binary, circular_amplitudes
from merganser.lisa.waveform import chirp_frequency

XAS, XHM, THM = "IMRPhenomXAS", "IMRPhenomXHM", "IMRPhenomTHM"
EOB, TEOB = "SEOBNRv4HM", "TEOBResumS"
#: The template, and the truth. The two EOB models count alike.
PAIRS = (XHM, THM), (THM, XHM), (XHM, EOB), (THM, EOB), (XAS, TEOB), (XAS, TEOB)
BINARIES, SEED, SNR = 36, 777, 2000
#: Strains are made at this total mass, and at these values of 2Mf/m.
MASS, SOLAR_SECONDS, TRACK = 2e6, 4.925491e-6, 0.005 * 40 ** (np.arange(-104, 240) / 239)
#: SEOBNRv4HM is too slow to start earlier than this.
EOB_START = 0.005
#: Finer than an analysis needs, or the fit would stick to their steps.
SCALES = np.geomspace(0.05, 20, 80)
#: Where each size starts, and the middle of its wide normal prior.
START = -3.5, 0.5
STEP = 1e-6


class Difference(NamedTuple):
    """At unit SNR: the products of the parameters' slopes, the shapes, and the error, in order.

    Time and phase are projected out. The slopes are along the widths of the parameters' priors.
    """

    shapes: Shapes
    gram: np.ndarray


def strains_of(binary, name):
    waveform, track = waveform_named(name), np.maximum(TRACK, EOB_START * (name == EOB))
    grids = [track * m / 2 / (MASS * SOLAR_SECONDS) for _, m in waveform.modes]
    return dict(zip(waveform.modes, waveform.dense(binary, grids), strict=True))


def draw_binaries():
    rng = np.random.default_rng(SEED)
    for _ in range(BINARIES):
        ratio = rng.uniform(0.1, 1)
        masses = MASS / (1 + ratio), MASS * ratio / (1 + ratio)
        binary = Binary.from_masses(*masses, *rng.uniform(-0.9, 0.9, 2))
        yield binary, {name: strains_of(binary, name) for name in (XAS, XHM, THM, EOB, TEOB)}


def difference(binary, strains, template, truth, rng):
    seconds = SOLAR_SECONDS * np.exp(rng.uniform(np.log(2e5), np.log(2.5e7)))
    angles = np.array([np.arccos(rng.uniform(-1, 1)), *rng.uniform(0, 2 * np.pi, 2)])
    sine, ours = rng.uniform(-1, 1), strains[template]
    antenna = np.array([[1, 1], [1j, -1j]]) * [(1 + sine) ** 2, (1 - sine) ** 2]
    modes = [mode for mode in ours if mode != (3, 2)]
    mode, half = np.repeat([range(len(modes)), [m / 2 for _, m in modes]], len(TRACK), axis=1)
    track, ring = np.tile(TRACK, len(modes)), np.exp(ringdown(binary)[0]) * MASS * SOLAR_SECONDS
    first = seconds * chirp_frequency(binary.chirp_mass * seconds / (MASS * SOLAR_SECONDS), 79_200)
    frequency, noise = track * half / seconds, Spectrum(Instrument(noise_levels="mojito"))
    # Far above its ringdown a model is its own artefacts.
    heard = (track > max(first, EOB_START * (truth == EOB))) & (track < 1.3 * float(ring))
    heard &= (frequency > 1e-4) & (frequency < 0.029)
    weight = np.sqrt(snr_density(1.0, frequency, noise)) * heard

    def seen(each, angles=angles):
        """Over the track of its own (2,2) mode."""
        total = np.zeros((2, len(modes), len(TRACK)), complex)
        for (ell, m), (amplitude, phase, _) in each.items():
            gain = antenna @ np.asarray(circular_amplitudes(((ell, m),), *angles))
            wave = gain * amplitude * np.exp(-1j * (phase - m / 2 * each[2, 2][1]))
            total[:, [own == m for _, own in modes]] += wave[:, None]
        return total.reshape(2, -1) * weight

    signal, odd = seen(ours), half % 1 > 0

    def change(each):
        other, lag = seen(each), np.tile(each[2, 2][1] - ours[2, 2][1], len(modes))
        other[:, odd] *= np.sign(np.vdot(signal[:, odd], other[:, odd]).real)
        return other - signal - 1j * half * lag * signal

    nearby = binary + STEP * np.diag([0.3 * binary.chirp_mass, -0.3, 0.5, 0.5])
    slopes = [change(strains_of(Binary(*row), template)) / STEP for row in nearby] + [signal]
    slopes += [(seen(ours, angles + STEP * axis) - signal) / STEP for axis in np.eye(2, 3)]
    shapes = error_shapes(signal, modes, mode.astype(int), half * track / float(ring))
    free = 1j * half * signal * np.array([track, track**0])[:, None]
    rows = np.concatenate([free, slopes, shapes.factors, [change(strains[truth])]])
    rows = rows.view(float).reshape(len(rows), -1) / np.linalg.norm(signal)
    axes = np.linalg.qr(rows[:2].T).Q
    rows = rows[2:] - rows[2:] @ axes @ axes.T
    return Difference(shapes._replace(factors=None), rows @ rows.T)


def differences_of(binaries):
    rng = np.random.default_rng(SEED)
    return [difference(*each, *pair, rng) for each in binaries for pair in PAIRS]


def cost(sizes, differences):
    """Minus the log evidence at the true parameters, and its gradient."""
    sizes = sizes.reshape(len(KINDS), len(WIDTHS), 2)
    gradient = (sizes - START) / 4
    total = 2 * (gradient**2).sum()
    for shapes, gram in differences:
        height, own = shapes.heights(sizes), SNR**2 * gram[-len(shapes.kind) - 1 : -1]
        variance, axes = np.linalg.eigh(own[:, -len(height) - 1 : -1] * np.outer(height, height))
        along, ratio = (height * own[:, -1]) @ axes, np.outer(SCALES**2, variance.clip(0))
        mean = SCALES[:, None] * along / (1 + ratio)
        terms = ((mean**2 * (1 + ratio) - np.log1p(ratio)).sum(axis=1) - np.log(SCALES) ** 2) / 2
        total -= special.logsumexp(terms)
        square = (mean @ axes.T) ** 2 + 1 / (1 + ratio) @ axes.T**2
        pull = 1 - special.softmax(terms) @ square
        np.add.at(gradient, (shapes.kind, shapes.width), np.c_[pull, pull * shapes.centre])
    return total, gradient.ravel()


def fit(differences):
    count = len(KINDS) * len(WIDTHS)
    options = {"jac": True, "bounds": [(-12, 2), (-2, 18)] * count, "options": {"maxiter": 60}}
    best = optimize.minimize(cost, np.tile(START, count), (differences,), **options)
    return best.x.reshape(len(KINDS), len(WIDTHS), 2)


def offsets(difference, heights, mimicry, snr, rng):
    """In one noise draw: how far the truth lies from each marginal (σ), and their widths."""
    count = len(difference.gram) - len(heights) - 1
    size = snr * np.r_[np.ones(count), heights, 1]
    gram = difference.gram * np.outer(size, size)
    variance, axes = np.linalg.eigh(gram[:-1, :-1])
    pull = gram[:-1, -1] + axes @ (np.sqrt(variance.clip(0)) * rng.standard_normal(len(axes)))
    variance, axes = np.linalg.eigh(gram[count:-1, count:-1])
    shared, along = gram[:count, count:-1] @ axes, pull[count:] @ axes
    scales = np.append(0, SCALES[::4])
    ratio = np.outer(scales**2, variance.clip(0))
    share = scales[:, None] ** 2 / (1 + ratio)
    precision = gram[:count, :count] + np.eye(count) - shared * share[:, None] @ shared.T
    pull = pull[:count] - share * along @ shared.T
    covariance = np.linalg.inv(precision)
    mean, variance = np.matvec(covariance, pull), covariance.diagonal(axis1=1, axis2=2)
    width = np.sqrt(variance + mimicry * (variance - variance[0]))
    terms = np.vecdot(mean, pull) + share @ along**2 - np.log1p(ratio).sum(axis=1)
    terms = (terms - np.linalg.slogdet(precision).logabsdet) / 2
    weights = special.softmax(
        terms + np.append(0, special.log_softmax(-(np.log(scales[1:]) ** 2) / 2))
    )
    tail = np.minimum(*(weights @ special.ndtr(sign * mean / width) for sign in (1, -1)))
    return -special.ndtri(tail)[:6], (weights @ width)[:6]


def coverage(differences, sizes, mimicry, snr):
    """The shares of sources beyond 4σ and of 90% intervals that hold, and the typical width."""
    rng = np.random.default_rng(SEED)
    sigma, width = np.stack(
        [offsets(x, x.shapes.heights(sizes), mimicry, snr, rng) for x in differences], axis=1
    )
    return np.mean(sigma.max(axis=1) > 4), np.mean(sigma < 1.645), np.exp(np.log(width).mean())


if __name__ == "__main__":
    differences = differences_of(draw_binaries())
    print((sizes := fit(differences)).round(1).tolist())
    for mimicry in (0, 1, 3):
        print(
            mimicry,
            [np.round(coverage(differences, sizes, mimicry, x), 3) for x in (100, 500, 3000)],
        )
