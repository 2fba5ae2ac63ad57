"""Any of LAL's approximants with aligned spins, mode by mode.

LAL has no one way to ask for modes, so they are solved for from the polarisations in a few
directions. Each is then taken relative to IMRPhenomXAS's track, where it varies slowly. Time is the
approximant's own, and the (2,2) phase is IMRPhenomXAS's at M f = 0.01.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import jax
import numpy as np
from jaxtyping import Complex, Float
from scipy.interpolate import CubicSpline

from merganser.arrays import Host
from merganser.errors import InputError
from merganser.lisa.phenom_x import HIGHEST_SPIN, MEGAPARSEC, lal, lalsim, phenom_x, real_sequence
from merganser.lisa.source import Binary, Mode, circular_amplitudes
from merganser.lisa.waveform import Grids, HostWaveform, Strain, chirp_frequency

#: Every binary is made at this total mass (solar masses), where all of LAL works, and scaled.
MASS = 60.0
SECONDS = MASS * lal.MTSUN_SI
#: In units of the total mass: where phases are tied, and the lattice that is interpolated.
ANCHOR, HIGHEST, SPACING = 0.01, 0.5, 0.008
#: The longest signal that is made sample by sample, in units of the total mass.
LONGEST = 3e6
CANDIDATES = tuple((ell, m) for ell in range(2, 6) for m in range(ell, 0, -1))
PROBE = Binary.from_masses(0.7 * MASS, 0.3 * MASS, 0.0, 0.0)
#: A mode counts above this share of the signal, and all together must leave less.
FAINT = 1e-3


def lal_names() -> list[str]:
    return [
        lalsim.GetStringFromApproximant(number)
        for number in range(lalsim.NumApproximants)
        if lalsim.SimInspiralImplementedFDApproximants(number)
        or lalsim.SimInspiralImplementedTDApproximants(number)
    ]


@cache
def lal_waveform(name: str) -> HostWaveform:
    """Its modes, and the sense of its orbital phase, are found on one binary."""
    sparse = Approximant(name, CANDIDATES)
    level = lal.GetDebugLevel()
    lal.ClobberDebugLevel(0)
    try:
        try:
            sparse.polarisations(PROBE, ANCHOR / 2)
        except RuntimeError:
            sparse = replace(sparse, sparse=False)
        trials = [replace(sparse, sense=sense) for sense in (1, -1)]
        left, model, sizes = max((x.explain(PROBE) for x in trials), key=lambda x: x[2][0])
    except RuntimeError as error:
        raise InputError(
            f"LAL cannot make {name} for two black holes here ({error}). If it needs data files, "
            "set LAL_DATA_PATH. Otherwise choose another --waveform."
        ) from error
    finally:
        lal.ClobberDebugLevel(level)
    if not left < FAINT:
        raise InputError(
            f"{name} is not a sum of modes with l up to 5 and m above 0: they miss {left:.1%} of "
            "it. Choose another --waveform."
        )
    modes = tuple(mode for mode, size in zip(CANDIDATES, sizes, strict=True) if size > FAINT)
    return HostWaveform(name, modes, replace(model, modes=modes), slow=not model.sparse)


@dataclass(frozen=True)
class Approximant:
    """The `model` of a `HostWaveform`. A `sparse` one takes chosen frequencies."""

    name: str
    modes: tuple[Mode, ...]
    sparse: bool = True
    sense: int = 1

    def __call__(self, binaries: Binary, grids: Grids) -> list[Strain]:
        rows = [self._one(Binary(*row), grids) for row in np.array(binaries).T.tolist()]
        return jax.tree.map(lambda *each: np.stack(each), *rows)

    def explain(self, binary: Binary) -> tuple[float, Self, Float[Host, " modes"]]:
        """The share of the polarisations that the modes leave, and each one's share."""
        frequency, both = self.polarisations(binary, ANCHOR / 2)
        both = both[:, (frequency > 2 * ANCHOR / 3) & (frequency < HIGHEST / 2)]
        modes = np.linalg.pinv(self._mixing) @ both
        left = np.linalg.norm(both - self._mixing @ modes) / np.linalg.norm(both)
        return float(left), self, np.linalg.norm(modes, axis=1) / np.linalg.norm(modes)

    def polarisations(self, binary: Binary, lowest: float) -> tuple[Host, Complex[Host, "rows n"]]:
        """Frequencies from where the (2,2) mode is at `lowest`, and h₊, h× in each direction."""
        number = lalsim.GetApproximantFromString(self.name)
        spins = np.clip([binary.chi_1, binary.chi_2], -HIGHEST_SPIN, HIGHEST_SPIN)
        masses = binary.mass_1 * lal.MSUN_SI, binary.mass_2 * lal.MSUN_SI
        bodies, anchor = (*masses, 0, 0, spins[0], 0, 0, spins[1]), ANCHOR / SECONDS
        if self.sparse:
            frequency = _lattice(lowest / 2)
            sequence = real_sequence(frequency / SECONDS)
            pairs = [
                lalsim.SimInspiralChooseFDWaveformSequence(
                    phase, *bodies, anchor, MEGAPARSEC, tilt, lal.CreateDict(), number, sequence
                )
                for tilt, phase in self._directions
            ]
            return frequency, np.array([x.data.data for pair in pairs for x in pair])
        if chirp_frequency(binary.chirp_mass, LONGEST * SECONDS) * SECONDS > lowest:
            raise InputError(
                f"{self.name} would need over {LONGEST:g} M of inspiral. Shorten [simulation] "
                "duration, or choose another --waveform."
            )
        lowest /= 1 + lalsim.SimInspiralImplementedFDApproximants(number)
        band = 0, lowest / SECONDS, HIGHEST / SECONDS, anchor
        series = [
            x
            for tilt, phase in self._directions
            for x in lalsim.SimInspiralFD(
                *bodies, MEGAPARSEC, tilt, phase, 0, 0, 0, *band, lal.CreateDict(), number
            )
        ]
        frequency = series[0].deltaF * np.arange(1, series[0].data.length)
        both = [x.data.data[1:] * np.exp(-2j * np.pi * frequency * float(x.epoch)) for x in series]
        return frequency * SECONDS, np.array(both)

    @property
    def _directions(self) -> Float[Host, "directions 2"]:
        """Inclinations and phases, enough to tell the modes apart."""
        # A direction gives two equations, but only one for the modes with l = m.
        count = max(len(self.modes) // 2 + 1, sum(ell == m for ell, m in self.modes))
        number = np.arange(count)
        return np.column_stack([np.arccos(0.9 * (2 * number + 0.6) / count - 0.9), 2.4 * number])

    @cached_property
    def _mixing(self) -> Complex[Host, "rows modes"]:
        rows = []
        for tilt, phase in self._directions:
            left, right = np.asarray(circular_amplitudes(self.modes, tilt, 0.0, self.sense * phase))
            rows += [left + right, 1j * (left - right)]
        return np.array(rows)

    @cached_property
    def _probe(self) -> Complex[Host, " modes"]:
        return self._relative(PROBE, ANCHOR / 2)[1][:, _anchor_index(ANCHOR / 2)]

    def _relative(self, binary: Binary, lowest: float) -> tuple[Host, Host, Host]:
        """On the lattice of 2f/m: it, each mode over its track, and the (2,2) phase less XAS's."""
        frequency, both = self.polarisations(binary, lowest)
        lattice, anchor, rows = _lattice(lowest), _anchor_index(lowest), []
        for (_, m), mode in zip(self.modes, np.linalg.pinv(self._mixing) @ both, strict=True):
            used = 2 / m * frequency > lowest / 1.1
            track = 2 / m * frequency[used]
            slow = mode[used] * np.exp(0.5j * m * _track(binary, track).phase)
            rows.append(CubicSpline(track, slow)(np.clip(lattice, track[0], track[-1])))
        turn = np.unwrap(np.angle(rows[0]))
        half = np.array([[m / 2] for _, m in self.modes])
        return lattice, np.array(rows) * np.exp(-1j * half * turn), turn[anchor] - turn

    def _one(self, binary: Binary, grids: Grids) -> list[Strain]:
        scale = float(binary.mass_1 + binary.mass_2) / MASS
        binary = binary._replace(chirp_mass=binary.chirp_mass / scale)
        tracks = [2 / m * scale * SECONDS * x for (_, m), x in zip(self.modes, grids, strict=True)]
        lowest = 0.9 * min(ANCHOR / 2, *(float(np.min(track)) for track in tracks))
        with suppress(RuntimeError), lal.no_swig_redirect_standard_output_error():
            lattice, amplitudes, phase = self._relative(binary, lowest)
            # The (2,2) phase leaves the sign of the odd modes open, so it is the probe's.
            odd = np.array([m % 2 == 1 for _, m in self.modes])
            if np.vdot(self._probe[odd], amplitudes[odd, _anchor_index(lowest)]).real < 0:
                amplitudes[odd] *= -1
            extra, strains = CubicSpline(lattice, phase), list[Strain]()
            for (_, m), track, amplitude in zip(self.modes, tracks, amplitudes, strict=True):
                at, own = np.minimum(track, lattice[-1]), _track(binary, track)
                size = CubicSpline(lattice, amplitude if strains else amplitude.real)(at) * scale**2
                time = scale * (own.time + SECONDS * extra(at, 1) / (2 * np.pi))
                strains.append(Strain(size, m / 2 * (own.phase + extra(at)), time))
            return strains
        return [Strain(*np.full((3, len(grid)), np.nan)) for grid in grids]


def _anchor_index(lowest: float) -> int:
    return int(np.ceil(np.log(ANCHOR / lowest) / SPACING))


def _lattice(lowest: float) -> Float[Host, " n"]:
    """The same frequencies for any `lowest`, so that a strain does not depend on its grid."""
    steps = np.arange(-_anchor_index(lowest), int(np.log(HIGHEST / ANCHOR) / SPACING))
    return ANCHOR * np.exp(SPACING * steps)


def _track(binary: Binary, frequency: Float[Host, " n"]) -> Strain:
    (strain,) = phenom_x(Binary(*np.array(binary)[:, None]), [frequency / SECONDS])
    return Strain(*(rows[0] for rows in strain))
