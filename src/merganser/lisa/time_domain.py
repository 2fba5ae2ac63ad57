"""A waveform model in the time domain, as the frequency-domain strains that the response takes.

The inspiral is transformed by the stationary phase approximation, with its first correction. That
fails near the merger, so the last few thousand M are transformed exactly, and the two are joined
where both hold. What a kink in the model leaks into the inspiral's band, or from negative
frequencies, is left out: about 2 × 10⁻⁴ of IMRPhenomTHM, and 10⁻³ with both spins near −1. Times
and frequencies are in units of the total mass, so no step depends on how long the data are.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from jaxtyping import Complex, Float, Inexact

from merganser.arrays import Array, Host, Scalar
from merganser.lisa.signal import smooth_step
from merganser.lisa.source import Mode, phasor
from merganser.lisa.traced_programs import storable
from merganser.lisa.waveform import Strain

#: A model is called at `TIMES`: knots evenly spaced in log time, then every step of the merger.
KNOT_SPACING, STEP, LENGTH = 0.1, 2.0, 2048
KNOTS = -152.0 * np.exp(KNOT_SPACING * np.arange(188))[::-1]
MERGER = np.arange(-200.0, 280.0, STEP)
TIMES = np.concatenate([KNOTS, MERGER])
#: The exact transform also takes these times, from the knots, and fades in over two thirds of them.
BEFORE_MERGER = MERGER[0] + STEP * np.arange(len(MERGER) - LENGTH, 0)
#: The two transforms are joined over the frequencies that are emitted between these times.
JOIN = -1000.0, -550.0
#: In the transform, over the peak of the (2,2) mode in time.
FAINT = 0.01
#: Where the higher modes' track stops, and over what range of log frequency.
REST, REST_WIDTH = 0.04, 0.15
#: The points of each interpolation, and of each finite difference.
POINTS, STENCIL = 6, 7


def _tracks() -> tuple[Float[Host, " n"], Host]:
    """The values of 2f/m that a table holds, closest at the ringdown, and their Fourier bins."""
    fine = np.geomspace(2e-5, 0.9, 4000)
    count = 10 * np.log(fine) + 60 * np.log1p(fine / 0.03) + 80 * np.tanh(fine / 0.2)
    bins = np.interp(np.arange(count[0], count[-1]), count, fine) * LENGTH * STEP / 2
    bins = np.unique(np.where(bins > 11, np.round(bins), bins))
    return 2 * bins / (LENGTH * STEP), np.round(bins).astype(int)


TRACKS, BINS = _tracks()
#: Without this, XLA computes a value again for each of its uses.
once = jax.lax.optimization_barrier


class Series(NamedTuple):
    """Each mode at `TIMES`, as h(t) = amplitude · exp(i m phase / 2).

    The phase is the (2,2) mode's, unwrapped, and rises until the merger at t = 0.
    """

    amplitude: Inexact[Array, "modes times"]
    phase: Float[Array, " times"]


@storable
class Table(NamedTuple):
    """A binary's total mass (s), and each mode's strain at `TRACKS` over its leading power law."""

    mass: Float[Array, ""]
    scaled: Strain


def transform(modes: tuple[Mode, ...], series: Series, mass: Scalar) -> Table:
    """H(f) = ½ ∫ h(t) exp(−2πift) dt. The (2,2) mode's amplitude is real."""
    half = np.array([[m / 2] for _, m in modes])
    early = Series(*(x[..., : len(KNOTS)] for x in series))
    log_rate, inspiral = once(_stationary_phase(half, early))
    inspiral = jax.tree.map(_interpolation(log_rate, np.log(TRACKS)), inspiral)
    approximate = once(_unscaled(inspiral, TRACKS))

    low, high = jnp.interp(-np.log(-np.array(JOIN)), -np.log(-_inner(KNOTS)), log_rate)
    share = once(ndtr(9.6 * ((np.log(TRACKS) - low) / (high - low) - 0.5)))
    exact = _late_spectra(modes, series) * phasor(half * approximate.phase)
    amplitude = once((1 - share) * approximate.amplitude + share * exact)
    faint = FAINT * jnp.abs(series.amplitude[0]).max()
    turn = once(jnp.unwrap(once(jnp.angle(amplitude[0]))))
    dominant = approximate.phase - turn
    # In its faint tail the (2,2) phase is erratic, so the other modes' track comes to rest before.
    resting = ndtr(np.log(TRACKS / REST) / REST_WIDTH)
    others = dominant + resting * (dominant[np.searchsorted(TRACKS, REST)] - dominant)
    phase = once(jnp.stack([dominant, *[others] * (len(modes) - 1)]))
    amplitude = once(amplitude * phasor(half * (phase - approximate.phase)))
    # The complex group delay, which fades to the track's where a mode is too faint to have its own.
    power = amplitude.real**2 + amplitude.imag**2 + faint**2
    own = amplitude.conj() * _slope(amplitude) * (1 / power)
    track = (1 - share) * approximate.time + share * _slope(phase) / (2 * np.pi)
    time = track + own * (0.5j / (np.pi * half))
    return Table(jnp.asarray(mass), _scaled(Strain(amplitude, phase, time), TRACKS))


