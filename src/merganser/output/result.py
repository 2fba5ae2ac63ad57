"""A run's folder, as one value."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from merganser.data.catalogue import to_columns
from merganser.errors import InputError
from merganser.lisa.source import Source
from merganser.output.migrations import annotate_first_release
from merganser.output.summary import FORMAT_VERSION


@dataclass(frozen=True)
class Result:
    """What a folder's `summary.json`, `posterior.nc` and `diagnostics.nc` hold.

    A run on all mergers has no posterior of its own, but a result for each in `mergers`.

    >>> result = merganser.load_result("runs/first")
    >>> result.to_dataframe().to_csv("draws.csv", index=False)
    """

    folder: Path
    summary: dict[str, Any]
    posterior: xr.Dataset | None = None
    mergers: tuple[Result, ...] = ()
    sample_stats: xr.Dataset | None = None
    diagnostics: xr.Dataset | None = None

    @property
    def verdict(self) -> str:
        return self.summary["verdict"]

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each draw: its chain and number, its parameters and its statistics."""
        if self.posterior is None or self.sample_stats is None:
            cure = "Take one of its mergers." if self.mergers else "See its reasons."
            raise InputError(f"The result in {self.folder} has no posterior. {cure}")
        return self.posterior.assign(self.sample_stats).to_dataframe().reset_index()

    def to_ldc(self) -> pd.DataFrame:
        """The same draws as rows of the LDC's catalogue."""
        draws = self.to_dataframe()
        return pd.DataFrame(to_columns(Source.of({x: draws[x].to_numpy() for x in draws})))


def load_result(folder: str | Path) -> Result:
    """The result that `infer` wrote into a folder."""
    folder = Path(folder)
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        if (stored := summary["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"its format is {stored}, and this merganser reads {FORMAT_VERSION}")
        mergers = summary.get("mergers", [])
        parts = [folder / Path(x["folder"]).name for x in mergers if "folder" in x]
        datasets = {
            name: xr.load_dataset(folder / file, group=group, engine="h5netcdf")
            for name, file, group in [
                ("posterior", "posterior.nc", "posterior"),
                ("sample_stats", "posterior.nc", "sample_stats"),
                ("diagnostics", "diagnostics.nc", None),
            ]
            if (folder / file).exists()
        }
        if "posterior" in datasets and "periods" not in summary:
            annotate_first_release(datasets["posterior"], summary)
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder} holds no whole result ({error}). Give the --out of a finished `infer`."
        ) from error
    return Result(folder, summary, mergers=tuple(map(load_result, parts)), **datasets)
