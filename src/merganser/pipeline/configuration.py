"""Settings to and from TOML."""

import difflib
import textwrap
import tomllib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from merganser.annotations import choices
from merganser.errors import InputError
from merganser.lisa.ephemeris import OrbitModel
from merganser.output.model_file import load_model_settings
from merganser.pipeline.limits import Entry
from merganser.pipeline.settings import EXAMPLES, Section, Settings

#: A TOML file's path, or the same tables as nested dictionaries.
type Config = str | Path | Mapping[str, Any] | None
MOST_CHARACTERS = 2**25


def config() -> str:
    """The default configuration as commented TOML."""
    return to_toml(Settings())


def load_settings(source: Config, **overrides: Any) -> Settings:
    """Read and validate settings. Overrides that are not None replace top-level keys.

    Paths in a file count from its folder.
    """
    path = Path(source) if isinstance(source, str | Path) else None
    tables = _read(Path(source)) if isinstance(source, str | Path) else dict(source or {})
    tables = _in_lower_case(tables)
    folder = path.parent if path else Path()
    if isinstance(model := tables.get("model"), str | Path) and model:
        tables["model"] = _resolved(folder, model)
    tables |= {key: value for key, value in overrides.items() if value is not None}
    if isinstance(model := tables.get("model"), str | Path) and model:
        tables = _over_the_models(tables, Path(model))
    try:
        settings = Settings.model_validate(tables)
    except ValidationError as error:
        raise InputError((f"{path}: " if path else "") + _explain(error.errors()[0])) from error
    return _with_absolute_paths(settings, folder)


def settings_of_model(path: str | Path) -> Settings:
    return load_settings(load_model_settings(path))


def to_toml(section: Section) -> str:
    """Every setting under its description. Reading the text back gives the same settings."""
    lines = []
    for name, value in section:
        comment = f"# {type(section).model_fields[name].description}"
        if isinstance(value, Section):
            lines += ["", f"[{name}]", to_toml(value).rstrip()]
        elif name in EXAMPLES:
            example = textwrap.indent(_list_item(name, EXAMPLES[name]).rstrip(), "# ")
            lines += ["", comment, *([_list_item(name, item) for item in value] or [example])]
        elif isinstance(value, Entry):
            lines += [comment, f"{name} = {value.as_toml()}"]
        elif isinstance(value, tuple) and name != "orbits":
            lines += [comment, f"{name} = {list(value)}"]
        else:
            lines += [comment, tomli_w.dumps({name: value}).rstrip()]
    return "\n".join(lines) + "\n"


def _list_item(name: str, item: Section) -> str:
    return f"[[simulation.{name}]]\n" + tomli_w.dumps(item.model_dump())


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MOST_CHARACTERS + 1)
        if len(text) > MOST_CHARACTERS:
            raise ValueError(f"it is over the limit of {MOST_CHARACTERS:,} characters")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Give the path of a TOML file."
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not TOML in UTF-8: {error}. `merganser config` prints a valid file."
        ) from error


def _in_lower_case(value: Any) -> Any:
    """Every key, in nested tables and lists of them."""
    if isinstance(value, list):
        return [_in_lower_case(item) if isinstance(item, Mapping) else item for item in value]
    if not isinstance(value, Mapping):
        return value
    if twice := [key for key, n in Counter(str(key).lower() for key in value).items() if n > 1]:
        raise InputError(f"{twice[0]} is set twice, in different letter case. Keep one.")
    return {str(key).lower(): _in_lower_case(item) for key, item in value.items()}


def _over_the_models(tables: dict[str, Any], model: Path) -> dict[str, Any]:
    """The same tables, with the model's own values for what they leave out."""
    stored = load_model_settings(model)
    for name in ("data", "noise", "prior", "network", "simulation"):
        if isinstance(given := tables.get(name, {}), dict):
            tables[name] = stored[name] | given
    if tables.get("waveform", "auto") == "auto":
        tables["waveform"] = stored["waveform"]
    return tables | {"model": _resolved(Path(), model)}


def _with_absolute_paths(settings: Settings, folder: Path) -> Settings:
    """So that the resolved configuration works from anywhere."""
    data, noise = settings.data, settings.noise
    if isinstance(data.orbits, tuple):
        orbits: Any = tuple(_resolved(folder, name) for name in data.orbits)
    elif data.orbits.lower() in ("from_file", *choices(OrbitModel)):
        orbits = data.orbits.lower()
    else:
        orbits = _resolved(folder, data.orbits)
    data = data.model_copy(update={"orbits": orbits})
    if noise.table:
        noise = noise.model_copy(update={"table": _resolved(folder, noise.table)})
    return settings.model_copy(update={"data": data, "noise": noise})


def _resolved(folder: Path, name: str | Path) -> str:
    if min(str(name), default=" ") < " ":
        raise InputError(
            f"{str(name)!r} is not a usable path. In TOML, write backslashes in 'single quotes'."
        )
    return str((folder / name).resolve())


def _explain(problem: Mapping[str, Any]) -> str:
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if not problem["loc"]:
        return f"{message}."
    if problem["loc"][0] == "merger":
        return f'merger must be "loudest", "all" or a time in seconds, not {problem["input"]!r}.'
    *tables, key = (part for part in problem["loc"] if isinstance(part, str))
    name = f"[{'.'.join(tables)}] {key}" if tables else key
    if problem["type"] == "extra_forbidden":
        known = dict(_known_keys(Settings(), ""))
        close = difflib.get_close_matches(key, known, n=1)
        hint = f"Did you mean {known[close[0]]}?" if close else "`merganser config` lists them all."
        return f"{name} is not a setting. {hint}"
    if problem["type"] == "missing" and isinstance(problem["loc"][-1], str):
        return f"{name} is missing. `merganser config` shows every key."
    if problem["type"] in ("missing", "tuple_type", "too_long") and key not in EXAMPLES:
        return f"{name} must be a pair, [low, high], not {problem['input']!r}."
    if problem["type"] == "value_error" and isinstance(problem["input"], dict) and not tables:
        return f"[{key}] {message}."
    return f"{name} {message.replace('String should', 'must')}, not {problem['input']!r}."


def _known_keys(section: Section, table: str) -> list[tuple[str, str]]:
    """Each key, and how it is written with its table."""
    keys = []
    for name, value in section:
        if isinstance(value, Section):
            keys += [(name, f"[{name}]"), *_known_keys(value, f"[{name}] ")]
        else:
            keys.append((name, table + name))
    return keys
