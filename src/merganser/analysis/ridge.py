"""Straightening the thin curved sheet on which the masses and spins lie."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from merganser.arrays import Array, Host

#: The poorly measured coordinates (δ, χ_a), and those that follow them (log chirp mass, χ_PN).
ALONG, ACROSS = [1, 3], [0, 2]
POWERS = [(i, j) for i in range(5) for j in range(5 - i) if i + j >= 2]


class Ridge(eqx.Module):
    """A shear of the first four coordinates by a polynomial in δ and χ_a. It preserves volume.

    The polynomial has no constant or linear term, so near `centre` nothing changes.
    """

    centre: Float[Array, " 2"]
    width: Float[Array, " 2"]
    coefficients: Float[Array, "terms 4"]

    @classmethod
    def flat(cls, centre: Float[Host, " 2"], width: Float[Host, " 2"]) -> Self:
        return cls(centre, width, np.zeros((len(POWERS), 4)))

    def straightened(self, crest: Float[Host, "rows 11"], weight: Float[Host, " rows"]) -> Self:
        """The ridge under which these points, in this one's coordinates, would lie in a plane."""
        u, v = ((crest[:, ALONG] - self.centre) / self.width).T
        design = np.stack([u**i * v**j for i, j in [*POWERS, (1, 0), (0, 1), (0, 0)]], axis=1)
        height = (crest - crest[0])[:, ACROSS]
        fit = np.linalg.lstsq(design * weight[:, None], height * weight[:, None], rcond=1e-5)[0]
        coefficients = np.array(self.coefficients)
        coefficients[:, ACROSS] += fit[: len(POWERS)]
        return replace(self, coefficients=coefficients)

    def bend(self, position: Float[Array, " 11"]) -> Float[Array, " 4"]:
        """Log chirp mass, δ, χ_PN and χ_a."""
        u, v = (position[1:4:2] - self.centre) / self.width
        terms = jnp.stack([u**i * v**j for i, j in POWERS])
        return position[:4] + (terms[:, None] * self.coefficients).sum(axis=0)
