"""The LDC's flat cosmology: H0 = 67.1 km/s/Mpc, Ωm = 0.3175."""

import jax.numpy as jnp
import numpy as np
from scipy import integrate
from scipy.constants import c as SPEED_OF_LIGHT

from merganser.lisa.source import Values

_Z = np.geomspace(1, 1001, 20_000) - 1
_SLOPE = SPEED_OF_LIGHT / 67.1e3 / np.sqrt(0.3175 * (1 + _Z) ** 3 + 0.6825)
_COMOVING = integrate.cumulative_trapezoid(_SLOPE, _Z, initial=0)
_LUMINOSITY = (1 + _Z) * _COMOVING


def redshift(distance: Values) -> Values:
    """At a luminosity distance (Mpc)."""
    return np.interp(distance, _LUMINOSITY, _Z)


def comoving_volume(distance: Values) -> Values:
    """Within a luminosity distance, per steradian (Mpc³)."""
    return jnp.interp(distance, _LUMINOSITY, _COMOVING) ** 3 / 3


def comoving_volume_slope(distance: Values) -> Values:
    """The derivative of `comoving_volume`."""
    slope = _COMOVING**2 * _SLOPE / (_COMOVING + (1 + _Z) * _SLOPE)
    return jnp.interp(distance, _LUMINOSITY, slope)


def distance_holding(volume: Values) -> Values:
    """The inverse of `comoving_volume`."""
    return jnp.interp(jnp.cbrt(3 * volume), _COMOVING, _LUMINOSITY)
