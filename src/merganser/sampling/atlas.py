"""Two parameterizations of one space. What is narrow or curved in one may be easy in the other.

A point of a parameterization may stand for several positions, one on each of the atlas's sheets.
Chains move among points, under the mean density of their sheets.
"""

from abc import abstractmethod
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from merganser.arrays import Array, Host
from merganser.runtime import in_batches

PARAMETERIZATIONS = 2
#: The period of a coordinate that has none.
APERIODIC = 1e30

type Point = Float[Array, " n"]


class Atlas(eqx.Module):
    #: How many near-symmetries the posterior has, the identity included.
    images: eqx.AbstractClassVar[int]
    sheets: eqx.AbstractClassVar[int]

    @abstractmethod
    def enter(self, position: Point, parameterization: Array) -> tuple[Point, Array]:
        """The folded point, and a number of turns that picks the sheet of positions near it."""

    @abstractmethod
    def leave(self, point: Point, turns: Array, parameterization: Array) -> tuple[Point, Array]:
        """The position, and the log of the volume of all sheets over the point's."""

    @abstractmethod
    def turn(self, position: Point, count: Array) -> Point:
        """The same point, `count` sheets on."""

    @abstractmethod
    def torus(self, parameterization: Array) -> tuple[Point, Point]:
        """The centre and the period of each coordinate."""

    @abstractmethod
    def image(self, point: Point, parameterization: Array, index: Array) -> Point:
        """One of a group of maps that preserve volume. Index 0 is the identity."""

    @abstractmethod
    def blocks(self, parameterization: int) -> Bool[Host, "3 n"]:
        """Three sets of coordinates that are often almost independent of the rest."""

    @property
    def plain(self) -> Self:
        """Without what only helps chains. `Modes` are in its first parameterization."""
        return self

    def fold(self, point: Point, parameterization: Array) -> Point:
        centre, period = self.torus(parameterization)
        return point - period * jnp.round((point - centre) / period)


def enter(
    atlas: Atlas, positions: Float[Host, "rows n"], parameterization: int = 0
) -> tuple[Host, Host]:
    """Many points, with their turns."""
    shared = jax.device_put((atlas, np.array(parameterization)))
    return in_batches(lambda rows: _enter(*shared, rows), positions, size=512)


def leave(
    atlas: Atlas,
    points: Float[Host, "rows n"],
    turns: Float[Host, " rows"],
    parameterization: int = 0,
) -> tuple[Host, Host]:
    """Many positions and log volumes. A point that folding would move gets no volume."""
    shared = jax.device_put((atlas, np.array(parameterization)))
    return in_batches(lambda *rows: _leave(*shared, *rows), points, turns, size=512)


@jax.jit
def _enter(atlas: Atlas, parameterization: Array, positions: Array) -> tuple[Array, Array]:
    return jax.vmap(atlas.enter, (0, None))(positions, parameterization)


@jax.jit
def _leave(
    atlas: Atlas, parameterization: Array, points: Array, turns: Array
) -> tuple[Array, Array]:
    positions, log_volume = jax.vmap(atlas.leave, (0, 0, None))(points, turns, parameterization)
    inside = (jax.vmap(atlas.fold, (0, None))(points, parameterization) == points).all(axis=1)
    return positions, jnp.where(inside, log_volume, -jnp.inf)