def dominant_strain(table: Table, frequency: Float[Array, " n"]) -> Strain:
    strain = _read(table.mass, Strain(*(rows[0] for rows in table.scaled)), 2, frequency)
    return strain._replace(amplitude=strain.amplitude.real)


def higher_strains(
    modes: tuple[Mode, ...], table: Table, frequency: Float[Array, "modes n"]
) -> Strain:
    scaled, m = Strain(*(rows[1:] for rows in table.scaled)), np.array([m for _, m in modes[1:]])
    return jax.vmap(_read, (None, 0, 0, 0))(table.mass, scaled, m, frequency)


def _read(mass: Array, scaled: Strain, m: Array | int, frequency: Array) -> Strain:
    track = 2 / m * mass * frequency
    read = _interpolation(np.log(TRACKS), jnp.log(track))
    size, phase, time = _unscaled(Strain(*map(read, scaled)), track)
    return Strain(mass * size, m / 2 * phase, mass * time)


def _stationary_phase(half: Float[Host, "modes 1"], early: Series) -> tuple[Array, Strain]:
    """The log of the (2,2) frequency at the inner knots, and the scaled strains there."""
    a0, a1, a2 = (_derivative(early.amplitude, order) for order in range(3))
    p0, p1, p2, p3, p4 = (_derivative(early.phase, order) for order in range(5))
    bend = a2 - a1 * (p3 / p2) + a0 * (5 / 12 * (p3 / p2) ** 2 - p4 / (4 * p2))
    amplitude = (a0 + bend * (0.5j / (half * p2))) * (jnp.sqrt(np.pi / (4 * half * p2)) * (1 + 1j))
    rate, time = p1 / (2 * np.pi), _inner(KNOTS)
    return jnp.log(rate), _scaled(Strain(amplitude, p1 * time - p0, time), rate)


def _late_spectra(modes: tuple[Mode, ...], series: Series) -> Complex[Array, "modes tracks"]:
    near = np.flatnonzero(1.5 * BEFORE_MERGER[0] < KNOTS)
    with jax.ensure_compile_time_eval():
        weights = _interpolation(-np.log(-KNOTS[near]), -np.log(-BEFORE_MERGER))(np.eye(len(near)))
    fade = smooth_step(BEFORE_MERGER, BEFORE_MERGER[0], BEFORE_MERGER[0] / 3)

    def every_step(values: Array, fade: Array | float) -> Array:
        before = values[..., near[0] : len(KNOTS)] @ (weights * fade)
        return jnp.concatenate([before, values[..., len(KNOTS) :]], axis=-1)

    size = series.amplitude
    size = jax.lax.complex(*every_step(jnp.stack([size.real, size.imag]), fade))
    m = np.array([[m] for _, m in modes])
    spectra = jnp.fft.fft(size * phasor(m / 2 * every_step(series.phase, 1.0)))
    bins = np.minimum(m * BINS, LENGTH - 1)
    shift = np.exp(-2j * np.pi * bins * BEFORE_MERGER[0] / (LENGTH * STEP)) * (m * BINS < LENGTH)
    return spectra[np.arange(len(m))[:, None], bins] * (shift * STEP / 2)


def _scaled(strain: Strain, frequency: Array, sign: int = 1) -> Strain:
    root = jnp.exp(sign / 6 * jnp.log(frequency))
    return Strain(*(x * root**power for x, power in zip(strain, (7, 10, 16), strict=True)))


def _unscaled(strain: Strain, frequency: Array) -> Strain:
    return _scaled(strain, frequency, -1)


def _slope(values: Array) -> Array:
    return jnp.asarray(jnp.gradient(values, TRACKS, axis=-1))


def _inner(values: Array, shift: int = 0) -> Array:
    """At the knots that a stencil can be centred on."""
    return values[..., STENCIL // 2 + shift : len(KNOTS) - STENCIL // 2 + shift]


def _derivative(values: Array, order: int) -> Array:
    """In time. With D = d/d log|t|, it is D (D − 1) … (D − order + 1) / t^order."""
    shifts = np.arange(STENCIL) - STENCIL // 2
    taylor = np.array([(-KNOT_SPACING * shifts) ** k / math.factorial(k) for k in range(STENCIL)])
    wanted = np.polynomial.polynomial.polyfromroots(range(order))
    weights = np.linalg.solve(taylor, np.pad(wanted, (0, STENCIL - len(wanted))))
    total = sum(
        weight * _inner(values, shift)
        for weight, shift in zip(weights, shifts.tolist(), strict=True)
    )
    return total / _inner(KNOTS) ** order


def _interpolation(known: Array, wanted: Array) -> Callable[[Array], Array]:
    """Lagrange's, along the last axis. Values are constant beyond the ends."""
    known, at = jnp.asarray(known), jnp.clip(wanted, known[0], known[-1])
    first = jnp.clip(jnp.searchsorted(known, at) - POINTS // 2, 0, len(known) - POINTS)
    x = [known[first + i] for i in range(POINTS)]
    weights = [
        math.prod(at - x[j] for j in range(POINTS) if j != i)
        / math.prod(x[i] - x[j] for j in range(POINTS) if j != i)
        for i in range(POINTS)
    ]
    return lambda values: reduce(
        jnp.add, (jnp.asarray(values)[..., first + i] * weight for i, weight in enumerate(weights))
    )
