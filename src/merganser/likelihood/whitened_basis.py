"""One matrix from the nodes to the whitened signal.

The splines, the inverse Fourier transform and the conditioning are linear. They fold into a matrix
whose output is the signal in an orthonormal basis, where noise is white.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.data.segment import Segment
from merganser.likelihood.relative_binning import Nodes, Piece
from merganser.parallel import on_threads

NODES_AT_ONCE = 8


@dataclass(frozen=True)
class WhitenedBasis:
    """The whitened signal is [Re r, Im r] @ rows, for r = signal / carrier at the nodes.

    `matrix` takes the same to its coordinates in the orthonormal basis `inverse` @ `rows`.
    """

    nodes: Nodes
    matrix: Float[Host, "channels parts parts"]
    inverse: Float[Host, "channels parts parts"]
    rows: Float[Host, "channels parts length"]

    @classmethod
    def build(cls, segment: Segment, nodes: Nodes) -> Self:
        """The nodes' span must be the segment's."""
        rows = _whitened_rows(segment, nodes)
        matrix, inverse = map(np.array, zip(*on_threads(_orthonormalise, rows), strict=True))
        return cls(nodes, matrix, inverse, rows)

    def coordinates(self, white: Float[Host, "channels length"]) -> Float[Host, " size"]:
        """The part of a whitened series that a signal could explain."""
        return (self.inverse @ (self.rows @ white[..., None])).ravel()

    def series(self, signals: Float[Host, "rows size"]) -> Float[Host, "channels rows length"]:
        """The whitened series of signals in this basis."""
        return (
            np.reshape(signals, (len(signals), len(self.rows), -1)).swapaxes(0, 1)
            @ self.inverse
            @ self.rows
        )

    def unwhitened(self, signals: Float[Host, "rows size"]) -> Float[Host, "channels rows samples"]:
        """Time series that the segment whitens to `series`."""
        parts = (
            np.reshape(signals, (len(signals), len(self.rows), -1)).swapaxes(0, 1) @ self.inverse
        )
        real, imaginary = np.split(parts, 2, axis=2)
        return self.nodes.to_time(real + 1j * imaginary)


def _whitened_rows(segment: Segment, nodes: Nodes) -> Float[Host, "channels parts length"]:
    """A few nodes are made at a time, so that a long window needs little memory beside these."""
    grid = nodes.grid
    pieces = [
        Piece(splines[first : first + NODES_AT_ONCE], carrier)
        for splines, carrier in nodes.pieces()
        for first in range(0, len(splines), NODES_AT_ONCE)
    ]
    ends = 1 + np.cumsum([len(piece.splines) for piece in pieces])
    rows = np.zeros((segment.channels, 2, ends[-1], segment.conditioning[0].length))

    def fill(piece: Piece, end: int) -> None:
        spectrum = piece.splines * piece.carrier
        series = grid.to_time(np.concatenate([spectrum, 1j * spectrum]))
        for own, conditioning in zip(rows, segment.conditioning, strict=True):
            own[:, end - len(spectrum) : end] = np.split(conditioning.whiten(series), 2)

    on_threads(fill, pieces, ends)
    return rows.reshape(len(rows), -1, rows.shape[-1])


def _orthonormalise(rows: Float[Host, "parts length"]) -> tuple[Host, Host]:
    """A basis's `matrix` and `inverse`. Directions lost to rounding get zero vectors."""
    gram = rows @ rows.T
    scale = np.sqrt(np.diag(gram)) + 1e-300
    variance, axes = np.linalg.eigh(gram / scale / scale[:, None])
    size = np.sqrt(np.maximum(variance, 0)) * (variance > 1e-13)
    inverse = axes.T * (np.diag(gram) > 0) / scale / np.where(size > 0, size, np.inf)[:, None]
    return scale[:, None] * axes * size, inverse
