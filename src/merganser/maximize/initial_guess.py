"""From a trigger to coordinates, and to starting points for the first fit."""

from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Float

from merganser.arrays import Array, Host
from merganser.data.segment import Segment
from merganser.lisa.frames import constellation_axes
from merganser.lisa.noise import snr_density
from merganser.lisa.orbits import Orbit
from merganser.lisa.source import Binary, Source
from merganser.lisa.waveform import NODES, PHENOM_D, dense_strain
from merganser.parameters.coordinates import (
    DIMENSIONS,
    LATITUDE,
    LONGITUDE,
    NO_PIVOT,
    TIME,
    Coordinates,
    place,
)
from merganser.parameters.mass_spin_shear import MassSpinShear
from merganser.parameters.prior import Prior


@dataclass(frozen=True)
class Trigger:
    """An event: the templates that match it best, loudest first, and the loudest one's SNR."""

    binaries: Binary
    arrival_time: Float[Host, " candidates"]
    snr: float

    @property
    def binary(self) -> Binary:
        return Binary(*(float(np.asarray(column)[0]) for column in self.binaries))


def initial_guess(segment: Segment, trigger: Trigger, prior: Prior) -> tuple[Coordinates, Host]:
    """Coordinates whose pivot is where the signal is loudest, and a start for each template."""
    frequency = np.geomspace(*segment.band, 4096)
    amplitude, _, time = map(np.asarray, dense_strain(trigger.binary, frequency))
    emitted = trigger.arrival_time[0] + time
    heard = np.interp(emitted, segment.span.times, ~segment.missing, left=0, right=0) + 1e-6
    power = snr_density(amplitude * heard, frequency, segment.spectrum)
    pivot = np.abs(frequency - np.average(frequency, weights=power)).argmin()
    at_pivot = PHENOM_D.strains(trigger.binaries, np.full(NODES, frequency[pivot]))
    arrival = trigger.arrival_time + at_pivot.time[:, 0]

    axes, origin = _pose(segment.instrument.orbit(arrival[0] - 1e4, arrival[0] + 1e4), arrival[0])
    coordinates = Coordinates(
        prior=prior,
        shear=MassSpinShear.flat(np.zeros(2), np.ones(2)),
        epoch=np.array(arrival[0]),
        axes=np.asarray(axes),
        origin=np.asarray(origin),
        pivot_frequency=np.array(frequency[pivot]),
        snr=np.array(trigger.snr),
        centre=np.zeros(DIMENSIONS),
    )
    starts = np.zeros((len(arrival), DIMENSIONS))
    for start, binary in zip(starts, np.array(trigger.binaries).T, strict=True):
        source = Source(*map(float, (*binary, *np.ones(7))))
        start[:TIME] = np.asarray(place(coordinates, source, NO_PIVOT))[:TIME]
    starts[:, TIME] = arrival - arrival[0]
    starts[:, LONGITUDE] = np.arange(len(arrival)) * 5 * np.pi / 8
    starts[:, LATITUDE] = 0.6 * (-1) ** (np.arange(len(arrival)) // 2)
    return coordinates, starts


@jax.jit
def _pose(orbit: Orbit, time: Array) -> tuple[Array, Array]:
    return constellation_axes(orbit, time), jax.vmap(orbit.centre_along, (0, None))(np.eye(3), time)
