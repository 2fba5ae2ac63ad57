"""The prior: isotropic, and uniform in log chirp mass, mass ratio, spins, distance and time."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from merganser.arrays import Array
from merganser.lisa.source import Binary, Values

Range = Float[Array, " 2"]


class Prior(NamedTuple):
    """The lowest and highest value of each bounded parameter."""

    chirp_mass: Range
    mass_ratio: Range
    chi_1: Range
    chi_2: Range
    luminosity_distance: Range
    coalescence_time: Range

    def excess(self, binary: Binary, distance: Values, time: Values) -> Float[Array, " 6"]:
        """How far outside its range each parameter lies, as a share of that range; 0 inside."""
        value = jnp.array([jnp.log(binary.chirp_mass), *binary[1:], distance, time])
        low, high = self._limits()
        return (jnp.maximum(low - value, 0) + jnp.maximum(value - high, 0)) / (high - low)

    def log_density(self) -> Float[Array, ""]:
        """The constant density in log chirp mass and the other five."""
        low, high = self._limits()
        return -jnp.log(high - low).sum()

    def binaries(self, unit: Float[np.ndarray, "4 rows"]) -> Binary:
        """Map the unit cube onto the binaries, preserving the prior."""
        low, high = np.array([np.log(self.chirp_mass), *self[1:4]]).T[..., None]
        log_mass, *others = low + unit * (high - low)
        return Binary(np.exp(log_mass), *others)

    def _limits(self) -> Float[Array, "2 6"]:
        return jnp.array([jnp.log(self.chirp_mass), *self[1:]]).T
