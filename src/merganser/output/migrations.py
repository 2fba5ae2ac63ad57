"""What an earlier release stored, in today's form."""

from collections.abc import Mapping
from typing import Any

import h5py
import xarray as xr

from merganser.inference.derived import reported_space
from merganser.lisa.approximants import WAVEFORMS
from merganser.output.draws import annotate
from merganser.output.summary import prior_from
from merganser.output.trees import store
from merganser.parameters.aligned_spin import SOURCE

_RENAMED = {"chart": "coordinates", "ridge": "shear", "emulator": "mean_model"}


def from_format_4(model: h5py.Group) -> h5py.Group:
    """Rearrange the groups of a `model.h5`, in place."""
    paths: list[str] = []
    model.visit(paths.append)
    for path in sorted(paths, reverse=True):  # what a group holds comes before the group
        folder, _, name = path.rpartition("/")
        group = model[folder or "."]
        if name == "prior":
            _nest(group, name, "marginals")
            store(group[name], "space", SOURCE)
        elif name == "waveform":
            fineness = group[name].attrs["fineness"]
            if folder.endswith("reference"):
                group.parent["fineness"] = fineness
            else:
                group.move(name, "binning/waveform")
                group["binning/fineness"] = fineness
        elif name in _RENAMED:
            group.move(name, _RENAMED[name])
    return model


def annotate_first_release(posterior: xr.Dataset, summary: Mapping[str, Any]) -> None:
    """Give the variables of a `posterior.nc` that has only their units the other attributes."""
    dominant_only = not (WAVEFORMS[summary["waveform"]].higher_modes or summary["own_simulator"])
    space = reported_space(prior_from(summary), dominant_only)
    annotate(posterior, space.subspace(*map(str, posterior.data_vars)))


def _nest(group: h5py.Group, name: str, inner: str) -> None:
    group.move(name, inner)
    group.move(inner, f"{name}/{inner}")
