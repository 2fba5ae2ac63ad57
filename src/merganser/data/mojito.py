"""Mojito L1 files, and the orbit files of lisaorbits."""

from pathlib import Path

import h5py
import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.data.hdf5 import dataset, opened
from merganser.data.recording import Contents, check_size
from merganser.lisa.ephemeris import LINK_NAMES, TabulatedOrbits
from merganser.lisa.instrument import TO_AET

#: The order of the links in an orbit file.
FILE_LINKS = [12, 23, 31, 13, 32, 21]
#: Orbits are smooth, so of finer tables only one row in about this many seconds is read.
ORBIT_STEP = 3600.0


def read_mojito(file: h5py.File, with_orbits: bool) -> Contents:
    """Second-generation TDI, converted from Hz. Flagged samples become gaps."""
    check_size(dataset(file, "tdis/X2").size)
    xyz = np.array([dataset(file, f"tdis/{name}2")[()] for name in "XYZ"], dtype=float)
    channels = TO_AET @ xyz / file.attrs["laser_frequency"]
    channels[:, dataset(file, "tdis/tdi_flags")[()] != 0] = np.nan
    orbits = _mojito_orbits(file) if with_orbits and "orbits" in file else None
    return Contents(_times(file["tdis/sampling"]), channels, "2", orbits)


def read_orbit_file(path: Path) -> TabulatedOrbits:
    with opened(path) as file:
        position, travel = dataset(file, "tcb/x"), dataset(file, "tcb/ltt")
        rows = _sparse_rows(file)
        time, order = _times(file)[rows], [FILE_LINKS.index(name) for name in LINK_NAMES]
        return TabulatedOrbits.through(time, position[rows], time, travel[rows][:, order])


def _mojito_orbits(file: h5py.File) -> TabulatedOrbits:
    def table(group: str, names: list[str]) -> tuple[Host, Host]:
        rows = _sparse_rows(sampling := file[f"{group}/sampling"])
        columns = [dataset(file, f"{group}/{name}")[rows] for name in names]
        return _times(sampling)[rows], np.stack(columns, axis=1)

    return TabulatedOrbits.through(
        *table("orbits", [f"sc_position_{number}" for number in (1, 2, 3)]),
        *table("ltts", [f"ltt_{name}" for name in LINK_NAMES]),
    )


def _times(sampling: h5py.Group) -> Float[Host, " size"]:
    check_size(size := sampling.attrs["size"])
    return sampling.attrs["t0"] + sampling.attrs["dt"] * np.arange(size, dtype=float)


def _sparse_rows(sampling: h5py.Group) -> Host:
    size = sampling.attrs["size"]
    count = min(size, 8 + int(size * sampling.attrs["dt"] / ORBIT_STEP))
    return np.linspace(0, size - 1, count).round().astype(int)
