"""The constellation's motion over a stretch of time, as polynomials that JAX can evaluate."""

from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from numpy.polynomial import chebyshev
from scipy.constants import day as DAY

from merganser.arrays import Array, Scalar
from merganser.lisa.ephemeris import Ephemeris
from merganser.lisa.source import Values


class Orbit(eqx.Module):
    """Positions (light seconds, ecliptic frame) and light travel times (s).

    Each is a Chebyshev series in (t − middle) / half_span, held constant outside that span.
    """

    middle: Float[Array, ""]
    half_span: Float[Array, ""]
    centre: Float[Array, "degree 3"]
    spacecraft: Float[Array, "degree 3 3"]
    links: Float[Array, "degree 6"]

    @classmethod
    def fit(cls, ephemeris: Ephemeris, start: float, end: float) -> Self:
        """Follow an ephemeris to a few microseconds, from `start` to `end` as far as it reaches."""
        start, end = np.clip([start, end], *ephemeris.coverage)
        middle, half_span = (start + end) / 2, (end - start) / 2
        terms = 8 + 2 * int(half_span / (25 * DAY))
        x = chebyshev.chebpts1(terms)
        position, travel = ephemeris.at(middle + half_span * x)
        centre = position.mean(axis=1)

        def through(values: np.ndarray) -> np.ndarray:
            return chebyshev.chebfit(x, values.reshape(terms, -1), terms - 1).reshape(values.shape)

        tables = (centre, position - centre[:, None], travel)
        return cls(np.array(middle), np.array(half_span), *map(through, tables))

    def centre_along(self, direction: Float[Array, "3"], time: Values) -> Float[Array, "..."]:
        """The component of the centre's position along a unit vector."""
        return self._evaluate(self.centre @ direction, time)

    def offsets(self, time: Scalar) -> Float[Array, "3 3"]:
        """Each spacecraft's position relative to the centre."""
        return self._evaluate(self.spacecraft, time)

    def offsets_along(self, axes: Float[Array, "3 3"], time: Values) -> Float[Array, "3 3 ..."]:
        """The offsets' components (second axis) along the rows of `axes`."""
        return self._evaluate(self.spacecraft @ axes.T, time)

    def travel_times(self, time: Values) -> Float[Array, "6 ..."]:
        """One for each of `LINKS`, at the time of reception."""
        return self._evaluate(self.links, time)

    def _evaluate(self, table: Float[Array, "degree ..."], time: Values) -> Float[Array, "..."]:
        x = jnp.clip((time - self.middle) / self.half_span, -1, 1)
        first, *rest = table.reshape(table.shape + (1,) * x.ndim)
        total, previous, current = first, jnp.ones_like(x), x
        for coefficient in rest:
            total = total + coefficient * current
            previous, current = current, 2 * x * current - previous
        return total
