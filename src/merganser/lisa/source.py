"""The parameters of a binary, in the LDC's conventions."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Complex, Float

from merganser.arrays import Array, Scalar
from merganser.lisa.traced_programs import storable

type Values = Float[Array, "..."] | float
type Pair = tuple[Array, Array]
#: The indices (l, m) of a spherical harmonic, with m > 0.
type Mode = tuple[int, int]


@storable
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

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """From values by name. Other names are ignored."""
        return cls(**{name: values[name] for name in cls._fields})

    @property
    def binary(self) -> Binary:
        return Binary(**{name: getattr(self, name) for name in Binary._fields})

    def take(self, index: int | Array) -> Self:
        """The chosen rows."""
        return jax.tree.map(lambda column: column[index], self)


def circular_amplitudes(
    modes: tuple[Mode, ...], inclination: Scalar, polarization: Scalar, phase: Scalar
) -> Complex[Array, "2 modes"]:
    """Each mode's two circular polarisations, in which the signal is linear.

    a = √(4π/5) ₋₂Y_lm(ι∓) exp(∓2iψ − imφ), with ι₋ = π − ι. The (2,2) has (1 ∓ cos ι)² / 4.
    """
    cosine, sine = jnp.cos(inclination / 2), jnp.sin(inclination / 2)
    size = jnp.array(
        [[_harmonic(mode, *pair) for mode in modes] for pair in ((sine, cosine), (cosine, sine))]
    )
    angle = np.array([[-2], [2]]) * polarization - np.array([m for _, m in modes]) * phase
    return phasor(angle, size)


def phasor(angle: Values, size: Values = 1.0) -> Complex[Array, "..."]:
    """size × exp(i angle)."""
    cosine, sine = cosine_and_sine(angle)
    return jax.lax.complex(size * cosine, size * sine)


@jax.custom_jvp
def cosine_and_sine(angle: Values) -> Pair:
    """As exact as the angle is, and several times as fast as XLA's, which take one value at a time.

    They are doubled from the Taylor series of half the angle, less its whole turns.
    """
    half = angle / 2 - np.pi * jnp.round(angle * (0.5 / np.pi))
    square, terms = half * half, 10 if half.dtype == jnp.float64 else 7
    cosine, sine = (
        reduce(
            lambda total, k: total * square + (-1) ** k / math.factorial(2 * k + odd),
            reversed(range(terms)),
            jnp.zeros_like(half),
        )
        for odd in (0, 1)
    )
    sine *= half
    return (cosine - sine) * (cosine + sine), 2 * cosine * sine


@cosine_and_sine.defjvp
def _turning(angles: tuple[Array], changes: tuple[Array]) -> tuple[Pair, Pair]:
    (cosine, sine), (change,) = cosine_and_sine(*angles), changes
    return (cosine, sine), (-sine * change, cosine * change)


def _harmonic(mode: Mode, cosine: Scalar, sine: Scalar) -> Scalar:
    """√(4π/5) ₋₂Y_lm from the half-angle's cosine and sine (arXiv:0709.0093, II.7)."""
    ell, m = mode
    norm = math.sqrt((2 * ell + 1) / 5 * math.comb(2 * ell, ell + 2) / math.comb(2 * ell, ell + m))
    return norm * sum(
        (-1) ** k
        * (math.comb(ell - 2, k) * math.comb(ell + 2, k + 2 - m))
        * cosine ** (2 * ell + m - 2 - 2 * k)
        * sine ** (2 * k + 2 - m)
        for k in range(max(0, m - 2), ell - 1)
    )
