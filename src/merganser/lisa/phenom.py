"""IMRPhenomD and IMRPhenomHM from ripplegw, mode by mode, in the LDC's conventions.

The (2,2) phase and time are zero at IMRPhenomD's peak frequency.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from ripplegw.constants import MPC, MSUN, MTSUN, C
from ripplegw.waveforms.cbc.IMRPhenomD import IMRPhenomD as D
from ripplegw.waveforms.cbc.IMRPhenomD import IMRPhenomD_utils as D_utils
from ripplegw.waveforms.cbc.IMRPhenomD import IMRPhenomHM as HM

from merganser.arrays import Array
from merganser.lisa.source import Binary
from merganser.lisa.waveform import Strain

HM_MODES = ((2, 1), (3, 3), (3, 2), (4, 4), (4, 3))
POLE_WIDTH = 0.06


def phenom_d(binary: Binary, frequency: Float[Array, " n"]) -> Strain:
    """The (2,2) mode of arXiv:1508.07253, at any positive frequencies (Hz)."""
    theta, coefficients, transitions = _phenom_d_fits(binary)
    peak = transitions[3]
    whole, slope = _with_slope(
        lambda f: D.Phase(f, theta, coefficients, transitions), jnp.append(frequency, peak)
    )
    phase = whole[:-1] - whole[-1] - slope[-1] * (frequency - peak)
    time = (slope[:-1] - slope[-1]) / (2 * np.pi)
    eta = theta[0] * theta[1] / (theta[0] + theta[1]) ** 2
    leading = D.get_Amp0(frequency * _seconds(theta), eta) * _unit(theta)
    shape = D.IMRPhenDAmplitude_NoCut(frequency, theta, coefficients, transitions)
    return Strain(leading * shape, phase, time)


def phenom_hm(binary: Binary, frequency: Float[Array, "5 n"]) -> Strain:
    """HM_MODES of arXiv:1708.00404, each on its own row of frequencies.

    Their relative phases depend on the reference frequency. As in lisabeta, it is the peak.
    """
    theta, coefficients, transitions = _phenom_d_fits(binary)
    mass, peak = _seconds(theta), transitions[3]
    # ripplegw takes the second row of this table for the (2,2) mode.
    table = np.array([HM_MODES[0], (2, 2), *HM_MODES[1:]])
    spins = 0.0, 0.0, theta[2], 0.0, 0.0, theta[3]
    model = HM.init_PhenomHM_Storage({}, *theta[:2] * MSUN, *spins, None, 0.0, peak, 0.0, table)
    model |= {
        "_theta": theta,
        "_M_s": mass,
        "_PhenomD_coeffs": coefficients,
        "_PhenomD_transition_freqs": transitions,
    }
    at_peak, slope = jax.jvp(
        lambda f: D.Phase(f, theta, coefficients, transitions), (peak,), (1.0,)
    )

    def mode(f: Array, ell: Array, m: Array) -> Strain:
        phase, own_slope = _with_slope(lambda x: HM.IMRPhenomHMPhase(x * mass, model, ell, m), f)
        return Strain(
            HM.IMRPhenomHMAmplitude(f * mass, model, ell, m) * _unit(theta),
            phase - slope * (f - peak) - m / 2 * at_peak,
            (own_slope - slope) / (2 * np.pi),
        )

    strain = jax.vmap(mode)(frequency, *np.array(HM_MODES).T)
    amplitude = (
        jnp.asarray(strain.amplitude).at[0].multiply(_without_pole(frequency[0] * mass, theta))
    )
    return strain._replace(amplitude=amplitude)


def _without_pole(frequency: Float[Array, " n"], theta: Float[Array, " 4"]) -> Float[Array, " n"]:
    """The (2,1) amplitude is divided by a post-Newtonian series, which this keeps from zero.

    At equal masses and unequal spins that series vanishes near M f = 0.15. The spike there is no
    part of a real signal, and too narrow for any nodes.
    """
    series, leading = (
        HM.IMRPhenomHMOnePointFiveSpinPN(2 * m * frequency, 2, m, *theta) for m in (1, 2)
    )
    last_term = np.sqrt(2) / 6 * (theta[2] - theta[3]) * (4 * np.pi * frequency) ** (4 / 3)
    return (1 + (POLE_WIDTH * last_term * leading / (series + 1e-30)) ** 4) ** -0.25


def ringdown(binary: Binary) -> Float[Array, " 2"]:
    """The log of the (2,2) ringdown's frequency (Hz), and a measure of its damping.

    Both are rough and smooth: the fit of gr-qc/0512160, table VIII, at IMRPhenomD's final spin.
    """
    ratio, mass = binary.mass_ratio, (binary.mass_1 + binary.mass_2) * MTSUN
    eta = ratio / (1 + ratio) ** 2
    spin = (binary.chi_1 + ratio**2 * binary.chi_2) / (1 + ratio) ** 2
    damping = (1 - jnp.minimum(D_utils.FinalSpin0815_s(eta, spin), 0.998)) ** 0.1292
    mass *= 1 - D_utils.EradRational0815(eta, binary.chi_1, binary.chi_2)
    return jnp.array([jnp.log((1.5251 - 1.1568 * damping) / (2 * np.pi * mass)), damping])


def _theta(binary: Binary) -> Float[Array, " 4"]:
    # ripplegw takes the square root of 1 − 4η, which rounding can make negative at equal masses.
    binary = binary._replace(mass_ratio=jnp.minimum(binary.mass_ratio, 1 - 1e-6))
    return jnp.array([binary.mass_1, binary.mass_2, binary.chi_1, binary.chi_2])


def _seconds(theta: Float[Array, " 4"]) -> Float[Array, ""]:
    return (theta[0] + theta[1]) * MTSUN


def _unit(theta: Float[Array, " 4"]) -> Float[Array, ""]:
    """From a mode in units of the total mass to a face-on strain at 1 Mpc."""
    return np.sqrt(5 / (16 * np.pi)) * _seconds(theta) ** 2 * C / MPC


def _phenom_d_fits(binary: Binary) -> tuple[Array, Array, tuple]:
    theta = _theta(binary)
    coefficients = D_utils.get_coeffs(theta)
    return theta, coefficients, D_utils.get_transition_frequencies(theta, *coefficients[5:7])


def _with_slope(function: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
    return jax.jvp(function, (x,), (jnp.ones_like(x),))
