"""Dataclasses and named tuples as HDF5 groups. Reading one never runs stored code."""

import json
from collections.abc import Sequence
from dataclasses import asdict, fields, is_dataclass
from functools import cache
from types import NoneType
from typing import Any, get_args, get_origin, get_type_hints

import h5py
import numpy as np

from merganser.annotations import alternatives
from merganser.lisa.approximants import waveform_named
from merganser.lisa.waveform import Waveform
from merganser.parameters.space import Parameter, ParameterSpace


def store(parent: h5py.Group, name: str, value: Any, given: Sequence[Any] = ()) -> None:
    """Groups follow the value's fields. Those that are None or `given` are left out."""
    if value is None or any(value is each for each in given):
        return
    if isinstance(value, Waveform):
        store(parent, name, value.name)
    elif isinstance(value, ParameterSpace):
        store(parent, name, json.dumps([asdict(parameter) for parameter in value]))
    elif isinstance(value, str):
        parent[name] = np.bytes_(value)
    elif isinstance(value, tuple | list | dict) or is_dataclass(value):
        group = parent.create_group(name, track_order=isinstance(value, dict))
        for key, item in _items(value).items():
            store(group, key, item, given)
    else:
        parent[name] = np.asarray(value)


def restore(node: h5py.Group | h5py.Dataset, kind: Any, given: Sequence[Any] = ()) -> Any:
    """The value of type `kind`. Absent fields take what is `given` of their type, or a default."""
    options = alternatives(kind)
    if Waveform in options:
        return waveform_named(node.asstr()[()])
    if ParameterSpace in options:
        return ParameterSpace(tuple(Parameter(**each) for each in json.loads(node[()])))
    if isinstance(node, h5py.Dataset):
        if h5py.check_string_dtype(node.dtype):
            return node.asstr()[()]
        plain = [option for option in options if option in (bool, int, float)]
        return plain[0](node[()]) if plain and not node.shape else node[...]
    kind = next((option for option in options if set(node) <= set(_fields(option))), options[0])
    container, inner = get_origin(kind), get_args(kind)
    if container is dict:
        return {key: restore(node[key], inner[1], given) for key in node}
    if container:
        kinds = inner[:1] * len(node) if container is list or inner[-1] is ... else inner
        return container(restore(node[str(i)], each, given) for i, each in enumerate(kinds))
    values = {}
    for name, hint in _fields(kind).items():
        if name in node:
            values[name] = restore(node[name], hint, given)
        elif known := [each for each in given if hint in type(each).__mro__]:
            values[name] = known[0]
        elif NoneType in alternatives(hint):
            values[name] = None
    return kind(**values)


def _items(value: Any) -> dict[str, Any]:
    if names := _fields(value.__class__):
        return {name: getattr(value, name) for name in names}
    return value if isinstance(value, dict) else {str(i): item for i, item in enumerate(value)}


@cache
def _fields(kind: Any) -> dict[str, Any]:
    """The name and type of each argument of a dataclass or a named tuple."""
    if is_dataclass(kind):
        names = [field.name for field in fields(kind) if field.init]
    else:
        names = getattr(kind, "_fields", [])
    hints = get_type_hints(kind) if names else {}
    return {name: hints[name] for name in names}
