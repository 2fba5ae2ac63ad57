"""Programs on disk. JAX keeps what it compiles, and this also keeps what takes long to trace."""

import hashlib
import logging
import os
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import jax

#: The least recently used programs leave the cache beyond this size (bytes).
CACHE_SIZE = 2**30
#: How JAX's warning of a damaged entry starts. It never replaces such an entry.
UNREADABLE = "Error reading persistent compilation cache"


def use_own_cache() -> None:
    """Keep programs in `$XDG_CACHE_HOME/merganser`, unless JAX has a cache folder already.

    Their rounding depends on the cores that they were compiled for, so a seed repeats a run only if
    all of it comes from one cache.
    """
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "merganser"
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_compilation_cache_max_size", CACHE_SIZE)
    show = warnings.showwarning

    def show_or_mend(message: Warning | str, *where: Any, **more: Any) -> None:
        if str(message).startswith(UNREADABLE):
            _drop(folder, "*")
        else:
            show(message, *where, **more)

    warnings.showwarning = show_or_mend


def stored(key: str, make: Callable[[], bytes | bytearray]) -> bytearray:
    """What `make` gave for this key, in this process or an earlier one."""
    if not (name := jax.config.values["jax_compilation_cache_dir"]):
        return bytearray(make())
    folder = Path(name)
    # JAX counts a file with this ending towards its cache's limit.
    path = folder / f"traced-{hashlib.sha256(key.encode()).hexdigest()}-cache"
    try:
        return bytearray(zlib.decompress(path.read_bytes()))
    except zlib.error:
        _drop(folder, "traced-*")
    except OSError:
        pass
    program = make()
    with suppress(OSError):  # A cache that cannot be written only costs time.
        folder.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(zlib.compress(program, 1))
        Path(file.name).replace(path)
    return bytearray(program)


def _drop(folder: Path, names: str) -> None:
    entries = [*folder.glob(f"{names}-cache"), *folder.glob(f"{names}-atime")]
    if entries:
        logging.getLogger(__package__).warning(
            "The compiled programs in %s were damaged, and are being made again.", folder
        )
    for path in entries:
        with suppress(OSError):
            path.unlink()
