"""The (2,2) mode of IMRPhenomD (arXiv:1508.07253) from ripplegw, in the LDC's conventions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from ripplegw.constants import MPC, MTSUN, C
from ripplegw.waveforms.cbc.IMRPhenomD.IMRPhenomD import IMRPhenDAmplitude_NoCut, Phase, get_Amp0
from ripplegw.waveforms.cbc.IMRPhenomD.IMRPhenomD_QNMdata import fM_CUT
from ripplegw.waveforms.cbc.IMRPhenomD.IMRPhenomD_utils import (
    get_coeffs,
    get_transition_frequencies,
)

from merganser.arrays import Array, Host
from merganser.lisa.source import Binary, Values
from merganser.runtime import in_batches

#: Every caller asks for BATCH binaries at NODES frequencies each, so ripplegw compiles once.
BATCH, NODES = 128, 64


class Strain(NamedTuple):
    """h(f) = amplitude · exp(−i phase), in NumPy's Fourier sign, at 1 Mpc.

    `time` (s) is when the binary emits f. Phase and time are zero at the model's peak frequency.
    """

    amplitude: Float[Array, "*shape"]
    phase: Float[Array, "*shape"]
    time: Float[Array, "*shape"]


def cutoff_frequency(binary: Binary) -> Values:
    """Where the model ends (Hz)."""
    return fM_CUT / ((binary.mass_1 + binary.mass_2) * MTSUN)


def chirp_frequency(chirp_mass: Values, time_to_merger: Values) -> Values:
    """The frequency (Hz) at a time (s) before the merger, to leading order."""
    return (5 / (256 * time_to_merger)) ** (3 / 8) / (np.pi * (chirp_mass * MTSUN) ** (5 / 8))


def phenom_d(binary: Binary, frequency: Float[Array, " n"]) -> Strain:
    """The strain of one binary at any positive frequencies (Hz), with no cutoff."""
    # ripplegw takes the square root of 1 − 4η, which has no gradient at equal masses.
    binary = binary._replace(mass_ratio=jnp.minimum(binary.mass_ratio, 1 - 1e-6))
    theta = jnp.array([binary.mass_1, binary.mass_2, binary.chi_1, binary.chi_2])
    coefficients = get_coeffs(theta)
    transitions = get_transition_frequencies(theta, coefficients[5], coefficients[6])
    peak = transitions[3]

    points = jnp.append(frequency, peak)
    phase, slope = jax.jvp(
        lambda f: Phase(f, theta, coefficients, transitions), (points,), (jnp.ones_like(points),)
    )
    mass = (theta[0] + theta[1]) * MTSUN
    eta = binary.mass_ratio / (1 + binary.mass_ratio) ** 2
    leading = get_Amp0(frequency * mass, eta) * np.sqrt(5 / (16 * np.pi)) * mass**2 * C / MPC
    amplitude = leading * IMRPhenDAmplitude_NoCut(frequency, theta, coefficients, transitions)
    return Strain(
        amplitude=amplitude,
        phase=phase[:-1] - phase[-1] - slope[-1] * (frequency - peak),
        time=(slope[:-1] - slope[-1]) / (2 * np.pi),
    )


strain_batch = jax.jit(jax.vmap(phenom_d))


def strains(binaries: Binary, frequency: Float[Host, "*rows nodes"]) -> Strain:
    """The strain of each row's binary at NODES frequencies. Scalars serve every row."""
    *columns, _ = np.broadcast_arrays(*binaries, np.atleast_2d(frequency)[:, 0])
    grid = np.broadcast_to(frequency, (len(columns[0]), NODES))
    return in_batches(strain_batch, Binary(*columns), grid, size=BATCH)


def as_rows(frequency: Float[Host, " n"]) -> Float[Host, "rows nodes"]:
    """Fold a long grid into rows of NODES, repeating the last value to fill up."""
    return np.pad(frequency, (0, -len(frequency) % NODES), mode="edge").reshape(-1, NODES)


def dense_strain(binary: Binary, frequency: Float[Host, " n"]) -> Strain:
    """The strain of one binary on a grid of any length."""
    return Strain(*(np.ravel(x)[: len(frequency)] for x in strains(binary, as_rows(frequency))))
