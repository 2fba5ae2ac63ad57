"""The parameters of a binary, in the LDC's conventions."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Complex, Float

from merganser.arrays import Array

Values = Float[Array, "..."] | float


class Binary(NamedTuple):
    """What sets the waveform's shape. Masses are in the detector frame, in solar masses."""

    chirp_mass: Values
    mass_ratio: Values
    chi_1: Values
    chi_2: Values

    @classmethod
    def from_masses(cls, mass_1: float, mass_2: float, chi_1: float, chi_2: float) -> Self:
        """The heavier body becomes the first."""
        if mass_2 > mass_1:
            return cls.from_masses(mass_2, mass_1, chi_2, chi_1)
        return cls(
            (mass_1 * mass_2) ** 0.6 / (mass_1 + mass_2) ** 0.2, mass_2 / mass_1, chi_1, chi_2
        )

    @property
    def mass_1(self) -> Values:
        return self.chirp_mass * (1 + self.mass_ratio) ** 0.2 / self.mass_ratio**0.6

    @property
    def mass_2(self) -> Values:
        return self.mass_1 * self.mass_ratio


class Source(NamedTuple):
    """One source, or one for each row. Mpc, radians, and seconds at the barycentre."""

    chirp_mass: Values
    mass_ratio: Values
    chi_1: Values
    chi_2: Values
    luminosity_distance: Values
    inclination: Values
    polarization: Values
    phase: Values
    ecliptic_longitude: Values
    ecliptic_latitude: Values
    coalescence_time: Values

    @property
    def binary(self) -> Binary:
        return Binary(*self[:4])

    def take(self, index: int | Array) -> Self:
        """The chosen rows."""
        return jax.tree.map(lambda column: column[index], self)


def circular_amplitudes(source: Source) -> Complex[Array, "2"]:
    """Amplitudes (1/Mpc) of the two circular polarisations, in which the (2,2) signal is linear.

    a = (1 ∓ cos ι)² exp(∓2iψ − 2iφ) / 4D
    """
    sign = np.array([-1, 1])
    size = (1 + sign * jnp.cos(source.inclination)) ** 2 / (4 * source.luminosity_distance)
    return size * jnp.exp(2j * (sign * source.polarization - source.phase))


def unfold_symmetries(source: Source, rng: np.random.Generator) -> Source:
    """Give each row one of the four (ψ, φ) in [0, π) × [0, 2π) that make the same signal."""
    turn = rng.integers(4, size=np.shape(source.phase)) * np.pi / 2
    return source._replace(
        polarization=(source.polarization + turn) % np.pi, phase=(source.phase + turn) % (2 * np.pi)
    )
