"""`model.h5`: a trained likelihood as plain HDF5 arrays. Loading one never runs stored code."""

from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import h5py
import numpy as np

from merganser.analysis.merger import Model
from merganser.errors import InputError
from merganser.lisa.waveform import WAVEFORMS, Waveform

FORMAT_VERSION = 2


def save_model(path: Path, model: Model, settings: str) -> None:
    """Groups follow the model's fields. `settings` is the run's TOML."""
    with h5py.File(path, "w") as file:
        file.attrs.update(format_version=FORMAT_VERSION, settings=settings)
        _store(file, "model", model)


def load_model(path: str | Path) -> Model:
    try:
        with h5py.File(path) as file:
            if (stored := file.attrs["format_version"]) != FORMAT_VERSION:
                raise InputError(
                    f"{path} has model format {stored}, "
                    f"and this merganser reads {FORMAT_VERSION}. "
                    "Use the version that wrote it, or run again."
                )
            return _restore(file["model"], Model)
    except (OSError, KeyError) as error:
        raise InputError(f"{path} is not a whole merganser model file: {error}") from error


def _field_names(kind: type) -> tuple[str, ...]:
    return (
        tuple(f.name for f in fields(kind)) if is_dataclass(kind) else getattr(kind, "_fields", ())
    )


def _store(parent: h5py.Group, name: str, value: Any) -> None:
    if isinstance(value, Waveform):
        parent.create_dataset(name, data=value.name).attrs["fineness"] = value.fineness
    elif isinstance(value, str):
        parent[name] = value
    elif names := _field_names(type(value)):
        for field in names:
            _store(parent.require_group(name), field, getattr(value, field))
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            _store(parent.require_group(name), str(index), item)
    else:
        parent[name] = np.asarray(value)


def _restore(node: h5py.Group | h5py.Dataset, kind: Any) -> Any:
    if kind is Waveform:
        return replace(WAVEFORMS[node.asstr()[()]], fineness=int(node.attrs.get("fineness", 1)))
    if kind is str:
        return node.asstr()[()]
    if isinstance(node, h5py.Dataset):
        return kind(node[()]) if kind in (bool, int, float) else node[...]
    if get_origin(kind) is tuple:
        return tuple(_restore(node[str(index)], get_args(kind)[0]) for index in range(len(node)))
    hints = get_type_hints(kind)
    return kind(**{name: _restore(node[name], hints[name]) for name in _field_names(kind)})
