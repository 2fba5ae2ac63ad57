"""One interface to every waveform model, whether JAX compiles it or it runs on the host."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Complex, Float, Inexact
from ripplegw.constants import MTSUN
from ripplegw.waveforms.cbc.IMRPhenomD.IMRPhenomD_QNMdata import fM_CUT

from merganser.arrays import Array, Host, Scalar
from merganser.lisa.source import Binary, Mode, Source, Values, circular_amplitudes
from merganser.lisa.traced_programs import call_stored, storable
from merganser.runtime import in_batches

#: A compiled model has one shape: so many binaries, at so many frequencies of the (2,2) mode and of
#: each other one.
BATCH, DOMINANT_BLOCK, HIGHER_BLOCK = 128, 64, 32
#: Fits call for few distinct binaries at a time.
PREPARED_BATCH = 16

#: Positive frequencies (Hz) for each mode, in any order.
type Grids = Sequence[Float[Array, " _n"]]


@storable
class Strain(NamedTuple):
    """h(f) = amplitude · exp(−i phase), in NumPy's Fourier sign, at 1 Mpc.

    `time` (s) is when the binary emits f. If it is complex it is the whole of i/2π d log h/df, and
    the response follows the amplitude's slope too. The phase is unwrapped, and smooth in the
    parameters. The (2,2) mode's amplitude is real.
    """

    amplitude: Inexact[Array, "..."]
    phase: Float[Array, "..."]
    time: Inexact[Array, "..."]


@dataclass(frozen=True)
class Waveform(ABC):
    """A model and its modes, the (2,2) first. Its strains have no cutoff.

    Each mode ends at M f = l / 10, or at `tail` if that is higher. A `slow` model takes too long
    for the thousands of calls that a posterior needs.
    """

    name: str
    modes: tuple[Mode, ...]
    tail: float = field(default=0.0, kw_only=True)
    slow: bool = field(default=False, kw_only=True)

    @property
    def higher_modes(self) -> tuple[Mode, ...]:
        return self.modes[1:]

    def cutoff(self, binary: Binary, mode: Mode) -> Values:
        """Where a mode ends (Hz), well above its ringdown."""
        return max(mode[0] / 2, self.tail / fM_CUT) * cutoff_frequency(binary)

    @abstractmethod
    def strains(self, binaries: Binary, grids: Grids) -> list[Strain]:
        """Each mode on its grid, with a row for each binary, as NumPy arrays."""

    @abstractmethod
    def traced(self, binary: Binary, grids: Grids) -> list[Strain]:
        """Each mode of one binary, for use under `jax.jit` and `jax.vmap`."""

    def dense(self, binary: Binary, grids: Grids) -> list[Strain]:
        """Each mode of one binary."""
        return [Strain(*(rows[0] for rows in mode)) for mode in self.strains(binary, grids)]

    def polarizations(
        self, source: Source, polarization: Scalar, phase: Scalar
    ) -> Complex[Array, "2 modes"]:
        """Each mode's two circular polarisations, for these angles in place of the source's."""
        return circular_amplitudes(self.modes, source.inclination, polarization, phase)


@dataclass(frozen=True)
class CompiledWaveform(Waveform):
    """A model in JAX. `higher` takes a row of frequencies for each higher mode.

    Both take a binary, or what `prepare` makes of it once for all frequencies.
    """

    dominant: Callable[[Any, Array], Strain]
    higher: Callable[[Any, Array], Strain] | None = None
    prepare: Callable[[Binary], Any] | None = None

    def strains(self, binaries: Binary, grids: Grids) -> list[Strain]:
        # Grids are cut into blocks, and each block is a row of its own.
        sizes = [DOMINANT_BLOCK, *[HIGHER_BLOCK] * len(self.higher_modes)]
        pairs, columns = list(zip(grids, sizes, strict=True)), _columns(binaries)
        blocks, count = max(-(-len(grid) // size) for grid, size in pairs), columns.shape[1]
        rows = [np.tile(np.resize(grid, (blocks, size)), (count, 1)) for grid, size in pairs]
        prepared, index = Binary(*columns), np.arange(count)
        if self.prepare:
            prepare = partial(call_stored, f"{self.name} prepared", jax.vmap(self.prepare))
            distinct, index = np.unique(columns, axis=1, return_inverse=True)
            prepared = in_batches(prepare, Binary(*distinct), size=PREPARED_BATCH)
        repeated = jax.tree.map(lambda x: x[index.repeat(blocks)], prepared)
        evaluate = partial(call_stored, self.name, jax.vmap(self.evaluate))
        modes = in_batches(evaluate, repeated, rows, size=BATCH)
        return [
            Strain(*(x.reshape(count, blocks * size)[:, : len(grid)] for x in mode))
            for mode, (grid, size) in zip(modes, pairs, strict=True)
        ]

    def traced(self, binary: Binary, grids: Grids) -> list[Strain]:
        return self.evaluate(self.prepare(binary) if self.prepare else binary, grids)

    def evaluate(self, prepared: Any, grids: Grids) -> list[Strain]:
        strains = [self.dominant(prepared, grids[0])]
        if self.higher:
            others = self.higher(prepared, jnp.stack(grids[1:]))
            strains += [Strain(*mode) for mode in zip(*others, strict=True)]
        return strains


@dataclass(frozen=True)
class HostWaveform(Waveform):
    """A model outside JAX. It needs no gradients, since the network supplies them.

    `model` is as `strains`, but its binaries are finite and all different.
    """

    model: Callable[[Binary, Grids], list[Strain]]

    def strains(self, binaries: Binary, grids: Grids) -> list[Strain]:
        # Most rows of a fit's Jacobian share their binary, and so do those that pad a batch.
        columns = _columns(binaries)
        finite = np.isfinite(columns).all(axis=0)
        distinct, inverse = np.unique(columns[:, finite], axis=1, return_inverse=True)

        def spread(values: Host) -> Host:
            rows = np.full((len(finite), values.shape[1]), np.nan, values.dtype)
            rows[finite] = values[inverse]
            return rows

        return jax.tree.map(spread, self.model(Binary(*distinct), list(map(np.asarray, grids))))

    def traced(self, binary: Binary, grids: Grids) -> list[Strain]:
        kinds = [(float, float, float), *[(complex, float, float)] * len(self.higher_modes)]
        shapes = [
            Strain(*(jax.ShapeDtypeStruct(grid.shape, kind) for kind in own))
            for grid, own in zip(grids, kinds, strict=True)
        ]

        def call(columns: Array, grids: list[Array]) -> list[Strain]:
            binaries = Binary(*np.reshape(columns, (-1, len(binary))).T)
            return jax.tree.map(
                lambda x, like: x.reshape(*columns.shape[:-1], -1).astype(like.dtype),
                self.strains(binaries, [np.ravel(np.asarray(grid)) for grid in grids]),
                shapes,
            )

        columns = jnp.array(binary)
        return jax.pure_callback(call, shapes, columns, list(grids), vmap_method="expand_dims")


def cutoff_frequency(binary: Binary) -> Values:
    """Where IMRPhenomD ends (Hz)."""
    return fM_CUT / ((binary.mass_1 + binary.mass_2) * MTSUN)


def chirp_frequency(chirp_mass: Values, time_to_merger: Values) -> Values:
    """The (2,2) frequency (Hz) at a time (s) before the merger, to leading order."""
    return (5 / (256 * time_to_merger)) ** (3 / 8) / (np.pi * (chirp_mass * MTSUN) ** (5 / 8))


def _columns(binaries: Binary) -> Float[Host, "parameters rows"]:
    """A scalar serves every row."""
    return np.array(np.broadcast_arrays(*map(np.atleast_1d, binaries)), float)
