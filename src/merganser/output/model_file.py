"""`model.h5`: a trained likelihood as plain HDF5 arrays. Loading one never runs stored code."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from merganser.analysis.model import Model
from merganser.errors import InputError
from merganser.output.trees import restore, store

#: Format 2 lacks the fields that have defaults, and reads as it is.
OLDEST_FORMAT, FORMAT_VERSION = 2, 3


def save_model(path: Path, model: Model, settings: str) -> None:
    """Groups follow the model's fields. `settings` is the run's TOML."""
    with h5py.File(path, "w") as file:
        file.attrs.update(format_version=FORMAT_VERSION, settings=settings)
        store(file, "model", model)


def load_model(path: str | Path) -> Model:
    """A model that `train` or `infer` wrote."""
    with _opened(path) as file:
        return restore(file["model"], Model)


def load_model_settings(path: str | Path) -> str:
    with _opened(path) as file:
        return file.attrs["settings"]


@contextmanager
def _opened(path: str | Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path) as file:
            if (stored := file.attrs["format_version"]) not in range(
                OLDEST_FORMAT, FORMAT_VERSION + 1
            ):
                raise InputError(
                    f"{path} has model format {stored}, and this merganser reads {OLDEST_FORMAT} "
                    f"to {FORMAT_VERSION}. Use the version that wrote it, or run again."
                )
            yield file
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a whole merganser model file ({error}). Give one that `train` wrote."
        ) from error
