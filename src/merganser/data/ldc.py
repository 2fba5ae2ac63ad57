"""HDF5 files in the layouts of the LDC's Spritz, Sangria and Radler releases."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
from jaxtyping import Float

from merganser.annotations import choices
from merganser.arrays import Host
from merganser.data.catalogue import UNITS, Row
from merganser.data.hdf5 import dataset, opened, whole
from merganser.data.rows import Contents
from merganser.errors import InputError
from merganser.lisa.ephemeris import AnalyticOrbits, OrbitModel
from merganser.lisa.instrument import TO_AET, Generation, Instrument
from merganser.lisa.signal import Span

FORMAT_VERSION = 1
GENERATION, ORBITS = "instru/config/TDI_GENERATION", "obs/config/orbit_type"
ARM_LENGTH = "obs/config/nominal_arm_length"
INITIAL_ANGLES = ("obs/config/initial_position", "obs/config/initial_rotation")
NOISE_LEVELS, RADLER = "merganser_noise_levels", "H5LISA/PreProcess/TDIdata"
USUAL = (
    'Spritz has tdi_generation = 2 and orbits = "keplerian". Sangria and Radler have 1.5 and '
    '"equal_armlength".'
)


def read_ldc(file: h5py.File, stream: str) -> Contents:
    """One TDI stream, with what the file says of the instrument."""
    if RADLER in file:
        return _radler(file)
    table = dataset(file, stream)
    if not set("tXYZ") <= set(table.dtype.names or ()) or table.size not in table.shape:
        raise InputError(f"{file.filename}: {stream} must be a table with the columns t, X, Y, Z.")

    @lru_cache(maxsize=2)
    def read(start: int, stop: int) -> Host:
        return table[tuple(slice(start, stop) if n > 1 else 0 for n in table.shape)]

    def columns(names: str, rows: slice) -> Host:
        return np.array([read(rows.start, rows.stop)[name] for name in names], dtype=float)

    return Contents(
        table.size,
        lambda rows: columns("t", rows)[0],
        lambda rows: TO_AET @ columns("XYZ", rows),
        _generation(file) if GENERATION in file else None,
        partial(_orbits, file) if ORBITS in file else None,
        USUAL,
        "mojito" if file.attrs.get(NOISE_LEVELS) == "mojito" else "ldc",
    )


def _radler(file: h5py.File) -> Contents:
    table = dataset(file, RADLER)
    if table.shape[1:] != (4,):
        raise InputError(f"{file.filename}: {RADLER} must have the four columns t, X, Y, Z.")
    return Contents(
        len(table),
        lambda rows: table[rows, 0],
        lambda rows: TO_AET @ table[rows, 1:].T,
        usual=USUAL,
    )


def read_catalogue(path: Path) -> list[Row]:
    """The file's true sources, if it lists any. No analysis may use them."""
    with opened(path) as file:
        tables = [whole(file, name) for name in ("sky/cat", "sky/mbhb/cat") if name in file]
        rows = []
        for table in map(np.ravel, tables):
            if absent := sorted(set(UNITS) - set(table.dtype.names or ())):
                raise InputError(f"{path}: the catalogue needs the columns {', '.join(absent)}.")
            rows += [{name: float(row[name]) for name in UNITS} for row in table]
    return rows


def read_approximant(path: Path) -> str:
    """The waveform that made the file's signals. The LDC's default is IMRPhenomD."""
    with opened(path) as file:
        names = [f"{group}/config/approximant" for group in ("sky", "sky/mbhb")]
        found = (np.ravel(whole(file, name))[0] for name in names if name in file)
        return bytes(next(found, b"IMRPhenomD")).decode()


def write_ldc(
    target: BinaryIO,
    span: Span,
    instrument: Instrument,
    streams: dict[str, Float[Host, "3 size"]],
    catalogue: list[Row],
    waveform: str,
) -> None:
    """Write the streams obs, sky, clean and noisefree, as Spritz does for TDI 2.

    For TDI 1.5 the layout is Sangria's, which has only the first two.
    """
    generation, orbits = instrument.generation, instrument.orbits
    assert isinstance(orbits, AnalyticOrbits)
    spritz = generation == "2"
    group = "sky" if spritz else "sky/mbhb"
    streams = streams if spritz else {"obs": streams["obs"], group: streams["sky"]}
    with h5py.File(target, "w") as file:
        file.attrs["merganser_format_version"] = FORMAT_VERSION
        file.attrs[NOISE_LEVELS] = instrument.noise_levels
        for name, channels in streams.items():
            table = np.rec.fromarrays([span.times, *channels], dtype=[(c, float) for c in "tXYZ"])
            stored = file.create_dataset(f"{name}/tdi", data=table[:, None])
            stored.attrs.update(coord="t", dt=span.cadence, t0=span.start, units="dimensionless")
        if catalogue:
            columns = [(name, float) for name in UNITS]
            rows = np.array([tuple(row[name] for name in UNITS) for row in catalogue], columns)
            file[f"{group}/cat"] = rows.reshape(()) if spritz and len(rows) == 1 else rows[:, None]
            file[f"{group}/cat"].attrs.update(UNITS)
        file[f"{group}/config/approximant"] = waveform
        file[GENERATION] = float(generation)
        file[ORBITS] = orbits.model
        file[ARM_LENGTH] = orbits.arm_length
        file[ARM_LENGTH].attrs["units"] = "m"
        for name in INITIAL_ANGLES:
            file[name] = 0.0


def _value(file: h5py.File, name: str) -> Any:
    value = np.asarray(whole(file, name)).item()
    return value.decode().strip().lower() if isinstance(value, bytes) else value


def _generation(file: h5py.File) -> Generation:
    if (value := float(_value(file, GENERATION))) not in (1.5, 2):
        raise InputError(f"{file.filename}: {GENERATION} must be 1.5 or 2, not {value:g}.")
    return "2" if value == 2 else "1.5"


def _orbits(file: h5py.File) -> AnalyticOrbits:
    model: Any
    model, arm_length = _value(file, ORBITS), float(_value(file, ARM_LENGTH))
    model = {"analytic": "equal_armlength"}.get(model, model)  # as the LDC's toolbox reads it
    rules = [
        (ORBITS, "keplerian or equal_armlength", model in choices(OrbitModel)),
        (ARM_LENGTH, "in metres, from 1e9 to 5e9", 1e9 <= arm_length <= 5e9),
        *((name, "0", float(_value(file, name)) == 0) for name in INITIAL_ANGLES if name in file),
    ]
    for name, rule, holds in rules:
        if not holds:
            raise InputError(
                f"{file.filename}: {name} must be {rule}, not {_value(file, name)}. "
                "Correct it, or set [data] orbits."
            )
    return AnalyticOrbits(model, arm_length)
