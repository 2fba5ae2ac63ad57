"""What a data set says of the instrument, and the rough transfer function that follows."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from jaxtyping import Bool, Complex, Float
from scipy.constants import c as SPEED_OF_LIGHT

from merganser.arrays import Host
from merganser.lisa.ephemeris import AnalyticOrbits, Ephemeris
from merganser.lisa.orbits import Orbit

type Generation = Literal["1.5", "2"]
type NoiseLevels = Literal["ldc", "mojito"]

#: Rows A, E and T in terms of X, Y, Z.
TO_AET = np.array([[-1, 0, 1], [1, -2, 1], [1, 1, 1]]) / np.sqrt([[2], [6], [3]])


@dataclass(frozen=True)
class Instrument:
    """`epoch` is the TCB date from which mission times count, if the data say."""

    generation: Generation = "2"
    orbits: Ephemeris = field(default_factory=AnalyticOrbits)
    noise_levels: NoiseLevels = "ldc"
    epoch: str = ""

    @property
    def second_generation(self) -> Bool[Host, ""]:
        return np.array(self.generation == "2")

    def orbit(self, start: float, end: float) -> Orbit:
        return Orbit.fit(self.orbits, start, end)

    def arm_gains(self, time: Float[Host, " n"]) -> Float[Host, "3 n"]:
        """How unequal arms scale X, Y, Z at long wavelengths. Their mean is 1."""
        travel = self.orbits.at(time)[1].T
        ahead = travel[:3] + travel[3:]
        behind = np.roll(ahead, 1, axis=0)
        gains = ahead * behind * (ahead + behind) ** int(self.second_generation)
        return gains / gains.mean(axis=0)

    def mixing(self, time: float) -> Float[Host, "3 3"]:
        """A, E and T in terms of X, Y, Z, with T corrected for unequal arms.

        The plain T picks up the noise of A and E, over 100 times its own at low frequencies.
        Dividing out the arms' gains leaves a channel that is independent of them.
        """
        return np.vstack([TO_AET[:2], TO_AET[2] / self.arm_gains(np.array([time]))[:, 0]])

    def arm_phase(self, frequency: Float[Host, " n"]) -> Float[Host, " n"]:
        """2πfL/c."""
        return 2 * np.pi * frequency * self.orbits.arm_length / SPEED_OF_LIGHT

    def envelope(self, frequency: Float[Host, " n"]) -> Complex[Host, " n"]:
        """The power law and delay of the response at long wavelengths, up to a constant."""
        x = self.arm_phase(frequency)
        return x**3 * np.exp(-4j * x) if self.second_generation else x**2 * np.exp(-2j * x)

    def transfer(self, frequency: Float[Host, " n"]) -> Complex[Host, " n"]:
        """The envelope with the TDI nulls: what the response shares across the sky."""
        x = self.arm_phase(frequency) / np.pi
        return self.envelope(frequency) * np.sinc(x) * np.sinc(2 * x * self.second_generation)

    def near_null(self, frequency: Float[Host, " n"]) -> Bool[Host, " n"]:
        """Where TDI cancels signal and noise alike, so that an equal-arm spectrum is wrong."""
        x = self.arm_phase(frequency) * (2 if self.second_generation else 1)
        return (x > 1) & (np.abs(np.sin(x)) < 0.1)
