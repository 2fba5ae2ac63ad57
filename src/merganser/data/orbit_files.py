"""Orbits from files: Mojito's, lisaorbits' and ESA's OEM files."""

import logging
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np
from scipy.constants import day as DAY

from merganser.arrays import Host
from merganser.data.hdf5 import column, opened
from merganser.errors import InputError
from merganser.lisa.ephemeris import LINK_NAMES, Ephemeris, TabulatedOrbits, lisaorbits

#: Orbits are smooth, so of finer tables only one row in about this many seconds is read.
ORBIT_STEP, MOST_ORBIT_ROWS = DAY, 100_000
LONGEST_ORBIT_STEP = 2e6  # s
MOST_OEM_BYTES = 2**24
#: How far two accounts of one orbit may differ (light seconds): in its arms, and in its centre.
ARM_TOLERANCE, CENTRE_TOLERANCE = 1e-3, 0.05
THREE_FILES = "ESA's orbits are three OEM files: give their folder, or a list of them in order."


def read_orbits(paths: Sequence[Path]) -> TabulatedOrbits:
    """One HDF5 file, three OEM files, or a folder that holds three."""
    if len(paths) == 1 and paths[0].is_dir():
        paths = sorted(x for x in paths[0].iterdir() if x.suffix.lower().startswith(".oem"))
    elif len(paths) == 1 and h5py.is_hdf5(paths[0]):
        with opened(paths[0]) as file:
            if "tdis" not in file and "orbits" not in file:
                return TabulatedOrbits.through(*_positions(file, file, ["tcb/x"]))
            if "orbits" not in file:
                raise InputError(f"{paths[0]} holds no orbits. Give another brick. {THREE_FILES}")
            return mojito_orbits(file)
    if len(paths) != 3:
        raise InputError(f"[data] orbits gives {len(paths)} OEM or text files. {THREE_FILES}")
    return _oem_orbits(paths)


def mojito_orbits(file: h5py.File) -> TabulatedOrbits:
    """From the positions. The travel times take gigabytes, so two of their rows only check them."""
    names = [f"orbits/sc_position_{number}" for number in (1, 2, 3)]
    orbits = TabulatedOrbits.through(*_positions(file, file["orbits/sampling"], names))
    if "ltts" in file:
        start, cadence, size = _sampling(file["ltts/sampling"])
        rows = np.array([size // 3, 2 * size // 3])
        stated = [column(file, f"ltts/ltt_{name}", size)[rows] for name in LINK_NAMES]
        error = np.abs(orbits.at(start + cadence * rows)[1].T - stated).max()
        if not error < ARM_TOLERANCE:
            raise InputError(
                f"{file.filename}: its ltts differ from its positions' travel times by {error:.2g} "
                "s. Copy the file again, or set [data] orbits."
            )
    return orbits


def disagreement(ours: Ephemeris, theirs: Ephemeris, start: float, end: float) -> float:
    """How far the spacecraft lie apart (light seconds), or zero if they agree where both reach."""
    start = max(start, ours.coverage[0], theirs.coverage[0])
    end = min(end, ours.coverage[1], theirs.coverage[1])
    if end < start:
        return 0.0
    times = np.linspace(start, end, 3)
    apart = ours.at(times)[0] - theirs.at(times)[0]
    centre = apart.mean(axis=1, keepdims=True)
    agree = np.abs(apart - centre).max() < ARM_TOLERANCE and np.abs(centre).max() < CENTRE_TOLERANCE
    return 0.0 if agree else float(np.linalg.norm(apart, axis=-1).max())


def _oem_orbits(paths: Sequence[Path]) -> TabulatedOrbits:
    # It warns that it takes splines in place of the files' own interpolation.
    logging.getLogger("lisaorbits.oem").setLevel(logging.ERROR)
    try:
        if max(path.stat().st_size for path in paths) > MOST_OEM_BYTES:
            raise ValueError(f"one is over the limit of {MOST_OEM_BYTES:,} bytes")
        if len({path.read_bytes() for path in paths}) < 3:
            raise ValueError("two are the same")
        orbits = lisaorbits.OEMOrbits(*map(str, paths))
    except Exception as error:  # The parser has no error type of its own.
        names = ", ".join(map(str, paths))
        raise InputError(f"{names} cannot be read as orbits: {error}. {THREE_FILES}") from error
    count = min(8 + int((orbits.t_end - orbits.t_start) / ORBIT_STEP), MOST_ORBIT_ROWS)
    time = np.linspace(orbits.t_start, orbits.t_end, count)
    return TabulatedOrbits.through(time, orbits.compute_position(time))


def _positions(file: h5py.File, sampling: h5py.Group, names: list[str]) -> tuple[Host, Host]:
    """The times and the three positions, at some of a table's rows."""
    start, cadence, size = _sampling(sampling)
    if not 0 < cadence <= LONGEST_ORBIT_STEP:
        raise InputError(
            f"{file.filename}: {names[0]} has a row every {cadence:g} s. Give orbits with one at "
            f"least every {LONGEST_ORBIT_STEP:g} s."
        )
    count = min(size, 8 + int(size * cadence / ORBIT_STEP), MOST_ORBIT_ROWS)
    rows = np.linspace(0, size - 1, count).round().astype(int)
    position = np.stack([column(file, name, size)[rows] for name in names], axis=1)
    return start + cadence * rows, position.reshape(count, 3, 3)


def _sampling(group: h5py.Group) -> tuple[float, float, int]:
    return float(group.attrs["t0"]), float(group.attrs["dt"]), int(group.attrs["size"])
