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
from merganser.data.segment import Segment
from merganser.lisa.phenom import Strain
from merganser.lisa.signal import CUTOFF_END, FourierGrid, fade_out, smooth_step
from merganser.lisa.source import Binary
from merganser.lisa.waveform import Waveform, cutoff_frequency, dense_strain

#: Higher modes vanish for some binaries. Their carriers keep this much, in noise units.
CARRIER_FLOOR = 3.0
NODES_AT_ONCE = 8


class Reference(NamedTuple):
    """What the nodes are centred on. `arrival` is when the merger reaches the constellation."""

    waveform: Waveform
    binary: Binary
    arrival: float
    snr: float


@dataclass(frozen=True)
class NodeBasis:
    """The whitened signal is [Re r, Im r] @ rows, for r = signal / carrier.

    `matrix` takes the same to its coordinates in the orthonormal basis `inverse` @ `rows`.
    `frequency` is laid out as the waveform takes it. Its first is the pivot, which has no weight.
    """

    grid: FourierGrid
    frequency: Float[Host, " nodes"]
    carrier: Complex[Host, " nodes"]
    matrix: Float[Host, "channels parts parts"]
    inverse: Float[Host, "channels parts parts"]
    rows: Float[Host, "channels parts length"]

    @classmethod
    def build(cls, segment: Segment, reference: Reference, pivot: float) -> Self:
        waveform, binary, arrival, _ = reference
        span, high = segment.span, segment.band[1]
        grid = FourierGrid.around(span, float(binary.chirp_mass), arrival)
        ceiling = min(1.1 * high, 0.5 / span.cadence)
        tops = [CUTOFF_END * float(cutoff_frequency(binary, mode)) for mode in waveform.modes]
        grids = [grid.frequency(min(top, ceiling)) for top in tops]

        carriers = _carriers(segment, reference, grids)
        ringdowns = [x[np.argmax(strain.time)] for x, strain in zip(grids, carriers, strict=True)]
        counts = [waveform.counts[0] - 1, *waveform.counts[1:]]
        nodes, spectra = [], []
        for mode, count, dense, strain, ringdown, kink in zip(
            waveform.modes,
            counts,
            grids,
            carriers,
            ringdowns,
            _kinks(reference, ringdowns),
            strict=True,
        ):
            time = arrival + np.maximum.accumulate(strain.time)
            fade = grid.fade_in(time) * smooth_step(dense, 1.1 * high, 1.02 * high)
            fade *= fade_out(binary, mode, dense)
            if arrival > span.end + grid.lead:
                fade *= smooth_step(time, span.end + grid.lead, span.end + 0.2 * grid.lead)
            nodes.append(_place_nodes(dense, fade, ringdown, kink, count))
            spectra.append((_splines(nodes[-1], kink, dense), strain.amplitude * fade))
        rows = _whitened_rows(segment, grid, spectra)
        with ThreadPoolExecutor() as pool:
            matrix, inverse = map(np.array, zip(*pool.map(_orthonormalise, rows), strict=True))
        nodes[0] = np.append(pivot, nodes[0])
        carrier = [strain.amplitude for strain in _carriers(segment, reference, nodes)]
        return cls(grid, np.concatenate(nodes), np.concatenate(carrier), matrix, inverse, rows)

    def coordinates(self, white: Float[Host, "channels length"]) -> Float[Host, " size"]:
        """The part of a whitened series that a signal could explain."""
        return (self.inverse @ (self.rows @ white[..., None])).ravel()


def _whitened_rows(
    segment: Segment, grid: FourierGrid, spectra: list[tuple[Host, Host]]
) -> Float[Host, "channels parts length"]:
    """The real and imaginary part of each node, from each mode's splines and carrier.

    A few nodes are made at a time, so that a long window needs little memory beside the result.
    """
    pieces = [
        (splines[first : first + NODES_AT_ONCE], carrier)
        for splines, carrier in spectra
        for first in range(0, len(splines), NODES_AT_ONCE)
    ]
    ends = 1 + np.cumsum([len(splines) for splines, _ in pieces])
    rows = np.zeros((segment.channels, 2, ends[-1], segment.conditioning[0].length))

    def fill(piece: tuple[Host, Host], end: int) -> None:
        spectrum = np.multiply(*piece)
        series = grid.to_time(np.concatenate([spectrum, 1j * spectrum]))
        for own, conditioning in zip(rows, segment.conditioning, strict=True):
            own[:, end - len(spectrum) : end] = np.split(conditioning.whiten(series), 2)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fill, pieces, ends))
    return rows.reshape(len(rows), -1, rows.shape[-1])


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


def _kinks(reference: Reference, ringdowns: list[float]) -> list[float]:
    """Where each higher mode's amplitude bends most sharply, near its ringdown."""
    if not reference.waveform.higher:
        return [np.inf]
    grids = [ringdown * np.geomspace(0.7, 1.4, 2048) for ringdown in ringdowns]
    strains = reference.waveform.dense(reference.binary, grids)
    bends = [np.abs(np.diff(np.abs(strain.amplitude), 2)).argmax() + 1 for strain in strains]
    return [np.inf, *(grid[bend] for grid, bend in zip(grids[1:], bends[1:], strict=True))]


def _splines(
    nodes: Float[Host, " count"], kink: float, frequency: Float[Host, " n"]
) -> Float[Host, "count n"]:
    """Each node's weight at each frequency.

    A kink that moves puts a step in the ratio of two waveforms, so no spline crosses it.
    """
    x, at = np.log(nodes), np.log(np.clip(frequency, nodes[0], nodes[-1]))
    split, identity = np.searchsorted(nodes, kink), np.eye(len(nodes))
    if not 4 <= split <= len(nodes) - 4:
        return CubicSpline(x, identity)(at).T
    below, above = (CubicSpline(x[part], identity[part])(at).T for part in np.s_[:split, split:])
    return np.where(frequency < kink, below, above)


def _place_nodes(
    frequency: Float[Host, " n"], fade: Float[Host, " n"], ringdown: float, kink: float, count: int
) -> Float[Host, " count"]:
    """Even in log frequency, but four times as close at the ringdown, where ratios vary most.

    A kink falls midway between two nodes, and few are spent on the tail well above it.
    """
    high = frequency[::-1][np.argmax(fade[::-1] > 1e-6)]
    low = min(frequency[np.argmax(fade > 0.01)], 0.99 * high)
    x = np.linspace(np.log(low), np.log(high), 1000)
    density = 1 + 3 / (1 + ((x - np.log(ringdown)) / 0.35) ** 2)
    below = np.cumsum(np.where(x > np.log(1.35 * kink), 0.3, 1) * density)
    index = (below - below[0]) / np.ptp(below) * (count - 1)
    if low < kink < high:
        at = np.interp(np.log(kink), x, index)
        index = np.interp(index, [0, at, count - 1], [0, np.floor(at) + 0.5, count - 1])
    return np.exp(np.interp(np.arange(count), index, x))


def _orthonormalise(rows: Float[Host, "parts length"]) -> tuple[Host, Host]:
    """A basis's `matrix` and `inverse`. Directions lost to rounding get zero vectors."""
    gram = rows @ rows.T
    scale = np.sqrt(np.diag(gram)) + 1e-300
    variance, axes = np.linalg.eigh(gram / scale / scale[:, None])
    size = np.sqrt(np.maximum(variance, 0)) * (variance > 1e-13)
    inverse = axes.T * (np.diag(gram) > 0) / scale / np.where(size > 0, size, np.inf)[:, None]
    return scale[:, None] * axes * size, inverse
