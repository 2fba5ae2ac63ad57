"""From a trigger to a chart, and to starts for the first ascent."""

import jax
import numpy as np

from merganser.analysis.bank import snr_density
from merganser.analysis.chart import DIMENSIONS, LATITUDE, LONGITUDE, NO_PIVOT, TIME, Chart, place
from merganser.analysis.matched_filter import Trigger
from merganser.analysis.prior import Prior
from merganser.analysis.ridge import Ridge
from merganser.arrays import Array, Host
from merganser.data.segment import Segment
from merganser.lisa.frames import constellation_axes
from merganser.lisa.orbits import Orbit
from merganser.lisa.source import Source
from merganser.lisa.waveform import NODES, PHENOM_D, dense_strain


def first_guess(segment: Segment, trigger: Trigger, prior: Prior) -> tuple[Chart, Host]:
    """A chart whose pivot is where the signal is loudest, and a start for each template."""
    frequency = np.geomspace(*segment.band, 4096)
    amplitude, _, time = map(np.asarray, dense_strain(trigger.binary, frequency))
    emitted = trigger.arrival_time[0] + time
    heard = np.interp(emitted, segment.span.times, ~segment.missing, left=0, right=0) + 1e-6
    power = snr_density(amplitude * heard, frequency, segment.spectrum)
    pivot = np.abs(frequency - np.average(frequency, weights=power)).argmin()
    at_pivot = PHENOM_D.strains(trigger.binaries, np.full(NODES, frequency[pivot]))
    arrival = trigger.arrival_time + at_pivot.time[:, 0]

    axes, origin = _pose(segment.instrument.orbit(arrival[0] - 1e4, arrival[0] + 1e4), arrival[0])
    chart = Chart(
        prior=prior,
        ridge=Ridge.flat(np.zeros(2), np.ones(2)),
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
        start[:TIME] = np.asarray(place(chart, source, NO_PIVOT))[:TIME]
    starts[:, TIME] = arrival - arrival[0]
    starts[:, LONGITUDE] = np.arange(len(arrival)) * 5 * np.pi / 8
    starts[:, LATITUDE] = 0.6 * (-1) ** (np.arange(len(arrival)) // 2)
    return chart, starts


@jax.jit
def _pose(orbit: Orbit, time: Array) -> tuple[Array, Array]:
    return constellation_axes(orbit, time), jax.vmap(orbit.centre_along, (0, None))(np.eye(3), time)
