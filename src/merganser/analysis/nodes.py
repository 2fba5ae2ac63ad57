"""A few frequency nodes, and one matrix from them to the whitened signal.

Near a reference binary the ratio of two waveforms is smooth, mode by mode, so splines through the
nodes give the whole signal. The splines, the inverse Fourier transform and the conditioning are
linear. They fold into a matrix whose output is the signal in an orthonormal basis, where noise is
white.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Complex, Float
from scipy.interpolate import CubicSpline

from merganser.arrays import Host
from merganser.data.conditioning import Band
from merganser.data.segment import Segment
from merganser.lisa.phenom import Strain
from merganser.lisa.signal import CUTOFF_END, FourierGrid, fade_out, smooth_step
from merganser.lisa.source import Binary
from merganser.lisa.waveform import HIGHER_NODES, Waveform, cutoff_frequency, dense_strain

#: Higher modes vanish for some binaries. Their carriers keep this much, in noise units.
CARRIER_FLOOR = 3.0


class Reference(NamedTuple):
    """What the nodes are centred on. `arrival` is when the merger reaches the constellation."""

    waveform: Waveform
    binary: Binary
    arrival: float
    snr: float


@dataclass(frozen=True)
class NodeBasis:
    """The whitened signal is [Re r, Im r] @ matrix @ vectors, for r = signal / carrier.

    `frequency` is laid out as the waveform takes it. Its first is the pivot, which has no weight.
    """

    grid: FourierGrid
    frequency: Float[Host, " nodes"]
    carrier: Complex[Host, " nodes"]
    matrix: Float[Host, "channels parts parts"]
    vectors: Float[Host, "channels parts length"]

    @classmethod
    def build(cls, segment: Segment, reference: Reference, pivot: float) -> Self:
        waveform, binary, arrival, _ = reference
        span, high = segment.span, segment.band[1]
        grid = FourierGrid.around(span, float(binary.chirp_mass), arrival)
        ceiling = min(1.1 * high, 0.5 / span.cadence)
        tops = [CUTOFF_END * float(cutoff_frequency(binary, mode)) for mode in waveform.modes]
        grids = [grid.frequency(min(top, ceiling)) for top in tops]

        nodes, series = [], []
        for mode, count, dense, strain in zip(
            waveform.modes,
            np.subtract(waveform.counts, np.arange(len(tops)) == 0),
            grids,
            _carriers(segment, reference, grids),
            strict=True,
        ):
            time = arrival + np.maximum.accumulate(strain.time)
            fade = grid.fade_in(time) * smooth_step(dense, 1.1 * high, 1.02 * high)
            fade *= fade_out(binary, mode, dense)
            if arrival > span.end + grid.lead:
                fade *= smooth_step(time, span.end + grid.lead, span.end + 0.2 * grid.lead)
            ringdown = dense[np.argmax(strain.time)]
            nodes.append(_place_nodes(dense, fade, ringdown, count, segment.band))
            spline = CubicSpline(np.log(nodes[-1]), np.eye(count))
            spectra = spline(np.log(np.clip(dense, *nodes[-1][[0, -1]]))).T
            spectra = spectra * (strain.amplitude * fade)
            series.append(grid.to_time(np.stack([spectra, 1j * spectra])))
        rows = np.concatenate([np.zeros((2, 1, span.size)), *series], axis=1).reshape(-1, span.size)
        with ThreadPoolExecutor() as pool:
            parts = pool.map(lambda c: _orthonormalise(c.whiten(rows)), segment.conditioning)
            matrix, vectors = map(np.array, zip(*parts, strict=True))
        nodes[0] = np.append(pivot, nodes[0])
        carrier = [strain.amplitude for strain in _carriers(segment, reference, nodes)]
        return cls(grid, np.concatenate(nodes), np.concatenate(carrier), matrix, vectors)

    def coordinates(self, white: Float[Host, "channels length"]) -> Float[Host, " size"]:
        """The part of a whitened series that a signal could explain."""
        return (self.vectors @ white[..., None]).ravel()


def _carriers(segment: Segment, reference: Reference, grids: list[Host]) -> list[Strain]:
    """Each mode of the reference on its grid, with its whole carrier as the amplitude."""
    waveform, binary, arrival, snr = reference
    carriers = []
    for mode, frequency, strain in zip(
        waveform.modes, grids, waveform.dense(binary, grids), strict=True
    ):
        size = np.abs(strain.amplitude)
        if mode != (2, 2):
            floor = dense_strain(binary, 2 * frequency / mode[0]).amplitude * CARRIER_FLOOR / snr
            size = np.hypot(size, floor)
        delay = 2 * np.pi * frequency * (arrival - segment.span.start)
        turn = np.exp(1j * (np.angle(strain.amplitude) - strain.phase - delay))
        carriers.append(
            strain._replace(amplitude=size * turn * segment.instrument.envelope(frequency))
        )
    return carriers


def _place_nodes(
    frequency: Float[Host, " n"], fade: Float[Host, " n"], ringdown: float, count: int, band: Band
) -> Float[Host, " count"]:
    """Even in log frequency, but closer at the ringdown, where ratios vary most.

    Higher modes have a kink there and fewer nodes, so they crowd it more and spare few for below
    the band.
    """
    high = frequency[::-1][np.argmax(fade[::-1] > 1e-6)]
    low = min(frequency[np.argmax(fade > 0.01)], 0.99 * high)
    x = np.linspace(np.log(low), np.log(high), 1000)
    crowding, width, unheard = (10, 0.25, 0.2) if count == HIGHER_NODES else (3, 0.35, 1)
    density = 1 + crowding / (1 + ((x - np.log(ringdown)) / width) ** 2)
    below = np.cumsum(density * np.where(x < np.log(band[0]), unheard, 1))
    return np.exp(np.interp(np.linspace(below[0], below[-1], count), below, x))


def _orthonormalise(rows: Float[Host, "parts length"]) -> tuple[Host, Host]:
    """rows = matrix @ vectors. Directions lost to rounding get zero vectors."""
    gram = rows @ rows.T
    scale = np.sqrt(np.diag(gram)) + 1e-300
    variance, axes = np.linalg.eigh(gram / scale / scale[:, None])
    size = np.sqrt(np.maximum(variance, 0)) * (variance > 1e-13)
    inverse = axes.T * (np.diag(gram) > 0) / scale / np.where(size > 0, size, np.inf)[:, None]
    return scale[:, None] * axes * size, inverse @ rows
