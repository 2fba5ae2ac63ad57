"""IMRPhenomTHM (arXiv:2004.08302, 2012.11923) from phentax, with Mojito's modes.

The (2,2) phase and time are zero at that mode's peak.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from ripplegw.constants import MPC, MTSUN, C

from merganser.arrays import Array
from merganser.lisa.source import Binary, phasor
from merganser.lisa.time_domain import TIMES, Series, Table, higher_strains, once, transform
from merganser.lisa.waveform import Strain

THM_MODES = ((2, 2), (2, 1), (3, 3), (4, 4))
#: Before this time, in units of the total mass, every amplitude is the inspiral's.
MERGING = -150.0
#: From a mode to a face-on strain.
FACE_ON = np.sqrt(5 / (4 * np.pi))


def phenom_thm(binary: Binary) -> Table:
    mass = (binary.mass_1 + binary.mass_2) * MTSUN
    amplitude, phase = _series(binary)
    return transform(THM_MODES, Series(amplitude * (FACE_ON * mass * C / MPC), phase), mass)


def thm_higher_modes(table: Table, frequency: Float[Array, "3 n"]) -> Strain:
    return higher_strains(THM_MODES, table, frequency)


def _series(binary: Binary) -> Series:
    from phentax import core  # It takes a second to import, and a stored trace does not need it.

    eta, track, sizes, phases = once(_coefficients(core, binary))
    dominant = core.imr_phase(TIMES, eta, track)
    x = (core.imr_omega(TIMES[: np.sum(TIMES < MERGING)], eta, track) / 2) ** (2 / 3)
    dominant, x = once((dominant, x))

    def amplitude(size: Any) -> jax.Array:
        pseudo = jnp.array([size.inspC1, size.inspC2, size.inspC3])
        inspiral = size.fac0, size.pn_real_coeffs, size.pn_imag_coeffs, pseudo
        merger = size.mergerC1, size.mergerC2, size.mergerC3, size.mergerC4, size.alpha1RD
        ringdown = size.c1_prec, size.c2_prec, size.c3, size.c4_prec, size.alpha1RD_prec
        late = TIMES[len(x) :]
        rising = core.amplitude._intermediate_ansatz_amplitude(late, *merger, size.tshift)
        falling = core.amplitude._ringdown_ansatz_amplitude(late, *ringdown, size.tshift)
        early = core.amplitude._inspiral_ansatz_amplitude(x, *inspiral)
        return jnp.append(early, jnp.where(late < size.tshift, rising, falling))

    def turn(own: Any) -> jax.Array:
        """A higher mode's phase, less that of its harmonic."""
        late, harmonic = TIMES[len(x) :], own.mode % 10 / 2 * dominant[len(x) :]
        return jnp.pad(core.imr_phase(late, eta, own) - harmonic, (len(x), 0)) - own.phoff

    first, others = amplitude(sizes[0]), jax.vmap(amplitude)(sizes[1])
    modes = jnp.vstack([jnp.abs(first), others.conj() * phasor(jax.vmap(turn)(phases))])
    return once(Series(modes, dominant - track.phiref0))


def _coefficients(core: Any, binary: Binary) -> tuple[Any, ...]:
    """η, and those of the (2,2) phase, of the amplitudes and of the other phases."""
    # At equal masses rounding could swap the bodies, but not their spins.
    masses = 1.0, jnp.minimum(binary.mass_ratio, 1 - 1e-6)
    model = core.internals._compute_waveform_params(
        *masses, binary.chi_1, binary.chi_2, 1.0, 0.0, 0.0, 0.0, 1.0, 1.0
    )
    # With both times given, nothing searches for the time of a frequency.
    model, track = core.compute_phase_coeffs_22(replace(model, Mt_min=-1.0, Mt_ref=0.0))
    model, track = once((model, track))

    def higher(mode: jax.Array) -> tuple[Any, Any]:
        size = once(core.compute_amplitude_coeffs_hm(model, track, mode))
        offsets = size.omegaCutPNAMP, size.phiCutPNAMP
        return _as_in_lal(size), core.compute_phase_coeffs_hm(model, track, *offsets, mode)

    sizes, phases = jax.lax.map(higher, np.array([10 * ell + m for ell, m in THM_MODES[1:]]))
    return model.eta, track, (core.compute_amplitude_coeffs_22(model, track), sizes), phases


def _as_in_lal(sizes: Any) -> Any:
    """Where a higher mode's ringdown rate c₂ is capped, LAL gives it the sign of −c₃.

    phentax always makes it negative, which puts a step in the waveform at the cap.
    """
    sign = jnp.where((sizes.c2_prec < 0) & (sizes.c3 < 0), -1, 1)
    c1 = sign * sizes.c1_prec
    c4 = sizes.ampPeak - c1 * jnp.tanh(sizes.c3)
    return replace(sizes, c1_prec=c1, c2_prec=sign * sizes.c2_prec, c4_prec=c4)
