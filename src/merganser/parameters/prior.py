"""The prior: one independent distribution for each of a source's parameters."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from merganser.arrays import Array, Host
from merganser.lisa import cosmology
from merganser.lisa.source import Source, Values

type Shape = Literal["uniform", "log_uniform", "comoving_volume", "sine", "cosine", "fixed"]
#: For each shape: the function in which it is uniform, that function's slope, and its inverse.
_FORMS: dict[str, tuple[Callable[[Values], Values], ...]] = {
    "uniform": (jnp.asarray, jnp.ones_like, jnp.asarray),
    "log_uniform": (jnp.log, jnp.reciprocal, jnp.exp),
    "comoving_volume": (
        cosmology.comoving_volume,
        cosmology.comoving_volume_slope,
        cosmology.distance_holding,
    ),
    "sine": (lambda x: -jnp.cos(x), jnp.sin, lambda x: jnp.arccos(-x)),
    "cosine": (jnp.sin, jnp.cos, jnp.arcsin),
}
#: The range and shape that make each angle isotropic. The uniform ones are periodic.
ISOTROPIC: dict[str, tuple[float, float, Shape]] = {
    "inclination": (0.0, np.pi, "sine"),
    "polarization": (0.0, np.pi, "uniform"),
    "phase": (0.0, 2 * np.pi, "uniform"),
    "ecliptic_longitude": (0.0, 2 * np.pi, "uniform"),
    "ecliptic_latitude": (-np.pi / 2, np.pi / 2, "cosine"),
}


class Marginal(eqx.Module):
    """A shape between two limits. A fixed value is both limits."""

    low: Float[Array, ""]
    high: Float[Array, ""]
    shape: str = eqx.field(static=True)
    period: float = eqx.field(static=True)
    isotropic: bool = eqx.field(static=True)

    @classmethod
    def of(cls, name: str, low: float, high: float, shape: Shape) -> Self:
        _, period, natural = whole = ISOTROPIC.get(name, (0.0, 0.0, "fixed"))
        period *= natural == "uniform"
        isotropic = name in ISOTROPIC and (low, high, shape) == whole
        return cls(np.array(low, float), np.array(high, float), shape, period, isotropic)

    @property
    def fixed(self) -> bool:
        return self.shape == "fixed"

    def unless_fixed(self, value: Values) -> Values:
        return self.low if self.fixed else value

    def log_density(self, value: Values) -> Float[Array, ""]:
        """Normalised on the range, and carried on smoothly outside it."""
        forward, slope, _ = _FORMS[self.shape]
        return jnp.log(slope(value) / (forward(self.high) - forward(self.low)))

    def log_prob(self, value: Values) -> Float[Array, "..."]:
        """−∞ outside the range. A periodic range is taken as it is written."""
        return jnp.where(
            (value >= self.low) & (value <= self.high), self.log_density(value), -jnp.inf
        )

    def excess(self, value: Values) -> Float[Array, ""]:
        """How far outside the range a value lies, as a share of the range; 0 inside."""
        if self.fixed or self.isotropic:
            return jnp.zeros(())
        if self.period:
            value = value - self.period * jnp.round(
                (value - (self.low + self.high) / 2) / self.period
            )
        scale = jnp.log if self.shape == "log_uniform" else jnp.asarray
        low, high, value = scale(self.low), scale(self.high), scale(value)
        return (jnp.maximum(low - value, 0) + jnp.maximum(value - high, 0)) / (high - low)

    def in_range(self, values: Float[Host, " rows"]) -> Float[Host, " rows"]:
        """Periodic values within one period of `low`."""
        return self.low + (values - self.low) % self.period if self.period else values

    def quantile(self, share: Float[Host, " rows"]) -> Float[Host, " rows"]:
        if self.fixed:
            return np.full_like(share, self.low)
        forward, _, inverse = _FORMS[self.shape]
        low, high = np.asarray(forward(self.low)), np.asarray(forward(self.high))
        values = np.asarray(inverse(low + share * (high - low)))
        return values % self.period if self.period else values


class Prior(NamedTuple):
    """In the order of `Source`."""

    chirp_mass: Marginal
    mass_ratio: Marginal
    chi_1: Marginal
    chi_2: Marginal
    luminosity_distance: Marginal
    inclination: Marginal
    polarization: Marginal
    phase: Marginal
    ecliptic_longitude: Marginal
    ecliptic_latitude: Marginal
    coalescence_time: Marginal

    def excess(self, source: Source) -> Float[Array, " 11"]:
        return jnp.stack([each.excess(value) for each, value in zip(self, source, strict=True)])

    def log_density(self, source: Source) -> Float[Array, ""]:
        """Of the free parameters, with the angles' density counted relative to isotropy."""
        total = jnp.zeros(())
        for name, marginal, value in zip(self._fields, self, source, strict=True):
            if not (marginal.fixed or marginal.isotropic):
                total += marginal.log_density(value)
                if name in ISOTROPIC:
                    total -= Marginal.of(name, *ISOTROPIC[name]).log_density(value)
        return total

    def draw(self, rng: np.random.Generator) -> Source:
        return Source(*map(float, self.draws(1, rng).take(0)))

    def draws(self, count: int, rng: np.random.Generator) -> Source:
        return Source(*(each.quantile(rng.random(count)) for each in self))
