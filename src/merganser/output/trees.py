"""Dataclasses and named tuples as HDF5 groups. Reading one never runs stored code."""

from dataclasses import fields, is_dataclass, replace
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import h5py
import numpy as np

from merganser.lisa.waveform import WAVEFORMS, Waveform


def store(parent: h5py.Group, name: str, value: Any) -> None:
    """Groups follow the value's fields. Those that are None are left out."""
    if isinstance(value, Waveform):
        parent.create_dataset(name, data=value.name).attrs["fineness"] = value.fineness
    elif isinstance(value, str):
        parent[name] = value
    elif names := _field_names(type(value)):
        for field in names:
            store(parent.require_group(name), field, getattr(value, field))
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            store(parent.require_group(name), str(index), item)
    elif value is not None:
        parent[name] = np.asarray(value)


def restore(node: h5py.Group | h5py.Dataset, kind: Any) -> Any:
    """The value of type `kind`. Fields that are absent take their defaults."""
    if get_origin(kind) in (Union, UnionType) and NoneType in get_args(kind):
        kind = get_args(kind)[0]
    if kind is Waveform:
        return replace(WAVEFORMS[node.asstr()[()]], fineness=int(node.attrs.get("fineness", 1)))
    if isinstance(node, h5py.Dataset):
        if h5py.check_string_dtype(node.dtype):
            return node.asstr()[()]
        return kind(node[()]) if kind in (bool, int, float) else node[...]
    if get_origin(kind) is tuple:
        return tuple(restore(node[str(index)], get_args(kind)[0]) for index in range(len(node)))
    hints = get_type_hints(kind)
    return kind(**{x: restore(node[x], hints[x]) for x in _field_names(kind) if x in node})


def _field_names(kind: type) -> tuple[str, ...]:
    return (
        tuple(f.name for f in fields(kind)) if is_dataclass(kind) else getattr(kind, "_fields", ())
    )
