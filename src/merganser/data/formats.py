"""One way in for every format."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from merganser.data.hdf5 import opened
from merganser.data.ldc import read_ldc
from merganser.data.mojito import read_mojito
from merganser.data.recording import Recording
from merganser.data.rows import Contents, grid_of, read_rows, working_grid
from merganser.data.tables import Arrays, read_arrays, read_table
from merganser.errors import InputError
from merganser.lisa.ephemeris import Ephemeris
from merganser.lisa.instrument import Generation, Instrument
from merganser.lisa.signal import Span

type Data = str | Path | Arrays


class OpenData(NamedTuple):
    """Data whose samples are not yet read. `span` is at their own cadence."""

    contents: Contents
    span: Span
    instrument: Instrument

    def read(self, start: float = -np.inf, end: float = np.inf) -> Recording:
        """The samples between two mission times, decimated to the working cadence."""
        wanted = working_grid(self.span).rows(start, end)
        return read_rows(self.contents, self.span, wanted, self.instrument)


@contextmanager
def open_data(
    data: Data,
    generation: Generation | None = None,
    orbits: Ephemeris | None = None,
    stream: str = "obs/tdi",
) -> Iterator[OpenData]:
    """An LDC, Mojito or text file, or arrays. `generation` and `orbits` overrule the file's."""
    with _contents(data, stream, with_orbits=orbits is None) as contents:
        generation, orbits = generation or contents.generation, orbits or contents.orbits
        if generation is None or orbits is None:
            needed = ["[data] tdi_generation (1.5 or 2)"] * (not generation)
            needed += ['[data] orbits ("keplerian", "equal_armlength" or a file)'] * (not orbits)
            raise InputError(
                f"The data do not say how they were taken. Set {' and '.join(needed)}."
            )
        span, (first, last) = grid_of(contents), orbits.coverage
        if span.start < first - 1000 or span.end > last + 1000:
            raise InputError(
                f"The orbits cover {first:.0f} to {last:.0f} s, and the data {span.start:.0f} to "
                f"{span.end:.0f} s. Set [data] orbits to a file on the same clock."
            )
        yield OpenData(contents, span, Instrument(generation, orbits))


@contextmanager
def _contents(data: Data, stream: str, with_orbits: bool) -> Iterator[Contents]:
    if not isinstance(data, str | Path):
        yield read_arrays(data)
    elif not os.path.isfile(data):  # noqa: PTH113 - a Path raises if the name is too long
        raise InputError(f"{data} is not a file. Give the path of an HDF5 file or a text table.")
    elif not h5py.is_hdf5(data):
        yield read_table(Path(data))
    else:
        with opened(Path(data)) as file:
            mojito = "tdis" in file
            yield read_mojito(file, with_orbits) if mojito else read_ldc(file, stream, with_orbits)
