"""Directions on the sky, and the same angles in the ecliptic's and the constellation's frames."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Float

from merganser.arrays import Array, Scalar
from merganser.lisa.orbits import Orbit
from merganser.lisa.source import Source, Values


class Angles(NamedTuple):
    """Sky position and polarisation angle in some frame (rad)."""

    longitude: Values
    latitude: Values
    polarization: Values


def wave_basis(longitude: Scalar, latitude: Scalar) -> Float[Array, "3 3"]:
    """Rows k, u, v: the direction of travel, then west and north on the sky."""
    cos_l, sin_l = jnp.cos(longitude), jnp.sin(longitude)
    cos_b, sin_b = jnp.cos(latitude), jnp.sin(latitude)
    return jnp.array(
        [
            [-cos_b * cos_l, -cos_b * sin_l, -sin_b],
            [sin_l, -cos_l, 0.0],
            [-sin_b * cos_l, -sin_b * sin_l, cos_b],
        ]
    )


def rotate(angles: Angles, rotation: Float[Array, "3 3"]) -> Angles:
    """The same wave in the frame where a vector x has the components `rotation @ x`."""
    k, u, _ = wave_basis(angles.longitude, angles.latitude) @ rotation.T
    longitude = jnp.arctan2(-k[1], -k[0]) % (2 * jnp.pi)
    latitude = jnp.arctan2(-k[2], jnp.hypot(k[0], k[1]))
    _, west, north = wave_basis(longitude, latitude)
    turn = jnp.arctan2(u @ north, u @ west)
    return Angles(longitude, latitude, (angles.polarization + turn) % jnp.pi)


def constellation_axes(orbit: Orbit, time: Scalar) -> Float[Array, "3 3"]:
    """Rows x, y, z: z is the plane's northern normal, and x points away from spacecraft 1."""
    first, second, third = orbit.offsets(time)
    x = -first / jnp.linalg.norm(first)
    normal = jnp.cross(second - first, third - first)
    z = normal / jnp.linalg.norm(normal)
    return jnp.stack([x, jnp.cross(z, x), z])


def arrival_time(time: Values, k: Float[Array, "3"], orbit: Orbit) -> Values:
    """When the wavefront that passes the barycentre at `time` reaches the constellation."""
    return time + orbit.centre_along(k, time + orbit.centre_along(k, time))


def to_constellation(source: Source, orbit: Orbit) -> tuple[Values, Angles]:
    """The merger's arrival time, and the angles in the constellation's frame at that time."""
    ecliptic = Angles(source.ecliptic_longitude, source.ecliptic_latitude, source.polarization)
    k = wave_basis(ecliptic.longitude, ecliptic.latitude)[0]
    time = arrival_time(source.coalescence_time, k, orbit)
    return time, rotate(ecliptic, constellation_axes(orbit, time))


def to_barycentre(time: Scalar, angles: Angles, orbit: Orbit) -> tuple[Values, Angles]:
    """The inverse of `to_constellation`."""
    ecliptic = rotate(angles, constellation_axes(orbit, time).T)
    k = wave_basis(ecliptic.longitude, ecliptic.latitude)[0]
    return time - orbit.centre_along(k, time), ecliptic
