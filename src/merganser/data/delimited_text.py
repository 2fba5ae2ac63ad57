"""Columns of numbers in text, as programs and spreadsheets save them."""

import io
import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from jaxtyping import Float

from merganser.arrays import Host
from merganser.data.column_names import CHANNELS, channels_of, words_of
from merganser.errors import InputError

MAX_TEXT_BYTES = 2**30
_NUMBER = re.compile(r"(?<![\w.])\d[\d.]*(?:[eE][-+]?\d+)?(?![\w.])")
_SPREADSHEET_ERROR = re.compile(r'#(?:[A-Z/0]+[!?]|N/A)(?=[" ]*(?:[-+,;|\t\d#]|$))', re.MULTILINE)
_STARTS_WITH_TEXT = re.compile(r"^[^\d\n]*[A-Za-z#%].*$", re.MULTILINE)


class Columns(NamedTuple):
    """There are no `names` without a header. Empty cells are NaN, and so are the `errors`."""

    names: list[str]
    values: Float[Host, "columns rows"]
    errors: list[str]


def read_columns(path: Path) -> Columns:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is over the 1 GiB limit for text. Cut it, or use HDF5.")
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as HDF5, or as text in UTF-8: {error}") from error
    errors, text = _SPREADSHEET_ERROR.findall(text), _SPREADSHEET_ERROR.sub("NaN", text)
    top = text[:100_000].split("\n")[:200]
    rows = [number for number, line in enumerate(top) if line.strip(' \t,;|"')]
    starts = (i for i, j in pairwise(rows) if _is_row(top[i]) and _is_row(top[j]))
    if (first := next(starts, None)) is None:
        raise InputError(f"{path} is neither HDF5 nor a table with rows of numbers.")
    # A row that is alone before a comment, or before a fault, is a row too.
    first = next((i for i in range(first) if _is_row(top[i]) and _alike(top[i], top[first])), first)
    separator = next((s for s in ";|\t," if s in top[first].strip()), None)
    names = _header(top[:first], separator, _cells(top[first], separator))

    def without_text(match: re.Match[str]) -> str:
        """Joined files repeat what stands above their rows."""
        line, own = match[0], _header([match[0]], separator, names)
        if _are_channels(own) and channels_of(own) != channels_of(names):
            raise InputError(f"{path} changes its columns at {line!r}. Give them in one order.")
        return "" if line in top[:first] or _are_channels(own) or line.lstrip()[0] == "%" else line

    decimal = "," if separator != "," and re.search(r"\d,\d", "".join(top[first:])) else "."
    try:
        table = pd.read_csv(
            io.StringIO(_STARTS_WITH_TEXT.sub(without_text, text.split("\n", first)[-1])),
            sep=separator or r"\s+",
            decimal=decimal,
            header=None,
            comment="#",
            skipinitialspace=True,
            low_memory=False,
        ).dropna(how="all")
    except ValueError as error:
        raise InputError(f"{path} is not a table from line {first + 1} on: {error}") from error
    if len(names) != table.shape[1]:
        table = table.dropna(how="all", axis=1)
    numbers = table.apply(pd.to_numeric, errors="coerce")
    for column in table.columns[
        [i for i in channels_of(names).values() if i < table.shape[1]] or slice(None)
    ]:
        if len(words := table[column][numbers[column].isna()].dropna()):
            raise InputError(
                f"{path} has {words.iloc[0]!r} where a number must be. Use one decimal mark "
                "throughout, no thousands separators, and NaN or nothing for a missing value."
            )
    return Columns(names, numbers.to_numpy(float).T, errors)


def _is_row(line: str) -> bool:
    line = re.split("[#%]", line)[0]
    words = [word for word in words_of(_NUMBER.sub("", line.replace("NaN", ""))) if word != "nan"]
    return len(_NUMBER.findall(line)) > max(len(words), not re.search(r"(?i)nan|[,;|]", line))


def _alike(line: str, row: str) -> bool:
    return not words_of(_NUMBER.sub("", line)) and all(
        len(_cells(line, separator)) == len(_cells(row, separator)) for separator in (*";|\t", None)
    )


def _cells(line: str, separator: str | None) -> list[str]:
    return line.split("#")[0].rstrip().rstrip(separator).split(separator)


def _are_channels(names: list[str]) -> bool:
    named = channels_of(names).keys()
    return named >= {"x", "y", "z"} or (named >= {"a", "e"} and len(names) > 2)


def _header(lines: list[str], separator: str | None, row: list[str]) -> list[str]:
    """The names on the last line that gives a channel to each column, or else may be meant to.

    A header need not share the rows' separator, so its channels' words are tried alone too.
    """
    fitting, doubtful = [], []
    for line in lines:
        cells = _cells(re.sub(r"^\s*[#%]+", "", line), separator)
        words = [word for word in words_of(line) if word in CHANNELS]
        fitting += [x for x in (words, cells) if len(x) == len(row) and _are_channels(x)]
        if len(cells) == len(row) or len(set(words)) > 2:
            doubtful.append(cells)
    return [name.strip(' "') for name in ([[], *doubtful, *fitting])[-1]]
