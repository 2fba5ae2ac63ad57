"""One interface to every waveform model, at fixed shapes so that each compiles once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from ripplegw.constants import MTSUN
from ripplegw.waveforms.cbc.IMRPhenomD.IMRPhenomD_QNMdata import fM_CUT

from merganser.arrays import Array, Host
from merganser.lisa import phenom
from merganser.lisa.phenom import Strain
from merganser.lisa.source import Binary, Mode, Values
from merganser.runtime import in_batches

BATCH = 128
#: A model takes this many frequencies for the (2,2) mode, and then this many for each other one.
NODES, HIGHER_NODES = 64, 32


@dataclass(frozen=True)
class Waveform:
    """A model: its (2,2) mode, and any higher ones. `fineness` multiplies its nodes."""

    name: str
    dominant: Callable[[Binary, Array], Strain]
    higher: Callable[[Binary, Array], Strain] | None = None
    higher_modes: tuple[Mode, ...] = ()
    fineness: int = 1

    @property
    def modes(self) -> tuple[Mode, ...]:
        return (2, 2), *self.higher_modes

    @property
    def counts(self) -> list[int]:
        """How many of the model's frequencies belong to each mode."""
        return [self.fineness * n for n in (NODES, *[HIGHER_NODES] * len(self.higher_modes))]

    @property
    def harmonics(self) -> Int[Host, " n"]:
        """The m of each frequency."""
        return np.repeat([m for _, m in self.modes], self.counts)

    def __call__(self, binary: Binary, frequency: Float[Array, " n"]) -> Strain:
        """The strain of one binary, with no cutoff."""
        count = self.counts[0]
        strain = self.dominant(binary, frequency[:count])
        if self.higher is None:
            return strain
        others = self.higher(binary, frequency[count:].reshape(len(self.higher_modes), -1))
        return jax.tree.map(jnp.append, strain, others)

    def batch(self, binaries: Binary, frequency: Float[Array, "batch n"]) -> Strain:
        """A batch of binaries, each at its own frequencies."""
        return _batch(self, binaries, frequency)

    def strains(self, binaries: Binary, frequency: Float[Host, "*rows n"]) -> Strain:
        """Any number of rows. Scalars serve every row."""
        *columns, _ = np.broadcast_arrays(*binaries, np.atleast_2d(frequency)[:, 0])
        grid = np.broadcast_to(frequency, (len(columns[0]), frequency.shape[-1]))
        return in_batches(self.batch, Binary(*columns), grid, size=BATCH)

    def dense(self, binary: Binary, grids: list[Float[Host, " _n"]]) -> list[Strain]:
        """Each mode of one binary on a grid of any length."""
        pairs = list(zip(grids, self.counts, strict=True))
        rows = max(-(-len(grid) // count) for grid, count in pairs)
        strain = self.strains(binary, np.hstack([np.resize(x, (rows, n)) for x, n in pairs]))
        ends = np.cumsum(self.counts)
        return [
            Strain(*(np.ravel(x[:, end - count : end])[: len(grid)] for x in strain))
            for (grid, count), end in zip(pairs, ends, strict=True)
        ]


PHENOM_D = Waveform("IMRPhenomD", phenom.phenom_d)
PHENOM_HM = Waveform("IMRPhenomHM", phenom.phenom_d, phenom.phenom_hm, phenom.HM_MODES)
PHENOM_XAS = Waveform("IMRPhenomXAS", phenom.phenom_xas)
PHENOM_XHM = Waveform("IMRPhenomXHM", phenom.phenom_xas, phenom.phenom_xhm, phenom.XHM_MODES)
WAVEFORMS = {model.name: model for model in (PHENOM_D, PHENOM_HM, PHENOM_XAS, PHENOM_XHM)}


@partial(jax.jit, static_argnums=0)
def _batch(waveform: Waveform, binaries: Binary, frequency: Array) -> Strain:
    return jax.vmap(waveform)(binaries, frequency)


def dense_strain(binary: Binary, frequency: Float[Host, " n"]) -> Strain:
    """IMRPhenomD on a grid of any length, where the model does not matter."""
    return PHENOM_D.dense(binary, [frequency])[0]


def cutoff_frequency(binary: Binary, mode: Mode = (2, 2)) -> Values:
    """Where a mode ends (Hz), well above its ringdown."""
    return mode[0] / 2 * fM_CUT / ((binary.mass_1 + binary.mass_2) * MTSUN)


def chirp_frequency(chirp_mass: Values, time_to_merger: Values) -> Values:
    """The (2,2) frequency (Hz) at a time (s) before the merger, to leading order."""
    return (5 / (256 * time_to_merger)) ** (3 / 8) / (np.pi * (chirp_mass * MTSUN) ** (5 / 8))
