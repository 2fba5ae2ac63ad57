"""Reading and writing HDF5 files in the layouts of the LDC's Spritz and Sangria releases."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import h5py
import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.data.catalogue import UNITS, Row
from merganser.data.recording import Recording
from merganser.errors import InputError
from merganser.lisa.instrument import Instrument
from merganser.lisa.orbits import OrbitModel
from merganser.lisa.response import TO_AE
from merganser.lisa.signal import Span

FORMAT_VERSION = 1
MAX_SAMPLES = 2**25  # five years at 5 s
GENERATION, ORBITS = "instru/config/TDI_GENERATION", "obs/config/orbit_type"
ARM_LENGTH = "obs/config/nominal_arm_length"
INITIAL_ANGLES = ("obs/config/initial_position", "obs/config/initial_rotation")


def read_recording(path: Path, stream: str = "obs/tdi") -> Recording:
    """One TDI stream with the file's instrument. Missing samples stay NaN."""
    with _open(path) as file:
        dataset = _dataset(file, stream)
        if not set("tXYZ") <= set(dataset.dtype.names or ()):
            raise InputError(f"{path}: {stream} must be a table with the columns t, X, Y, Z.")
        if not 2 <= dataset.size <= MAX_SAMPLES:
            raise InputError(
                f"{path}: {stream} has {dataset.size:,} samples; give 2 to {MAX_SAMPLES:,}."
            )
        table = dataset[()].ravel()
        channels = TO_AE @ np.array([table[name] for name in "XYZ"], dtype=float)
        return Recording(_span(path, table["t"].astype(float)), channels, _instrument(file))


def read_catalogue(path: Path) -> list[Row]:
    """The file's true sources, if it lists any. No analysis may use them."""
    with _open(path) as file:
        tables = [file[name][()] for name in ("sky/cat", "sky/mbhb/cat") if name in file]
    rows = []
    for table in map(np.ravel, tables):
        if absent := sorted(set(UNITS) - set(table.dtype.names or ())):
            raise InputError(f"{path}: the catalogue needs the columns {', '.join(absent)}.")
        rows += [{name: float(row[name]) for name in UNITS} for row in table]
    return rows


def write_ldc(
    path: Path,
    span: Span,
    instrument: Instrument,
    observed: Float[Host, "3 size"],
    sky: Float[Host, "3 size"],
    catalogue: list[Row],
) -> None:
    """Write the Spritz layout for TDI 2, and the Sangria layout for TDI 1.5."""
    spritz = instrument.generation == "2"
    group = "sky" if spritz else "sky/mbhb"
    streams = {"obs": observed, group: sky} | (
        {"clean": observed, "noisefree": sky} if spritz else {}
    )
    with h5py.File(path, "w") as file:
        file.attrs["merganser_format_version"] = FORMAT_VERSION
        for name, channels in streams.items():
            table = np.rec.fromarrays([span.times, *channels], dtype=[(c, float) for c in "tXYZ"])
            dataset = file.create_dataset(f"{name}/tdi", data=table[:, None])
            dataset.attrs.update(coord="t", dt=span.cadence, t0=span.start, units="dimensionless")
        if catalogue:
            columns = [(name, float) for name in UNITS]
            rows = np.array([tuple(row[name] for name in UNITS) for row in catalogue], columns)
            file[f"{group}/cat"] = rows.reshape(()) if spritz and len(rows) == 1 else rows[:, None]
            file[f"{group}/cat"].attrs.update(UNITS)
        file[f"{group}/config/approximant"] = "IMRPhenomD"
        file[GENERATION] = float(instrument.generation)
        file[ORBITS] = instrument.orbits
        file[ARM_LENGTH] = instrument.arm_length
        file[ARM_LENGTH].attrs["units"] = "m"
        for name in INITIAL_ANGLES:
            file[name] = 0.0


@contextmanager
def _open(path: Path) -> Iterator[h5py.File]:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the path of an LDC HDF5 file.")
    try:
        with h5py.File(path) as file:
            yield file
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read as an LDC HDF5 file: {error}. "
            "If it is truncated or damaged, copy it again."
        ) from error


def _dataset(file: h5py.File, name: str) -> h5py.Dataset:
    if not isinstance(file.get(name), h5py.Dataset):
        raise InputError(
            f"{file.filename} has no dataset {name}. "
            "Give a file in the layout of the LDC's Spritz or Sangria data, or add that dataset."
        )
    return file[name]


def _value(file: h5py.File, name: str) -> Any:
    value = np.asarray(_dataset(file, name)[()]).item()
    return value.decode().strip().lower() if isinstance(value, bytes) else value


def _span(path: Path, times: Float[Host, " size"]) -> Span:
    span = Span(float(times[0]), float(times[-1] - times[0]) / (len(times) - 1), len(times))
    if not (span.cadence > 0 and np.abs(times - span.times).max() < 1e-4):
        raise InputError(
            f"{path}: the times do not rise in equal steps. Resample the data to one cadence."
        )
    return span


def _instrument(file: h5py.File) -> Instrument:
    generation, orbits = float(_value(file, GENERATION)), _value(file, ORBITS)
    arm_length = float(_value(file, ARM_LENGTH))
    rules = {
        f"{GENERATION} must be 1.5 or 2, not {generation:g}": generation in (1.5, 2),
        f"{ORBITS} must be keplerian or equal_armlength, not {orbits}": orbits
        in get_args(OrbitModel),
        f"{ARM_LENGTH} must be in metres, from 1e9 to 5e9, not {arm_length:g}": 1e9
        <= arm_length
        <= 5e9,
    } | {
        f"{name} must be 0, as in the LDC's releases": float(_value(file, name)) == 0
        for name in INITIAL_ANGLES
        if name in file
    }
    for rule, holds in rules.items():
        if not holds:
            raise InputError(f"{file.filename}: {rule}.")
    return Instrument("2" if generation == 2 else "1.5", orbits, arm_length)
