"""The contents of `posterior.nc`."""

import numpy as np
import xarray as xr

from merganser.arrays import Host
from merganser.inference.posterior import Posterior
from merganser.parameters.space import Parameter, ParameterSpace

FORMAT_VERSION = 1


def as_tree(posterior: Posterior, verdict: str) -> xr.DataTree:
    """The groups `posterior` and `sample_stats`, as ArviZ lays them out."""

    def group(columns: dict[str, Host]) -> xr.Dataset:
        dataset = xr.Dataset(
            {
                name: (("chain", "draw"), x.reshape(posterior.chains, -1))
                for name, x in columns.items()
            },
            attrs={
                "format_version": FORMAT_VERSION,
                "inference_library": "merganser",
                "verdict": verdict,
            },
        )
        return dataset.assign_coords({name: range(size) for name, size in dataset.sizes.items()})

    space, variables, statistics, _ = posterior.draws
    annotate(parameters := group(variables), space)
    return xr.DataTree.from_dict({"posterior": parameters, "sample_stats": group(statistics)})


def annotate(draws: xr.Dataset, space: ParameterSpace) -> None:
    """Describe each variable in its attributes."""
    for x in space:
        attributes = {"units": x.unit, "role": x.role, "long_name": x.label, "period": x.period}
        draws[x.name].attrs.update({key: value for key, value in attributes.items() if value})


def space_of(draws: xr.Dataset) -> ParameterSpace:
    """The inverse of `annotate`."""
    return ParameterSpace(
        tuple(
            Parameter(name, x["role"], x["units"], x.get("long_name", ""), x.get("period"))
            for name, x in ((str(name), draws[name].attrs) for name in draws.data_vars)
        )
    )


def unwrap(angles: Host, period: float) -> Host:
    """The same angles, cut opposite their mean direction.

    The median lies within one period above the least angle, and so in the range that they had.
    """
    mean = np.angle(np.exp(2j * np.pi * angles / period).mean()) / (2 * np.pi)
    unwrapped = angles - period * np.round(angles / period - mean)
    return unwrapped - period * np.floor((np.median(unwrapped) - angles.min()) / period + 1e-9)


def nearest_copy(value: float, to: float, period: float | None) -> float:
    return value - period * np.round((value - to) / period) if period else value
