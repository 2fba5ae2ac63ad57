"""Fit `error_shapes.SIZES` to the differences between waveform models, by maximum likelihood.

    python -m validation.waveform_error_fit

Signals are in two long-wavelength channels at SNR 2000, and each harmonic m counts on its own. Time
and phase are free, and each pair has its own scale, with the prior that an analysis gives it.
"""

import numpy as np
from scipy import optimize, special

from merganser.lisa.approximants import waveform_named
from merganser.lisa.error_shapes import KINDS, WIDTHS, error_shapes
from merganser.lisa.instrument import Instrument
from merganser.lisa.noise import Spectrum, snr_density
from merganser.lisa.phenom import ringdown
from merganser.lisa.source import Binary, circular_amplitudes

XHM, THM, EOB, TEOB = "IMRPhenomXHM", "IMRPhenomTHM", "SEOBNRv4HM", "TEOBResumS"
#: The template, and the truth.
PAIRS = (XHM, THM), (THM, XHM), (XHM, EOB), (THM, EOB), ("IMRPhenomXAS", TEOB)
START = -3.5, 0.5
BINARIES, SEED, SNR = 36, 777, 2000
#: Strains are made at this total mass, and at these values of 2Mf/m.
MASS, SOLAR_SECONDS, TRACK = 2e6, 4.925491e-6, np.geomspace(0.005, 0.2, 240)
#: Finer than an analysis needs, or the fit would stick to their steps.
SCALES = np.geomspace(0.05, 20, 80)


def strains_of(binary, name):
    waveform = waveform_named(name)
    grids = [TRACK * m / 2 / (MASS * SOLAR_SECONDS) for _, m in waveform.modes]
    return dict(zip(waveform.modes, waveform.dense(binary, grids), strict=True))


def draw_binaries():
    rng = np.random.default_rng(SEED)
    for _ in range(BINARIES):
        ratio = rng.uniform(0.1, 1)
        masses = MASS / (1 + ratio), MASS * ratio / (1 + ratio)
        binary = Binary.from_masses(*masses, *rng.uniform(-0.9, 0.9, 2))
        yield binary, {name: strains_of(binary, name) for name in {*np.ravel(PAIRS).tolist()}}


def difference(binary, ours, theirs, rng):
    """The shapes, and their products with each other and with the error, less time and phase."""
    seconds = SOLAR_SECONDS * np.exp(rng.uniform(np.log(5e5), np.log(2.5e7)))
    angles = np.arccos(rng.uniform(-1, 1)), *rng.uniform(0, 2 * np.pi, 2)
    sine = rng.uniform(-1, 1)
    antenna = np.array([[1, 1], [1j, -1j]]) * [(1 + sine) ** 2, (1 - sine) ** 2]
    modes = [mode for mode in ours if mode != (3, 2)]

    def harmonic(strains, m):
        """Over the track of its own (2,2) mode."""
        total = np.zeros((2, len(TRACK)), complex)
        for mode in (mode for mode in strains if mode[1] == m):
            amplitude, phase, _ = strains[mode]
            gain = antenna @ np.asarray(circular_amplitudes((mode,), *angles))
            total += gain * amplitude * np.exp(-1j * (phase - m / 2 * strains[2, 2][1]))
        frequency = TRACK * m / 2 / seconds
        density = snr_density(1.0, frequency, Spectrum(Instrument(noise_levels="mojito")))
        return total * np.sqrt(density * (frequency > 1e-4) * (frequency < 0.029))

    signal, other = (np.hstack([harmonic(x, m) for _, m in modes]) for x in (ours, theirs))
    mode, half = np.repeat([range(len(modes)), [m / 2 for _, m in modes]], len(TRACK), axis=1)
    track, odd = np.tile(TRACK, len(modes)), half % 1 > 0
    other[:, odd] *= np.sign(np.vdot(signal[:, odd], other[:, odd]).real)
    lag = np.tile(theirs[2, 2][1] - ours[2, 2][1], len(modes))
    error = other - signal - 1j * half * lag * signal

    ring = np.exp(float(ringdown(binary)[0])) * MASS * SOLAR_SECONDS
    shapes = error_shapes(signal, modes, mode.astype(int), half * track / ring)
    free = 1j * half * signal * np.array([track, track**0])[:, None]
    rows = np.concatenate([free, [error], shapes.factors]) * (SNR / np.linalg.norm(signal))
    # Further up a model is its own artefacts.
    rows = np.ascontiguousarray(rows[..., track < 1.3 * ring]).view(float).reshape(len(rows), -1)
    axes = np.linalg.qr(rows[:2].T).Q
    error, *columns = rows[2:] - rows[2:] @ axes @ axes.T
    return shapes._replace(factors=None), np.inner(columns, columns), np.inner(columns, error)


def cost(sizes, differences):
    """Minus the log evidence, and its gradient. Each size has a wide normal prior."""
    sizes = sizes.reshape(len(KINDS), len(WIDTHS), 2)
    gradient = (sizes - START) / 4
    total = 2 * (gradient**2).sum()
    for shapes, gram, overlap in differences:
        height = shapes.heights(sizes)
        variance, axes = np.linalg.eigh(gram * np.outer(height, height))
        along, ratio = (height * overlap) @ axes, np.outer(SCALES**2, variance.clip(0))
        mean = SCALES[:, None] * along / (1 + ratio)
        terms = (mean**2 * (1 + ratio) - np.log1p(ratio)).sum(axis=1) / 2 - np.log(SCALES) ** 2 / 2
        total -= special.logsumexp(terms)
        square = (mean @ axes.T) ** 2 + 1 / (1 + ratio) @ axes.T**2
        pull = 1 - special.softmax(terms) @ square
        np.add.at(gradient, (shapes.kind, shapes.width), np.c_[pull, pull * shapes.centre])
    return total, gradient.ravel()


def fit(binaries):
    rng = np.random.default_rng(SEED)
    differences = [
        difference(binary, strains[ours], strains[theirs], rng)
        for binary, strains in binaries
        for ours, theirs in PAIRS
    ]
    start = np.tile(START, len(KINDS) * len(WIDTHS))
    options = {
        "jac": True,
        "method": "L-BFGS-B",
        "bounds": [(-12, 2), (-2, 18)] * (len(start) // 2),
        "options": {"maxiter": 60, "ftol": 0},
    }
    best = optimize.minimize(cost, start, (differences,), **options)
    return best.x.reshape(len(KINDS), len(WIDTHS), 2)


if __name__ == "__main__":
    print(fit(draw_binaries()).round(1).tolist())
