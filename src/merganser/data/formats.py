"""One way in for every format."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from merganser.data.hdf5 import opened
from merganser.data.ldc import read_ldc
from merganser.data.mojito import open_bricks
from merganser.data.mojito_catalogue import GROUP
from merganser.data.orbit_files import disagreement
from merganser.data.recording import Recording
from merganser.data.rows import Contents, grid_of, read_rows, working_grid
from merganser.data.tables import Arrays, read_arrays, read_table
from merganser.errors import InputError
from merganser.lisa.ephemeris import Ephemeris
from merganser.lisa.instrument import Generation, Instrument, NoiseLevels
from merganser.lisa.signal import Span

#: A file, Mojito bricks to add up, or arrays.
type Data = str | Path | Sequence[str | Path] | Arrays
#: Orbits may end this long (s) before the times that need them.
ORBIT_MARGIN = 1000.0


class OpenData(NamedTuple):
    """Data whose samples are not yet read. `span` is at their own cadence."""

    contents: Contents
    span: Span
    instrument: Instrument

    def read(self, start: float = -np.inf, end: float = np.inf) -> Recording:
        """The samples between two mission times, decimated to the working cadence."""
        wanted = working_grid(self.span).rows(start, end)
        return read_rows(self.contents, self.span, wanted, self.instrument)


def paths_of(data: Data) -> list[Path]:
    """None, for arrays."""
    items: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
    return [Path(x) for x in items] if all(isinstance(x, str | Path) for x in items) else []


@contextmanager
def open_data(
    data: Data,
    generation: Generation | None = None,
    orbits: Ephemeris | None = None,
    stream: str = "obs/tdi",
    noise_levels: NoiseLevels | None = None,
) -> Iterator[OpenData]:
    """`generation` and `noise_levels` overrule the file's. `orbits` must agree with any it has."""
    with _contents(data, stream) as contents:
        generation = generation or contents.generation
        if not (generation and (orbits or contents.orbits)):
            needed = ["[data] tdi_generation (1.5 or 2)"] * (not generation)
            needed += ["[data] orbits"] * (not (orbits or contents.orbits))
            usual = contents.usual or 'Orbits are "keplerian", "equal_armlength" or a file.'
            raise InputError(
                f"The data do not say how they were taken. Set {' and '.join(needed)}. {usual}"
            )
        span = grid_of(contents)
        orbits = _orbits(contents, orbits, span).during(span.start, span.end)
        levels = noise_levels or contents.noise_levels
        yield OpenData(contents, span, Instrument(generation, orbits, levels, contents.epoch))


def _orbits(contents: Contents, given: Ephemeris | None, span: Span) -> Ephemeris:
    own = None
    if contents.orbits:
        # Orbits that are given stand in for a file's that cannot be used.
        with suppress(*[InputError] * bool(given)):
            own = contents.orbits()
    if own and given and (apart := disagreement(own, given, span.start, span.end)):
        raise InputError(
            f"[data] orbits puts the spacecraft {apart:.2g} light seconds from where the data's "
            "own orbits do, so the sky position would be wrong. Remove that setting."
        )
    orbits = given or own
    assert orbits
    first, last = orbits.coverage
    if span.start < first - ORBIT_MARGIN or span.end > last + ORBIT_MARGIN:
        raise InputError(
            f"The orbits cover {first:.0f} to {last:.0f} s, and the data {span.start:.0f} to "
            f"{span.end:.0f} s. Set [data] orbits to a file on the same clock."
        )
    return orbits


@contextmanager
def _contents(data: Data, stream: str) -> Iterator[Contents]:
    paths = paths_of(data)
    others = [path for path in paths if not _is_brick(path)]
    if not paths:
        yield read_arrays(data)
    elif not others:
        with open_bricks(paths) as contents:
            yield contents
    elif len(paths) > 1:
        raise InputError(f"Only Mojito bricks add up, and {others[0]} is not one. Give it alone.")
    elif not h5py.is_hdf5(paths[0]):
        yield read_table(paths[0])
    else:
        with opened(paths[0]) as file:
            yield read_ldc(file, stream)


def _is_brick(path: Path) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113 - a Path raises if the name is too long
        raise InputError(f"{path} is not a file. Give the path of an HDF5 file or a text table.")
    if not h5py.is_hdf5(path):
        return False
    with opened(path) as file:
        if GROUP in file:
            raise InputError(f"{path} is a catalogue, not data. Give it to `infer --catalogue`.")
        return "tdis" in file
