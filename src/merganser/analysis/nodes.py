"""A few frequency nodes, and one matrix from them to the whitened signal.

Near a reference binary the ratio of two waveforms is smooth, so a spline through the nodes gives
the whole signal. The spline, the inverse Fourier transform and the conditioning are linear. They
fold into a matrix whose output is the signal in an orthonormal basis, where noise is white.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Complex, Float
from scipy.interpolate import CubicSpline

from merganser.arrays import Host
from merganser.data.segment import Segment
from merganser.lisa.signal import CUTOFF_END, FourierGrid, fade_out, smooth_step
from merganser.lisa.source import Binary
from merganser.lisa.waveform import NODES, cutoff_frequency, dense_strain


@dataclass(frozen=True)
class NodeBasis:
    """The whitened signal is [Re r, Im r] @ matrix @ vectors, for r = signal / carrier."""

    grid: FourierGrid
    nodes: Float[Host, " nodes"]
    carrier: Complex[Host, " nodes"]
    matrix: Float[Host, "channels parts parts"]
    vectors: Float[Host, "channels parts length"]

    @classmethod
    def build(cls, segment: Segment, reference: Binary, arrival: float) -> Self:
        """Centre the nodes on a binary whose merger reaches the constellation at `arrival`."""
        span, high = segment.span, segment.band[1]
        grid = FourierGrid.around(span, float(reference.chirp_mass), arrival)
        top = min(1.1 * high, CUTOFF_END * float(cutoff_frequency(reference)), 0.5 / span.cadence)
        dense = grid.frequency(top)

        def carrier(frequency: Host) -> tuple[Host, Host]:
            amplitude, phase, time = dense_strain(reference, frequency)
            turn = np.exp(-1j * (phase + 2 * np.pi * frequency * (arrival - span.start)))
            return amplitude * turn * segment.instrument.envelope(frequency), np.asarray(time)

        wave, time = carrier(dense)
        fade = grid.fade_in(arrival + time) * fade_out(reference, dense)
        fade *= smooth_step(dense, 1.1 * high, 1.02 * high)
        nodes = _place_nodes(dense[np.argmax(fade > 0.01)], dense[time.argmax()], top)
        spline = CubicSpline(np.log(nodes), np.eye(len(nodes)))
        spectra = spline(np.log(np.maximum(dense, nodes[0]))).T * (wave * fade)
        series = grid.to_time(np.concatenate([spectra, 1j * spectra]))
        with ThreadPoolExecutor() as pool:
            parts = pool.map(lambda c: _orthonormalise(c.whiten(series)), segment.conditioning)
            matrix, vectors = map(np.array, zip(*parts, strict=True))
        return cls(grid, nodes, carrier(nodes)[0], matrix, vectors)

    def coordinates(self, white: Float[Host, "channels length"]) -> Float[Host, " size"]:
        """The part of a whitened series that a signal could explain."""
        return (self.vectors @ white[..., None]).ravel()


def _place_nodes(low: float, ringdown: float, high: float) -> Float[Host, " nodes"]:
    """Even in log frequency, but four times as close at the ringdown, where ratios vary most."""
    x = np.linspace(np.log(low), np.log(high), 1000)
    count = np.cumsum(1 + 3 / (1 + ((x - np.log(ringdown)) / 0.35) ** 2))
    return np.exp(np.interp(np.linspace(count[0], count[-1], NODES - 1), count, x))


def _orthonormalise(rows: Float[Host, "parts length"]) -> tuple[Host, Host]:
    """rows = matrix @ vectors. Directions lost to rounding get zero vectors."""
    gram = rows @ rows.T
    scale = np.sqrt(np.diag(gram)) + 1e-300
    variance, axes = np.linalg.eigh(gram / scale / scale[:, None])
    size = np.sqrt(np.maximum(variance, 0)) * (variance > 1e-13)
    inverse = axes.T / scale / np.where(size > 0, size, np.inf)[:, None]
    return scale[:, None] * axes * size, inverse @ rows
