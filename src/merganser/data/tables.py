"""Text tables and arrays: of TDI data, and of noise spectra."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from merganser.arrays import Host
from merganser.data.conditioning import Band
from merganser.data.rows import Contents
from merganser.errors import InputError
from merganser.lisa.instrument import TO_AET, Instrument
from merganser.lisa.noise import Spectrum

type Arrays = np.ndarray | Mapping[str, Any] | pd.DataFrame
MAX_TEXT_BYTES = 2**30
_DECORATION = re.compile(r"""\(.*?\)|\[.*?\]|[#"']""")
_NUMBER = re.compile(r"(?<![\w.])\d[\d.]*(?:[eE][-+]?\d+)?(?![\w.])")


def read_table(path: Path) -> Contents:
    """Columns t, X, Y, Z or t, A, E: by the header's names, or in that order if it has none."""
    names, columns = _read_text(path)
    return _contents(names or None, columns, str(path))


def read_arrays(data: Arrays) -> Contents:
    """The same from named columns, or from a two-dimensional array with a row for each time."""
    try:
        plain = isinstance(data, np.ndarray) and not data.dtype.names
        table = pd.DataFrame(data.ravel() if isinstance(data, np.ndarray) and not plain else data)
        columns = table.to_numpy(float).T
    except (TypeError, ValueError) as error:
        raise InputError(f"The arrays must be columns of numbers of one length: {error}") from error
    names = None if plain else [_channel_name(str(name)) for name in table]
    return _contents(names, columns, "The array")


def read_spectrum(path: Path, instrument: Instrument, band: Band, channels: int) -> Spectrum:
    """Frequency (Hz), then one-sided densities: one for both A and E, or one for each channel."""
    frequency, *densities = _read_text(path)[1]
    densities = densities * 2 if len(densities) == 1 else densities
    if not channels <= len(densities) <= 3:
        raise InputError(
            f"{path} must have the frequency, then one spectral density for A and E or one for "
            "each of A, E and, if it is used, T."
        )
    rows = frequency > 0
    frequency, values = frequency[rows], np.array(densities)[:, rows]
    if not ((np.diff(frequency) > 0).all() and (values > 0).all() and np.isfinite(values).all()):
        raise InputError(f"{path}: frequencies must rise, and densities be positive numbers.")
    if not (len(frequency) and frequency[0] <= band[0] and band[1] <= frequency[-1]):
        raise InputError(f"{path} must cover {band[0]:g} to {band[1]:g} Hz. Narrow [data] band.")
    knots = np.union1d(np.geomspace(*band, 2000), np.clip(frequency, *band))
    log_ratio = np.zeros((3, len(knots)))
    for row, (density, model) in enumerate(zip(values, Spectrum(instrument)(knots), strict=False)):
        log_ratio[row] = np.interp(np.log(knots), np.log(frequency), np.log(density)) - np.log(
            model
        )
    if abs(decades := np.median(log_ratio[:2]) / np.log(10)) > 2:
        raise InputError(
            f"{path} is 10^{decades:.0f} times LISA's noise. Give the one-sided power (not "
            "amplitude) spectral density of TDI in fractional frequency, in 1/Hz."
        )
    return Spectrum(instrument, knots, log_ratio)


def _contents(
    names: list[str] | None, columns: Float[Host, "columns rows"], where: str
) -> Contents:
    if names is None:
        names = {3: list("tae"), 4: list("txyz")}.get(len(columns), [])
    named = {name: columns[names.index(name)] for name in names if len(names) == len(columns)}
    # Without regard to case, a second t is the T channel.
    null = (
        [columns[len(names) - 1 - names[::-1].index("t")]]
        if named and names.count("t") == 2
        else []
    )
    if {"t", "x", "y", "z"} <= named.keys():
        return _in_memory(named["t"], TO_AET @ np.array([named[name] for name in "xyz"]))
    if {"t", "a", "e"} <= named.keys():
        return _in_memory(named["t"], np.array([named["a"], named["e"], *null]))
    found = f" named {', '.join(names[:8])}" if names else ""
    raise InputError(f"{where} has {len(columns)} columns{found}. Give t, X, Y, Z or t, A, E.")


def _in_memory(times: Float[Host, " rows"], channels: Float[Host, "channels rows"]) -> Contents:
    return Contents(len(times), lambda rows: times[rows], lambda rows: channels[:, rows])


def _channel_name(word: str) -> str:
    """x from X, X2 or tdi_x; t from t, t_s or Time."""
    name = re.sub(r"^tdi[\d._ ]*|[\d.]+$|_s$", "", _DECORATION.sub("", word).strip().lower())
    return "t" if name == "time" else name


def _read_text(path: Path) -> tuple[list[str], Float[Host, "columns rows"]]:
    """The header's channel names, if it has any, and the numbers. Empty cells are NaN."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is over the 1 GiB limit for text. Cut it, or use HDF5.")
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as HDF5, or as text in UTF-8: {error}") from error
    top = text[:100_000].split("\n")[:200]
    above, header = _header(top)
    rows = (i for i in range(above, len(top)) if len(_NUMBER.findall(top[i].split("#")[0])) > 1)
    if (first := next(rows, None)) is None:
        raise InputError(f"{path} is neither HDF5 nor a table with rows of numbers.")
    row = top[first].strip()
    separator = next((s for s in ";|\t," if s in row), r"\s+")
    decimal = "," if separator != "," and re.search(r"\d,\d", "".join(top[first:])) else "."
    try:
        table = pd.read_csv(
            io.StringIO(text.split("\n", first)[-1]),
            sep=separator,
            decimal=decimal,
            header=None,
            comment="#",
            skipinitialspace=True,
            low_memory=False,
        ).dropna(how="all")
    except ValueError as error:
        raise InputError(f"{path} is not a table from line {first + 1} on: {error}") from error
    if len(header) != table.shape[1]:
        table = table.dropna(how="all", axis=1)
    numbers = table.apply(pd.to_numeric, errors="coerce")
    for name, column in zip(header or "t" * table.shape[1], table, strict=False):
        words = table[column][numbers[column].isna()].dropna()
        if name in set("txyzae") and len(words):
            raise InputError(
                f"{path} has {words.iloc[0]!r} where a number must be. Use one decimal mark "
                "throughout, no thousands separators, and NaN or nothing for a missing value."
            )
    return header, numbers.to_numpy(float).T


def _header(lines: list[str]) -> tuple[int, list[str]]:
    """The number of the last line that names channels, and its names. An index has a blank one."""
    for number, line in reversed(list(enumerate(lines, 1))):
        words = re.findall(r"^(?=[,;|])|[^\s,;|]+", _DECORATION.sub("", line))
        names = [_channel_name(word) for word in words]
        if {"x", "y"} <= set(names) or {"a", "e"} <= set(names):
            return number, names
    return 0, []
