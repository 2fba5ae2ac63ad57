"""Opening HDF5 files so that damage becomes a clear error."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from merganser.errors import InputError

MOST_METADATA = 2**24  # bytes


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path) as file:
            yield file
    except InputError:
        raise
    except (
        OSError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(
            f"{path} cannot be read: {error}. If it is truncated or damaged, copy it again."
        ) from error


def dataset(file: h5py.File, name: str) -> h5py.Dataset:
    if not isinstance(file.get(name), h5py.Dataset):
        raise InputError(
            f"{file.filename} has no dataset {name}. Data must be in the Spritz, Sangria or "
            "Mojito L1 layout, and orbits as lisaorbits 2 or 3 writes them."
        )
    return file[name]


def whole(file: h5py.File, name: str) -> Any:
    """A dataset that should be small, such as a setting or a catalogue."""
    if (size := dataset(file, name).nbytes) > MOST_METADATA:
        raise InputError(f"{file.filename}: {name} has {size:,} bytes, too many. Remove it.")
    return file[name][()]
