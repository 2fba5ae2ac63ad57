"""Relative binning: a few frequency nodes that carry a whole signal.

Near a reference binary the ratio of two waveforms is smooth, mode by mode, so splines through the
nodes, times the reference's own waveform, give the signal at every frequency.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Complex, Float, Int
from scipy.interpolate import CubicSpline

from merganser.arrays import Array, Host
from merganser.data.conditioning import Band
from merganser.data.segment import Segment
from merganser.lisa.approximants import rough_strain
from merganser.lisa.ephemeris import AnalyticOrbits
from merganser.lisa.instrument import Generation, Instrument
from merganser.lisa.signal import CUTOFF_END, FourierGrid, Span, fade_out, smooth_step
from merganser.lisa.source import Binary, Mode
from merganser.lisa.waveform import DOMINANT_BLOCK, HIGHER_BLOCK, Strain, Waveform, cutoff_frequency

#: The nodes of the (2,2) mode and of each other one. A compiled model takes as many in one call.
NODES, HIGHER_NODES = DOMINANT_BLOCK, HIGHER_BLOCK
#: Higher modes vanish for some binaries. Their carriers keep this much, in noise units.
CARRIER_FLOOR = 3.0


@dataclass(frozen=True)
class Binning:
    """How many nodes each mode of a waveform gets. Arrays over the nodes hold mode after mode."""

    waveform: Waveform
    fineness: int = 1

    @property
    def counts(self) -> list[int]:
        higher = [HIGHER_NODES] * len(self.waveform.higher_modes)
        return [self.fineness * count for count in (NODES, *higher)]

    @property
    def harmonics(self) -> Int[Host, " nodes"]:
        """The m of each node."""
        return np.repeat([m for _, m in self.waveform.modes], self.counts)

    def by_mode(self, values: Any, axis: int = -1) -> list[Any]:
        split = jnp.split if isinstance(values, jax.Array) else np.split
        return split(values, np.cumsum(self.counts)[:-1], axis)

    def strains(self, binaries: Binary, frequency: Float[Array, " nodes"]) -> Strain:
        """A row for each binary."""
        modes = self.waveform.strains(binaries, self.by_mode(np.asarray(frequency)))
        return Strain(*map(np.hstack, zip(*modes, strict=True)))

    def traced(self, binary: Binary, frequency: Float[Array, " nodes"]) -> Strain:
        modes = self.waveform.traced(binary, self.by_mode(frequency))
        return Strain(*map(jnp.hstack, zip(*modes, strict=True)))


class Reference(NamedTuple):
    """What the nodes are centred on. `arrival` is when the merger reaches the constellation."""

    waveform: Waveform
    binary: Binary
    arrival: float
    snr: float


class Piece(NamedTuple):
    """One mode's spectrum is (ratios at its nodes) @ splines × carrier."""

    splines: Float[Host, "nodes n"]
    carrier: Complex[Host, " n"]


