"""Named parameters, and where each lies in an array. No other code knows a parameter's position."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool

from merganser.arrays import Host

#: An intrinsic parameter shapes the waveform. A derived one is only reported.
type Role = Literal["intrinsic", "extrinsic", "nuisance", "derived"]


@dataclass(frozen=True)
class Parameter:
    """`label` is for plots. A `period` is in the parameter's unit."""

    name: str
    role: Role
    unit: str = "1"
    label: str = ""
    period: float | None = None


@dataclass(frozen=True)
class ParameterSpace:
    """The parameters along an array's last axis. It is static under `jit`, so names cost nothing.

    >>> space = ParameterSpace((Parameter("mass", "intrinsic"), Parameter("time", "extrinsic")))
    >>> space.unpack(space.pack({"time": 3.0, "mass": 2.0}))["time"]
    """

    parameters: tuple[Parameter, ...]

    def __len__(self) -> int:
        return len(self.parameters)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self.parameters)

    def __getitem__(self, name: str) -> Parameter:
        return self.parameters[self.index(name)]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self)

    def index(self, name: str) -> int:
        return self.names.index(name)

    def indices(self, *names: str) -> list[int]:
        """In the order given."""
        return list(map(self.index, names))

    def mask(self, *names: str, role: Role | None = None) -> Bool[Host, " n"]:
        """The parameters that are named, and those of a role."""
        mask = np.array([parameter.role == role for parameter in self])
        mask[self.indices(*names)] = True
        return mask

    def subspace(self, *names: str, role: Role | None = None) -> Self:
        """The same, as a space of their own."""
        chosen = np.flatnonzero(self.mask(*names, role=role))
        return type(self)(tuple(self.parameters[index] for index in chosen))

    def span(self, *names: str, role: Role | None = None) -> slice:
        """The same, as a slice, which XLA takes much faster than a mask. They must be in a row."""
        chosen = sorted(np.flatnonzero(self.mask(role=role)).tolist()) + self.indices(*names)
        if chosen != list(range(chosen[0], chosen[-1] + 1)):
            raise ValueError(f"{[self.names[index] for index in chosen]} are not in a row")
        return slice(chosen[0], chosen[-1] + 1)

    def pack(self, values: Mapping[str, Any], default: Any = None) -> Any:
        """An array of the values, from JAX if any of them is. Other names are ignored."""
        each = [values[x] if default is None else values.get(x, default) for x in self.names]
        module = _module(*each)
        return module.stack(module.broadcast_arrays(*each), axis=-1)

    def unpack(self, array: Any) -> dict[str, Any]:
        return {name: array[..., index] for index, name in enumerate(self.names)}

    def assign(self, array: Any, span: slice, values: Any) -> Any:
        """A copy of the array, with other values in a span."""
        parts = array[..., : span.start], values, array[..., span.stop :]
        return _module(array, values).concatenate([x for x in parts if x.shape[-1]], axis=-1)


def _module(*arrays: Any) -> Any:
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np
