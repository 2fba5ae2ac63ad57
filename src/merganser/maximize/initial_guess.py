"""From a trigger to coordinates, and to starting points for the first fit."""

from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Float

from merganser.arrays import Array, Host
from merganser.data.segment import Segment
from merganser.lisa.approximants import PHENOM_D, rough_strain
from merganser.lisa.frames import constellation_axes
from merganser.lisa.noise import snr_density
from merganser.lisa.orbits import Orbit
from merganser.lisa.source import Binary, Source
from merganser.parameters.aligned_spin import INTRINSIC, OBSERVED
from merganser.parameters.coordinates import NO_PIVOT, Coordinates, place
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
    amplitude, _, time = map(np.asarray, rough_strain(trigger.binary, frequency))
    emitted = trigger.arrival_time[0] + time
    heard = np.interp(emitted, segment.span.times, ~segment.missing, left=0, right=0) + 1e-6
    power = snr_density(amplitude * heard, frequency, segment.spectrum)
    pivot = np.abs(frequency - np.average(frequency, weights=power)).argmin()
    (at_pivot,) = PHENOM_D.strains(trigger.binaries, [frequency[[pivot]]])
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
        centre=np.zeros(len(OBSERVED)),
    )
    number = np.arange(len(arrival))
    spread = {
        "time": arrival - arrival[0],
        "longitude": number * 5 * np.pi / 8,
        "latitude": 0.6 * (-1) ** (number // 2),
    }
    starts = OBSERVED.pack(spread, default=0.0)
    for start, binary in zip(starts, np.array(trigger.binaries).T.tolist(), strict=True):
        source = Source.of(dict.fromkeys(Source._fields, 1.0) | Binary(*binary)._asdict())
        start[INTRINSIC] = np.asarray(place(coordinates, source, NO_PIVOT))[INTRINSIC]
    return coordinates, starts


@jax.jit
def _pose(orbit: Orbit, time: Array) -> tuple[Array, Array]:
    return constellation_axes(orbit, time), jax.vmap(orbit.centre_along, (0, None))(np.eye(3), time)