@dataclass(frozen=True)
class Nodes:
    """The nodes for a span and a band. Phases count from the span's start.

    The first `frequency` is the pivot, which has no weight.
    """

    reference: Reference
    fineness: int
    span: Span
    band: Band
    generation: Generation
    arm_length: float
    frequency: Float[Host, " nodes"]
    kinks: Float[Host, " modes"]

    @classmethod
    def place(cls, segment: Segment, reference: Reference, pivot: float, fineness: int = 1) -> Self:
        instrument = segment.instrument
        setting = segment.span, segment.band, instrument.generation, instrument.orbits.arm_length
        draft = cls(reference, fineness, *setting, np.zeros(0), np.zeros(0))
        grids, carriers = draft._grids, draft._dense_carriers
        each = zip(reference.waveform.modes, grids, carriers, strict=True)
        ringdowns = [_ringdown(reference.binary, *mode) for mode in each]
        kinks, fades = _kinks(reference, ringdowns), draft._fades(grids, carriers)
        dominant, *others = draft.binning.counts
        # The (2,2) mode's tail passes through zeros, which its nodes must follow.
        tails = np.array([2.0, *[0.6] * len(others)]) * bool(reference.waveform.tail)
        counts = dominant - 1, *others
        placed = map(_place_nodes, tails, grids, fades, ringdowns, kinks, counts, strict=True)
        nodes = replace(draft, frequency=np.concatenate([[pivot], *placed]), kinks=np.array(kinks))
        vars(nodes)["_dense_carriers"] = carriers
        return nodes

    @property
    def binning(self) -> Binning:
        return Binning(self.reference.waveform, self.fineness)

    @property
    def grid(self) -> FourierGrid:
        _, binary, arrival, _ = self.reference
        return FourierGrid.around(self.span, float(binary.chirp_mass), arrival)

    @cached_property
    def carrier(self) -> Complex[Host, " nodes"]:
        """What divides a signal at the nodes, to give its ratio."""
        return np.concatenate([strain.amplitude for strain in self._carriers(self._by_mode)])

    def pieces(self, frequency: Float[Host, " n"] | None = None) -> list[Piece]:
        """Each mode at these frequencies, or by default on as much of `grid` as it reaches.

        Carriers fade out above the band, and where they are emitted well outside the span.
        """
        grids = self._grids if frequency is None else [frequency] * len(self.kinks)
        carriers = self._dense_carriers if frequency is None else self._carriers(grids)
        first, *others = self._by_mode
        splines = map(_splines, [first[1:], *others], self.kinks, grids, strict=True)
        faded = (
            x.amplitude * y for x, y in zip(carriers, self._fades(grids, carriers), strict=True)
        )
        return [Piece(x, np.asarray(y)) for x, y in zip(splines, faded, strict=True)]

    def to_time(self, ratios: Complex[Host, "*rows nodes"]) -> Float[Host, "*rows size"]:
        """The signals that have these ratios, on the span."""
        each = zip(self.binning.by_mode(ratios), self.pieces(), strict=True)
        spectra = [x[..., -len(splines) :] @ splines * carrier for x, (splines, carrier) in each]
        return np.sum(list(map(self.grid.to_time, spectra)), axis=0)

    def nearest(self, finer: Nodes) -> Int[Host, " nodes"]:
        """For each node a different one of the same mode among some others, in the same order."""
        ours, theirs = ([x[0][:1], x[0][1:], *x[1:]] for x in (self._by_mode, finer._by_mode))
        indices, first = [], 0
        for own, other in zip(ours, theirs, strict=True):
            count = np.arange(len(own))
            skipped = np.abs(np.log(own[:, None] / other)).argmin(axis=1) - count
            skipped = np.minimum(np.maximum.accumulate(skipped), len(other) - len(own))
            indices.append(first + skipped + count)
            first += len(other)
        return np.concatenate(indices)

    @property
    def _by_mode(self) -> list[Host]:
        return self.binning.by_mode(self.frequency)

    @property
    def _grids(self) -> list[Host]:
        waveform, binary, _, _ = self.reference
        ceiling = min(1.1 * self.band[1], 0.5 / self.span.cadence)
        tops = [CUTOFF_END * float(waveform.cutoff(binary, mode)) for mode in waveform.modes]
        return [self.grid.frequency(min(top, ceiling)) for top in tops]

    @cached_property
    def _dense_carriers(self) -> list[Strain]:
        return self._carriers(self._grids)

    def _carriers(self, grids: list[Host]) -> list[Strain]:
        """Each mode of the reference on its grid, with its whole carrier as the amplitude."""
        waveform, binary, arrival, snr = self.reference
        envelope = Instrument(self.generation, AnalyticOrbits(arm_length=self.arm_length)).envelope
        carriers = []
        for mode, frequency, strain in zip(
            waveform.modes, grids, waveform.dense(binary, grids), strict=True
        ):
            size = np.abs(strain.amplitude)
            if mode != (2, 2):
                dominant = rough_strain(binary, 2 * frequency / mode[0]).amplitude
                size = np.hypot(size, dominant * CARRIER_FLOOR / snr)
            delay = 2 * np.pi * frequency * (arrival - self.span.start)
            turn = np.exp(1j * (np.angle(strain.amplitude) - strain.phase - delay))
            carriers.append(
                Strain(size * turn * envelope(frequency), strain.phase, strain.time.real)
            )
        return carriers

    def _fades(self, grids: list[Host], carriers: list[Strain]) -> list[Host]:
        (waveform, binary, arrival, _), grid, high = self.reference, self.grid, self.band[1]
        fades, end = [], self.span.end
        for mode, frequency, strain in zip(waveform.modes, grids, carriers, strict=True):
            time = arrival + np.maximum.accumulate(strain.time)
            fade = grid.fade_in(time) * smooth_step(frequency, 1.1 * high, 1.02 * high)
            if arrival > end + grid.lead:
                fade *= smooth_step(time, end + grid.lead, end + 0.2 * grid.lead)
            fades.append(fade * fade_out(float(waveform.cutoff(binary, mode)), frequency))
        return fades


def _ringdown(binary: Binary, mode: Mode, grid: Float[Host, " n"], strain: Strain) -> float:
    """The frequency that is emitted last, short of the faint tail."""
    return grid[
        np.argmax(strain.time[grid <= max(0.4 * mode[0] * cutoff_frequency(binary), grid[0])])
    ]


def _kinks(reference: Reference, ringdowns: list[float]) -> list[float]:
    """Where each higher mode's amplitude bends most sharply, near its ringdown.

    A model with a `tail` is a transform from the time domain, and has no such bend.
    """
    if not reference.waveform.higher_modes or reference.waveform.tail:
        return [np.inf] * len(ringdowns)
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
    tail: float,
    frequency: Float[Host, " n"],
    fade: Float[Host, " n"],
    ringdown: float,
    kink: float,
    count: int,
) -> Float[Host, " count"]:
    """Even in log frequency, but closer at the ringdown, where ratios vary most.

    A kink falls midway between two nodes. Few are spent well above it. A model with a tail has a
    sharper ringdown instead, and `tail` is the density of its nodes there.
    """
    high = frequency[::-1][np.argmax(fade[::-1] > 1e-6)]
    low = min(frequency[np.argmax(fade > 0.01)], 0.99 * high)
    x = np.linspace(np.log(low), np.log(high), 1000)
    height, width = (8, 0.2) if tail else (3, 0.35)
    end, beyond = (ringdown, tail) if tail else (kink, 0.3)
    density = 1 + height / (1 + ((x - np.log(ringdown)) / width) ** 2)
    below = np.cumsum(np.where(x > np.log(1.35 * end), beyond, 1) * density)
    index = (below - below[0]) / np.ptp(below) * (count - 1)
    if low < kink < high:
        at = np.interp(np.log(kink), x, index)
        index = np.interp(index, [0, at, count - 1], [0, np.floor(at) + 0.5, count - 1])
    return np.exp(np.interp(np.arange(count), index, x))
