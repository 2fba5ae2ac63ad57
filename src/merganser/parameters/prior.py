"""The prior: one independent distribution for each parameter."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from merganser.arrays import Array, Host
from merganser.lisa import cosmology
from merganser.lisa.source import Values
from merganser.parameters.space import Parameter, ParameterSpace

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
#: The range and shape that make each angle isotropic.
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
    def of(cls, parameter: Parameter, low: float, high: float, shape: Shape) -> Self:
        period, isotropic = (
            parameter.period or 0.0,
            (low, high, shape) == ISOTROPIC.get(parameter.name),
        )
        return cls(np.array(low, float), np.array(high, float), shape, period, isotropic)

    @property
    def fixed(self) -> bool:
        return self.shape == "fixed"

    @property
    def whole_period(self) -> bool:
        return bool(self.period and np.isclose(self.high - self.low, self.period, rtol=1e-9))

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

    def holds(self, value: Values) -> Bool[Array, ""]:
        """Whether a value, or any copy of a periodic one, lies in the range."""
        if self.isotropic and self.period:
            return jnp.isfinite(value)
        value = self.in_range(jnp.asarray(value))
        return (value >= self.low) & (value <= self.high)

    def nearest(self, value: Values) -> Float[Array, ""]:
        """A value just inside the range, for any other."""
        margin = 1e-9 * (self.high - self.low)
        return jnp.clip(jnp.nan_to_num(self.in_range(value)), self.low + margin, self.high - margin)

    def excess(self, value: Values) -> Float[Array, ""]:
        """How far outside the range a value lies, as a share of the range; 0 inside."""
        if self.fixed or self.isotropic:
            return jnp.zeros(())
        scale = jnp.log if self.shape == "log_uniform" else jnp.asarray
        low, high, value = scale(self.low), scale(self.high), scale(self.in_range(value))
        return (jnp.maximum(low - value, 0) + jnp.maximum(value - high, 0)) / (high - low)

    def in_range(self, values: Any) -> Any:
        """Periodic values, within half a period of the range's middle. In NumPy or in JAX."""
        if not self.period:
            return values
        return values - self.period * ((values - (self.low + self.high) / 2) / self.period).round()

    def quantile(self, share: Float[Host, " rows"]) -> Float[Host, " rows"]:
        if self.fixed:
            return np.full_like(share, self.low)
        forward, _, inverse = _FORMS[self.shape]
        low, high = np.asarray(forward(self.low)), np.asarray(forward(self.high))
        return np.asarray(inverse(low + share * (high - low)))


class Prior(eqx.Module):
    """A `Marginal` for each parameter of a space. Its functions take values by name."""

    space: ParameterSpace = eqx.field(static=True)
    marginals: dict[str, Marginal]

    @classmethod
    def of(cls, space: ParameterSpace, ranges: Mapping[str, tuple[float, float, Shape]]) -> Self:
        return cls(space, {x.name: Marginal.of(x, *ranges[x.name]) for x in space})

    def __getitem__(self, name: str) -> Marginal:
        return self.marginals[name]

    def items(self) -> list[tuple[str, Marginal]]:
        """In the space's order, which JAX does not keep in a dictionary."""
        return [(name, self[name]) for name in self.space.names]

    @property
    def free(self) -> list[str]:
        """The names of the parameters that are not fixed."""
        return [name for name, marginal in self.items() if not marginal.fixed]

    def unless_fixed(self, values: Mapping[str, Values]) -> dict[str, Values]:
        return {name: self[name].unless_fixed(value) for name, value in values.items()}

    def in_range(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Periodic values moved into their ranges, or nearest to them. Other names pass through."""
        return {
            name: self[name].in_range(value) if name in self.marginals else value
            for name, value in values.items()
        }

    def excess(self, values: Mapping[str, Values]) -> Float[Array, " n"]:
        return self.space.pack({name: x.excess(values[name]) for name, x in self.items()})

    def intrinsic_excess(self, excess: Float[Array, "rows n"]) -> Float[Host, " rows"]:
        """From each row's `excess`, the largest among the intrinsic parameters."""
        return np.asarray(excess)[:, self.space.mask(role="intrinsic")].max(axis=1, initial=0)

    def log_density(self, values: Mapping[str, Values]) -> Float[Array, ""]:
        """Of the free parameters, with the angles' density counted relative to isotropy."""
        total = jnp.zeros(())
        for name, marginal in self.items():
            if not (marginal.fixed or marginal.isotropic):
                total += marginal.log_density(values[name])
                if name in ISOTROPIC:
                    isotropic = Marginal.of(self.space[name], *ISOTROPIC[name])
                    total -= isotropic.log_density(values[name])
        return total

    def draws(self, count: int, rng: np.random.Generator) -> dict[str, Float[Host, " count"]]:
        return {name: marginal.quantile(rng.random(count)) for name, marginal in self.items()}
