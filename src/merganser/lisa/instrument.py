"""What a data set says of the instrument, and the rough transfer function that follows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Bool, Complex, Float
from scipy.constants import c as SPEED_OF_LIGHT

from merganser.arrays import Host
from merganser.lisa.orbits import Orbit, OrbitModel

Generation = Literal["1.5", "2"]


@dataclass(frozen=True)
class Instrument:
    """The TDI generation, the orbits and the nominal arm length (m)."""

    generation: Generation = "2"
    orbits: OrbitModel = "keplerian"
    arm_length: float = 2.5e9

    @property
    def second_generation(self) -> Bool[Host, ""]:
        return np.array(self.generation == "2")

    def orbit(self, start: float, end: float) -> Orbit:
        return Orbit.fit(self.orbits, self.arm_length, start, end)

    def arm_phase(self, frequency: Float[Host, " n"]) -> Float[Host, " n"]:
        """2πfL/c."""
        return 2 * np.pi * frequency * self.arm_length / SPEED_OF_LIGHT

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
