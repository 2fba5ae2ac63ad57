"""Traced waveform models on disk. JAX keeps what it compiles, but tracing takes seconds too."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import Any

import jax
from jax import export

from merganser.program_cache import stored
from merganser.runtime import platform

_PROGRAMS: dict[str, Callable[..., Any]] = {}
_TRACING = Lock()


def storable[T: type](kind: T) -> T:
    """Lets a named tuple be an argument or a result."""
    export.register_namedtuple_serialization(kind, serialized_name=f"merganser.{kind.__name__}")
    return kind


def call_stored(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """`jax.jit(function)(*arguments)`. The name must tell this package's functions apart."""
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), arguments)
    key = str((name, platform(), shapes))
    if key not in _PROGRAMS:
        with _TRACING:
            if key not in _PROGRAMS:
                _PROGRAMS[key] = jax.jit(_program(key, function, shapes).call)
    return _PROGRAMS[key](*arguments)


def _program(key: str, function: Callable[..., Any], shapes: Any) -> export.Exported:
    def trace() -> bytearray:
        return export.export(jax.jit(function))(*shapes).serialize()

    return export.deserialize(stored(_code() + key, trace))


@cache
def _code() -> str:
    sources = (path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py")))
    return "".join([*sources, *map(version, ("jax", "jaxlib", "phentax", "ripplegw"))])
