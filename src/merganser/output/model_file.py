"""`model.h5`: a trained likelihood as plain HDF5 arrays. Loading one never runs stored code."""

import hashlib
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from merganser.errors import InputError
from merganser.output.migrations import from_format_4
from merganser.output.trees import restore, store
from merganser.surrogate.model import Model

OLDEST_FORMAT, FORMAT_VERSION = 4, 5
MOST_BYTES = 2**32


def save_model(target: Path | BinaryIO, model: Model, settings: str) -> None:
    """Groups follow the model's fields. `settings` is the run's TOML."""
    # This version of HDF5's format guards its own structure with checksums.
    with h5py.File(target, "w", libver=("v110", "v110")) as file:
        file.attrs.update(format_version=FORMAT_VERSION, settings=np.bytes_(settings.encode()))
        store(file, "model", model)
        file.attrs["sha256"] = np.bytes_(_checksum(file))


def load_model(path: str | Path) -> Model:
    """A model that `train` or `infer` wrote."""
    with _opened(path) as file:
        if file.attrs["format_version"] == FORMAT_VERSION:
            return restore(file["model"], Model)
        with h5py.File.in_memory() as copy:
            file.copy("model", copy)
            return restore(from_format_4(copy["model"]), Model)


def load_model_settings(path: str | Path) -> dict[str, Any]:
    with _opened(path) as file:
        return tomllib.loads(_text(file.attrs["settings"]))


@contextmanager
def _opened(path: str | Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path) as file:
            stored = file.attrs["format_version"]
            if stored not in range(OLDEST_FORMAT, FORMAT_VERSION + 1):
                raise InputError(
                    f"{path} has model format {stored}, and this merganser reads {OLDEST_FORMAT} "
                    f"to {FORMAT_VERSION}. Use the version that wrote it, or run again."
                )
            if _checksum(file) != _text(file.attrs["sha256"]):
                raise ValueError("it has changed since it was written")
            yield file
    except InputError:
        raise
    except (OSError, LookupError, AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a whole merganser model file ({error}). Give one that `train` wrote."
        ) from error


def _checksum(file: h5py.File) -> str:
    """Of the settings and of every array, with its name, shape and attributes."""
    nodes: dict[str, h5py.HLObject] = {}
    file.visititems(nodes.__setitem__)
    arrays = {name: x for name, x in sorted(nodes.items()) if isinstance(x, h5py.Dataset)}
    if sum(array.nbytes for array in arrays.values()) > MOST_BYTES:
        raise ValueError(f"its arrays are over the limit of {MOST_BYTES:,} bytes")
    digest = hashlib.sha256(_text(file.attrs["settings"]).encode())
    for name, array in arrays.items():
        digest.update(f"{name}{array.shape}{array.dtype.str}".encode())
        for value in (array[()], *array.attrs.values()):
            digest.update(np.asarray(value).tobytes())
    return digest.hexdigest()


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
