"""Straightening the thin curved sheet on which the masses and spins lie."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from merganser.arrays import Array, Host
from merganser.parameters.aligned_spin import MASSES_AND_SPINS

#: The poorly measured coordinates, and those that follow them.
ALONG, ACROSS = ("delta", "chi_a"), ("log_chirp_mass", "chi_pn")
POWERS = [(i, j) for i in range(6) for j in range(5) if 2 <= i + j <= 5 and (i + j < 5 or j < 2)]
TYPICAL_BEND = 0.05


class MassSpinShear(eqx.Module):
    """A shear of the intrinsic coordinates by a polynomial in δ and χ_a. It preserves volume.

    The polynomial has no constant or linear term, so near `centre` nothing changes.
    """

    centre: Float[Array, " 2"]
    width: Float[Array, " 2"]
    coefficients: Float[Array, "terms intrinsic"]

    @classmethod
    def flat(cls, centre: Float[Host, " 2"], width: Float[Host, " 2"]) -> Self:
        return cls(centre, width, np.zeros((len(POWERS), len(MASSES_AND_SPINS))))

    def through(
        self,
        profile: Float[Host, "rows intrinsic"],
        weight: Float[Host, " rows"],
        thickness: Float[Host, " 2"],
    ) -> Self:
        """The shear under which these points, in unsheared coordinates, would lie in a plane.

        A thick sheet says little of its bend and needs none, so its coefficients shrink.
        """
        u, v = ((profile[:, MASSES_AND_SPINS.indices(*ALONG)] - self.centre) / self.width).T
        design = np.stack([u**i * v**j for i, j in [*POWERS, (1, 0), (0, 1), (0, 0)]], axis=1)
        penalty = np.eye(len(POWERS), design.shape[1]) / TYPICAL_BEND
        coefficients = np.zeros(self.coefficients.shape)
        for column, size in zip(MASSES_AND_SPINS.indices(*ACROSS), thickness, strict=True):
            rows = np.vstack([design * weight[:, None], penalty * size])
            height = np.pad((profile - profile[0])[:, column] * weight, (0, len(POWERS)))
            coefficients[:, column] = np.linalg.lstsq(rows, height, rcond=1e-8)[0][: len(POWERS)]
        return replace(self, coefficients=coefficients)

    def bend(self, straight: Float[Array, " intrinsic"]) -> Float[Array, " intrinsic"]:
        """The unsheared values."""
        along = jnp.stack([straight[index] for index in MASSES_AND_SPINS.indices(*ALONG)])
        u, v = (along - self.centre) / self.width
        terms = jnp.stack([u**i * v**j for i, j in POWERS])
        return straight + (terms[:, None] * self.coefficients).sum(axis=0)

    def unbend(self, bent: Float[Array, " intrinsic"]) -> Float[Array, " intrinsic"]:
        return 2 * bent - self.bend(bent)
