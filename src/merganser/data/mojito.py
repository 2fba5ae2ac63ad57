"""Mojito L1 files, and the orbit files of lisaorbits."""

import math
from pathlib import Path

import h5py
import numpy as np

from merganser.arrays import Host
from merganser.data.hdf5 import dataset, opened
from merganser.data.rows import Contents
from merganser.errors import InputError
from merganser.lisa.ephemeris import LINK_NAMES, TabulatedOrbits
from merganser.lisa.instrument import TO_AET

#: The order of the links in an orbit file.
FILE_LINKS = [12, 23, 31, 13, 32, 21]
#: Orbits are smooth, so of finer tables only one row in about this many seconds is read.
ORBIT_STEP, MOST_ORBIT_ROWS = 3600.0, 100_000
LONGEST_ORBIT_STEP = 2e6  # s


def read_mojito(file: h5py.File, with_orbits: bool) -> Contents:
    """Second-generation TDI, converted from Hz. Flagged samples become gaps."""
    start, cadence, size = _sampling(file["tdis/sampling"])
    *xyz, flags = (_column(file, f"tdis/{name}", size) for name in ("X2", "Y2", "Z2", "tdi_flags"))
    if not 1e14 < (laser := float(file.attrs["laser_frequency"])) < 1e15:
        raise InputError(f"{file.filename}: laser_frequency must be in Hz, not {laser:g}.")

    def channels(rows: slice) -> Host:
        values = TO_AET @ np.array([column[rows] for column in xyz], dtype=float) / laser
        return np.where(flags[rows] != 0, np.nan, values)

    orbits = _mojito_orbits(file) if with_orbits and "orbits" in file else None
    return Contents(
        size, lambda rows: start + cadence * np.arange(rows.start, rows.stop), channels, "2", orbits
    )


def read_orbit_file(path: Path) -> TabulatedOrbits:
    with opened(path) as file:
        time, (position, travel) = _sparse(file, file, ["tcb/x", "tcb/ltt"])
        order = [FILE_LINKS.index(name) for name in LINK_NAMES]
        return TabulatedOrbits.through(time, position, time, travel[:, order])


def _mojito_orbits(file: h5py.File) -> TabulatedOrbits:
    def table(group: str, names: list[str]) -> tuple[Host, Host]:
        time, columns = _sparse(file, file[f"{group}/sampling"], [f"{group}/{x}" for x in names])
        return time, np.stack(columns, axis=1)

    return TabulatedOrbits.through(
        *table("orbits", [f"sc_position_{number}" for number in (1, 2, 3)]),
        *table("ltts", [f"ltt_{name}" for name in LINK_NAMES]),
    )


def _sparse(file: h5py.File, sampling: h5py.Group, names: list[str]) -> tuple[Host, list[Host]]:
    """The times and the columns of an orbit's table, at some of its rows."""
    start, cadence, size = _sampling(sampling)
    if not 0 < cadence <= LONGEST_ORBIT_STEP:
        raise InputError(
            f"{file.filename}: {names[0]} has a row every {cadence:g} s. Give orbits with one at "
            f"least every {LONGEST_ORBIT_STEP:g} s."
        )
    count = min(size, 8 + int(size * cadence / ORBIT_STEP), MOST_ORBIT_ROWS)
    rows = np.linspace(0, size - 1, count).round().astype(int)
    return start + cadence * rows, [_column(file, name, size)[rows] for name in names]


def _sampling(group: h5py.Group) -> tuple[float, float, int]:
    return float(group.attrs["t0"]), float(group.attrs["dt"]), int(group.attrs["size"])


def _column(file: h5py.File, name: str, size: int) -> h5py.Dataset:
    shape = dataset(file, name).shape
    if shape[:1] != (size,) or math.prod(shape[1:]) > 9:
        raise InputError(
            f"{file.filename}: {name} has the shape {shape}, and its sampling says {size} rows. "
            "Write the file again."
        )
    return file[name]
