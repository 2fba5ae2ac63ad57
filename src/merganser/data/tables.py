"""Text tables and arrays: of TDI data, and of noise spectra."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from merganser.arrays import Host
from merganser.data.column_names import channels_of
from merganser.data.conditioning import Band
from merganser.data.delimited_text import read_columns
from merganser.data.rows import Contents
from merganser.errors import InputError
from merganser.lisa.instrument import TO_AET, Instrument
from merganser.lisa.noise import Spectrum

type Arrays = np.ndarray | Mapping[str, Any] | pd.DataFrame


def read_table(path: Path) -> Contents:
    """Columns t, X, Y, Z or t, A, E: by the header's names, or in that order if it has none."""
    names, columns, errors = read_columns(path)
    notes = [
        f"{count} of the table's cells hold {x}, and count as gaps."
        for x, count in Counter(errors).items()
    ]
    return _contents(names, columns, str(path), bool(errors))._replace(notes=tuple(notes))


def read_arrays(data: Arrays) -> Contents:
    """The same from named columns, or from a two-dimensional array with a row for each time."""
    try:
        plain = isinstance(data, np.ndarray) and not data.dtype.names
        table = pd.DataFrame(data.ravel() if isinstance(data, np.ndarray) and not plain else data)
        columns = table.to_numpy(float).T
    except (TypeError, ValueError) as error:
        raise InputError(f"The arrays must be columns of numbers of one length: {error}") from error
    return _contents([] if plain else list(map(str, table)), columns, "The array")


def read_spectrum(path: Path, instrument: Instrument, band: Band, channels: int) -> Spectrum:
    """Frequency (Hz), then one-sided densities: one for both A and E, or one for each channel."""
    names, columns, _ = read_columns(path)
    named = channels_of(names) if len(names) == len(columns) else {}
    # No column of a spectrum is a time.
    order = [named[name] for name in ("a", "e", "t", "time") if name in named]
    if names and len(columns) > 2:
        others = [column for column in range(len(columns)) if column not in order]
        columns = columns[others + order if {"a", "e"} <= named.keys() and len(others) == 1 else []]
    if not max(channels, 2) < len(columns) + (len(columns) == 2) <= 4:
        raise InputError(
            f"{path} must have the frequency, then one spectral density for A and E or one for "
            "each of A, E and, if it is used, T. A header must name those."
        )
    frequency, values = columns[0], columns[[1, 1] if len(columns) == 2 else slice(1, None)]
    if not (np.diff(frequency) > 0).all():
        raise InputError(f"{path}: the frequencies must rise. Sort the rows.")
    if not (frequency[0] <= band[0] and band[1] <= frequency[-1]):
        raise InputError(f"{path} must cover {band[0]:g} to {band[1]:g} Hz. Narrow [data] band.")
    sound = (frequency > 0) & ((values > 0) & np.isfinite(values)).all(axis=0)
    in_band = (frequency >= band[0]) & (frequency <= band[1])
    if (faulty := in_band & ~sound).any() or not sound.any():
        raise InputError(
            f"{path} has a density that is not positive at {frequency[faulty.argmax()]:g} Hz. Mend "
            "it, or narrow [data] band."
        )
    frequency, values = frequency[sound], values[:, sound]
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
    names: list[str], columns: Float[Host, "columns rows"], where: str, untimed_rows: bool = False
) -> Contents:
    """Any `untimed_rows` are left out, and so become gaps."""
    labels = names or {3: "tae", 4: "txyz"}.get(len(columns), "")
    named = channels_of(labels) if len(labels) == len(columns) else {}
    if untimed_rows and "time" in named:
        columns = columns[:, ~np.isnan(columns[named["time"]])]
    if {"time", *"xyz"} <= named.keys():
        channels = TO_AET @ columns[[named[name] for name in "xyz"]]
    elif {"time", *"ae"} <= named.keys():
        channels = columns[[named[name] for name in "aet" if name in named]]
    else:
        found = f" under the names {', '.join(names[:8])}" if names else ""
        cure = ", and name each once in the line above the rows" if names else ""
        raise InputError(
            f"{where} has {len(columns)} columns{found}. Give t, X, Y, Z or t, A, E{cure}."
        )
    times = columns[named["time"]]
    return Contents(len(times), lambda rows: times[rows], lambda rows: channels[:, rows])
