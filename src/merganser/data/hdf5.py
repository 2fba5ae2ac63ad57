"""Opening HDF5 files so that damage becomes a clear error."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from merganser.errors import InputError

MOST_METADATA = 2**24  # bytes


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    with reading(path), h5py.File(path) as file:
        yield file


@contextmanager
def reading(name: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        LookupError,
        AttributeError,
        ArithmeticError,
        AssertionError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(
            f"{name} cannot be read: {error}. If it is truncated or damaged, copy it again."
        ) from error


def dataset(file: h5py.File, name: str) -> h5py.Dataset:
    if not isinstance(file.get(name), h5py.Dataset):
        raise InputError(
            f"{file.filename} has no dataset {name}. Data must be in the Spritz, Sangria, Radler "
            "or Mojito L1 layout, and orbits as lisaorbits 2 or 3 writes them."
        )
    return file[name]


def column(file: h5py.File, name: str, size: int) -> h5py.Dataset:
    """A dataset whose sampling gives it `size` rows, of at most nine numbers."""
    shape = dataset(file, name).shape
    if shape[:1] != (size,) or math.prod(shape[1:]) > 9:
        raise InputError(
            f"{file.filename}: {name} has the shape {shape}, and its sampling says {size} rows. "
            "Write the file again."
        )
    return file[name]


def whole(file: h5py.File, name: str) -> Any:
    """A dataset that should be small, such as a setting or a catalogue."""
    if (size := dataset(file, name).nbytes) > MOST_METADATA:
        raise InputError(f"{file.filename}: {name} has {size:,} bytes, too many. Remove it.")
    return file[name][()]
