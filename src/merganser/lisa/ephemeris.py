"""Where the spacecraft are: lisaorbits' analytic models, or a table from a file."""

import warnings
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from jaxtyping import Float
from scipy.constants import au as ASTRONOMICAL_UNIT
from scipy.constants import c as SPEED_OF_LIGHT
from scipy.interpolate import BSpline, make_interp_spline
from scipy.spatial.transform import Rotation

from merganser.arrays import Host
from merganser.errors import InputError

with warnings.catch_warnings():
    # lisaconstants warns that astropy 8 has another vacuum permeability, which orbits do not use.
    warnings.filterwarnings("ignore", "The following constants differ")
    import lisaorbits

type OrbitModel = Literal["keplerian", "equal_armlength"]

#: (receiver, sender) of each link, counting spacecraft from 0, and the LISA names of the same.
LINKS = ((0, 1), (1, 2), (2, 0), (1, 0), (2, 1), (0, 2))
LINK_NAMES = [10 * r + s + 11 for r, s in LINKS]
#: From ICRS axes to the ecliptic's.
FROM_ICRS = Rotation.from_euler("x", -84381.406 / 3600, degrees=True).as_matrix()


@dataclass(frozen=True)
class AnalyticOrbits:
    """A lisaorbits model with its nominal arm length (m)."""

    model: OrbitModel = "keplerian"
    arm_length: float = 2.5e9
    coverage = (-np.inf, np.inf)

    def at(self, time: Float[Host, " n"]) -> tuple[Float[Host, "n 3 3"], Float[Host, "n 6"]]:
        """Ecliptic positions (light seconds), and the travel time (s) of each of `LINKS`."""
        kinds = {
            "keplerian": lisaorbits.KeplerianOrbits,
            "equal_armlength": lisaorbits.EqualArmlengthOrbits,
        }
        orbits = kinds[self.model](L=self.arm_length, tt_order=1, ignore_shapiro=True)
        position = orbits.compute_position(time) @ FROM_ICRS.T / SPEED_OF_LIGHT
        return position, orbits.compute_ltt(time, LINK_NAMES)

    def during(self, start: float, end: float) -> Self:
        return self


@dataclass(frozen=True)
class TabulatedOrbits:
    """A spline through positions, good between the two times of `coverage`."""

    position: BSpline
    coverage: tuple[float, float]
    arm_length: float = AnalyticOrbits.arm_length

    @classmethod
    def through(cls, time: Float[Host, " n"], position: Float[Host, "n 3 3"]) -> Self:
        """From positions in metres, on ecliptic or ICRS axes."""
        ecliptic = position @ _to_ecliptic(position).T / SPEED_OF_LIGHT
        return cls(make_interp_spline(time, ecliptic, k=5), (float(time[0]), float(time[-1])))

    def at(self, time: Float[Host, " n"]) -> tuple[Float[Host, "n 3 3"], Float[Host, "n 6"]]:
        """The travel times are of first order in v/c, which leaves 0.2 µs."""
        position, (receiver, sender) = self.position(time), np.transpose(LINKS)
        arm = position[:, receiver] - position[:, sender]
        lead = np.vecdot(arm, self.position(time, 1)[:, sender])
        return position, np.linalg.norm(arm, axis=-1) + lead

    def during(self, start: float, end: float) -> Self:
        """With the mean arm length between two times."""
        travel = self.at(np.linspace(start, end, 16))[1]
        return replace(self, arm_length=float(travel.mean() * SPEED_OF_LIGHT))


type Ephemeris = AnalyticOrbits | TabulatedOrbits


def _to_ecliptic(position: Float[Host, "_ 3 3"]) -> Float[Host, "3 3"]:
    """The rotation that lays the orbit in the ecliptic.

    Orbit and Mojito files exist on ecliptic axes and on ICRS axes, and do not say which.
    """
    first, second = position[:2].mean(axis=1)
    normal = np.cross(first, second)
    for rotation in (np.eye(3), FROM_ICRS):
        flat = (rotation @ normal)[2] > 0.99 * np.linalg.norm(normal)
        if flat and 0.5 < np.linalg.norm(first) / ASTRONOMICAL_UNIT < 2:
            return rotation
    raise InputError(
        "The orbits do not circle the Sun in the ecliptic. Give barycentric positions in metres, "
        "on ICRS or ecliptic axes, or set [data] orbits."
    )
