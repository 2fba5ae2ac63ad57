"""BBHx's waveform and heterodyned likelihood, in merganser's parameters."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from bbhx.likelihood import HeterodynedLikelihood
from bbhx.utils.constants import AU_SI, PC_SI, Omega0
from bbhx.waveformbuild import BBHWaveformFD
from lisatools.detector import Orbits
from lisatools.sensitivity import SensitivityMatrix

from benchmarks.timing import median_seconds

#: The fewest heterodyne nodes that keep its error under 0.1 nat.
NODES = 128
ROWS, SIGNALS = 128, 64


class Source(NamedTuple):
    chirp_mass: np.ndarray
    mass_ratio: np.ndarray
    chi_1: np.ndarray
    chi_2: np.ndarray
    luminosity_distance: np.ndarray
    inclination: np.ndarray
    polarization: np.ndarray
    phase: np.ndarray
    ecliptic_longitude: np.ndarray
    ecliptic_latitude: np.ndarray
    coalescence_time: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray):
        return cls(*(np.ascontiguousarray(table[name]) for name in cls._fields))


def costs(draws, **setting) -> dict:
    """Seconds for a likelihood in a batch, for one alone, and for a signal by the faster way."""
    peer, rows, few = Classical(**setting), Source.of(draws[:ROWS]), Source.of(draws[:SIGNALS])
    # Its splines need 256 nodes for a loud source.
    ways = (partial(peer.signals, few, peer.frequency, nodes) for nodes in (None, 256))
    return {
        "batched": median_seconds(partial(peer.log_likelihood, rows), ROWS),
        "single": median_seconds(partial(peer.log_likelihood, peer.reference)),
        "signal": min(median_seconds(way, SIGNALS) for way in ways),
    }


class _Orbits(Orbits):
    """The geometry as BBHx 1.2.3 reads it: around the constellation's centre, links reordered."""

    @property
    def x_base(self):
        angle = Omega0 * self.t_base[:, None, None]
        return super().x_base - AU_SI * (np.cos(angle) * [1, 0, 0] + np.sin(angle) * [0, 1, 0])

    @property
    def n_base(self):
        return np.take(super().n_base, [4, 3, 5, 1, 0, 2], axis=1)


@dataclass
class _Channel:
    """What lisatools asks of a spectrum."""

    frequency: np.ndarray
    density: np.ndarray

    def get_Sn(self, frequency, **_):
        return np.interp(frequency, self.frequency, self.density)


class Classical:
    """Data and their spectral density on some frequencies, heterodyned around the best draw."""

    def __init__(
        self, start, second_generation, frequency, data, density, best, higher_modes=False
    ):
        self.frequency, self.data, self.density = frequency, data, density
        self.reference = Source.of(best)
        self.generator = BBHWaveformFD(
            amp_phase_kwargs={"run_phenomd": not higher_modes, "initial_t_val": float(start)},
            response_kwargs={
                "tdi2": bool(second_generation),
                "orbits": _Orbits("equalarmlength-orbits.h5"),
            },
            force_backend="cpu",
        )

    def log_likelihood(self, sources: Source) -> np.ndarray:
        """Less that of the reference."""
        return self._heterodyned.get_ll(arguments(sources)) - self._heterodyned.reference_ll

    def signals(self, sources: Source, frequency: np.ndarray, nodes: int | None = None):
        """A, E and T, directly or through BBHx's splines on so many nodes."""
        options = {"length": nodes, "fill": True} if nodes else {"direct": True}
        return self.generator(*arguments(sources), freqs=frequency, **options)

    @cached_property
    def _heterodyned(self) -> HeterodynedLikelihood:
        # T cannot be left out, so it is drowned.
        channels = [_Channel(self.frequency, factor * self.density) for factor in (1, 1, 1e60)]
        return HeterodynedLikelihood(
            self.generator,
            self.frequency,
            self.data,
            arguments(self.reference)[:, 0],
            NODES,
            template_gen_kwargs={},
            reference_gen_kwargs={},
            sens_mat=SensitivityMatrix(self.frequency, channels),
            force_backend="cpu",
        )


def arguments(sources: Source) -> np.ndarray:
    """BBHx's twelve, by row. A reference frequency of zero means the peak."""
    x = Source(*np.atleast_1d(*sources))
    mass_1 = x.chirp_mass * (1 + x.mass_ratio) ** 0.2 / x.mass_ratio**0.6
    binary = mass_1, mass_1 * x.mass_ratio, x.chi_1, x.chi_2, x.luminosity_distance * 1e6 * PC_SI
    sky = x.ecliptic_longitude, x.ecliptic_latitude, x.polarization
    return np.array([*binary, x.phase, 0 * x.phase, x.inclination, *sky, x.coalescence_time])
