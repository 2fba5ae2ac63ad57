"""Settings to and from TOML."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from merganser.errors import InputError
from merganser.pipeline.settings import EXAMPLE_SOURCE, Section, Settings

#: A TOML file's path, or the same tables as nested dictionaries.
Config = str | Path | Mapping[str, Any] | None


def config() -> str:
    """The default configuration as commented TOML."""
    return to_toml(Settings())


def load_settings(source: Config, **overrides: Any) -> Settings:
    """Read and validate settings. Overrides that are not None replace top-level keys."""
    tables = _read(Path(source)) if isinstance(source, str | Path) else dict(source or {})
    try:
        return Settings.model_validate(
            tables | {k: v for k, v in overrides.items() if v is not None}
        )
    except ValidationError as error:
        where = f"{source}: " if isinstance(source, str | Path) else ""
        raise InputError(where + _explain(error.errors()[0])) from error


def to_toml(section: Section) -> str:
    """Every setting under its description. Reading the text back gives the same settings."""
    lines = []
    for name, value in section:
        comment = f"# {type(section).model_fields[name].description}"
        if isinstance(value, Section):
            lines += ["", f"[{name}]", to_toml(value).rstrip()]
        elif name == "sources":
            tables = [_source_table(source) for source in value]
            example = "\n".join(f"# {line}" for line in _source_table(EXAMPLE_SOURCE).splitlines())
            lines += ["", comment, *(tables or [example])]
        elif isinstance(value, tuple):
            lines += [comment, f"{name} = {list(value)}"]
        else:
            lines += [comment, tomli_w.dumps({name: value}).rstrip()]
    return "\n".join(lines) + "\n"


def _source_table(source: Section) -> str:
    return "[[simulation.sources]]\n" + tomli_w.dumps(source.model_dump())


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Give the path of a TOML file."
        ) from error
    except ValueError as error:
        raise InputError(
            f"{path} is not TOML in UTF-8: {error}. `merganser config` prints a valid file."
        ) from error


def _explain(problem: Mapping[str, Any]) -> str:
    *tables, key = (part for part in problem["loc"] if isinstance(part, str))
    name = f"[{'.'.join(tables)}] {key}" if tables else key
    if problem["type"] == "extra_forbidden":
        known = dict(_known_keys(Settings(), ""))
        close = difflib.get_close_matches(key.lower(), known, n=1)
        hint = f"Did you mean {known[close[0]]}?" if close else "`merganser config` lists them all."
        return f"{name} is not a setting. {hint}"
    if problem["type"] == "missing" and isinstance(problem["loc"][-1], str):
        return f"{name} is missing. `merganser config` shows every key."
    if problem["type"] in ("missing", "tuple_type", "too_long") and key != "sources":
        return f"{name} must be a pair, [low, high], not {problem['input']!r}."
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f"{name} {message}, not {problem['input']!r}."


def _known_keys(section: Section, table: str) -> list[tuple[str, str]]:
    """Each key, and how it is written with its table."""
    keys = []
    for name, value in section:
        if isinstance(value, Section):
            keys += [(name, f"[{name}]"), *_known_keys(value, f"[{name}] ")]
        else:
            keys.append((name, table + name))
    return keys
