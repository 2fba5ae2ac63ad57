"""One way in for every format."""

from pathlib import Path
from typing import TypeAlias

import h5py

from merganser.data.hdf5 import opened
from merganser.data.ldc import read_ldc
from merganser.data.mojito import read_mojito
from merganser.data.recording import Contents, Recording
from merganser.data.tables import Arrays, read_arrays, read_table
from merganser.errors import InputError
from merganser.lisa.ephemeris import Ephemeris
from merganser.lisa.instrument import Generation, Instrument

Data: TypeAlias = str | Path | Arrays


def read_recording(
    data: Data,
    stream: str = "obs/tdi",
    generation: Generation | None = None,
    orbits: Ephemeris | None = None,
) -> Recording:
    """An LDC, Mojito or text file, or arrays. `generation` and `orbits` overrule the file's."""
    if isinstance(data, str | Path):
        contents = _read_file(Path(data), stream, with_orbits=orbits is None)
    else:
        contents = read_arrays(data)
    generation, orbits = generation or contents.generation, orbits or contents.orbits
    if generation is None or orbits is None:
        needed = ["[data] tdi_generation (1.5 or 2)"] * (generation is None)
        needed += ['[data] orbits ("keplerian", "equal_armlength" or a file)'] * (orbits is None)
        raise InputError(f"The data do not say how they were taken. Set {' and '.join(needed)}.")
    recording = Recording.from_rows(*contents[:2], Instrument(generation, orbits))
    span, (first, last) = recording.span, orbits.coverage
    if span.start < first - 1000 or span.end > last + 1000:
        raise InputError(
            f"The orbits cover {first:.0f} to {last:.0f} s, and the data {span.start:.0f} to "
            f"{span.end:.0f} s. Set [data] orbits to a file on the same clock."
        )
    return recording


def _read_file(path: Path, stream: str, with_orbits: bool) -> Contents:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the path of an HDF5 file or a text table.")
    if not h5py.is_hdf5(path):
        return read_table(path)
    with opened(path) as file:
        if "tdis" in file:
            return read_mojito(file, with_orbits)
        return read_ldc(file, stream, with_orbits)
