"""Writing files so that nothing is overwritten by accident or left half-written."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

from filelock import FileLock, Timeout

from merganser.errors import InputError


@contextmanager
def claimed(folder: Path, name: str = "merganser") -> Iterator[None]:
    """The sole right to write in a folder, or to one name in it. It ends with the process."""
    lock = FileLock(folder / f".{name}.lock", blocking=False)
    with writing_in(folder):
        try:
            lock.acquire()
        except Timeout as error:
            raise InputError(
                f"Another run is writing in {folder}. Wait for it, or choose another --out."
            ) from error
    try:
        yield
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()


@contextmanager
def new_file(path: Path, force: bool) -> Iterator[BytesIO]:
    """A claimed file, which appears whole if the block succeeds."""
    refuse_to_overwrite(path.parent, [path.name], force)
    with claimed(path.parent, path.name), staged(path.parent, [path.name], force) as files:
        yield files[path.name]


@contextmanager
def staged(folder: Path, names: Sequence[str], force: bool) -> Iterator[dict[str, BytesIO]]:
    """Files in memory, which take the place of `names` in `folder` if the block succeeds.

    Other files in `folder` are left alone. The last name is the first to go and the last to appear.
    Libraries never write to the disk themselves, since HDF5 can crash when that is full.
    """
    refuse_to_overwrite(folder, names, force)
    files: dict[str, BytesIO] = defaultdict(BytesIO)
    yield files
    refuse_to_overwrite(folder, names, force)
    with writing_in(folder):
        _publish(folder, names, files)


def remove(folder: Path, names: Sequence[str]) -> None:
    for name in reversed(names):
        (folder / name).unlink(missing_ok=True)


def refuse_to_overwrite(folder: Path, names: Sequence[str], force: bool) -> None:
    with writing_in(folder, create=False):
        for path in (folder / name for name in reversed(names)):
            if path.is_dir():
                raise InputError(f"{path} is a folder, where a file must go. Choose another --out.")
            if path.exists() and not force:
                raise InputError(
                    f"{path} exists. Choose another --out, or replace it with --force."
                )


def _publish(folder: Path, names: Sequence[str], files: Mapping[str, BytesIO]) -> None:
    partial = {name: folder / f".{name}.partial" for name in names if name in files}
    try:
        for name, path in partial.items():
            with path.open("wb") as file:
                file.write(files[name].getbuffer())
                file.flush()
                os.fsync(file.fileno())
        remove(folder, names if len(names) > 1 else [])
        for name, path in partial.items():
            path.replace(folder / name)
    finally:
        remove(folder, [f".{name}.partial" for name in names])


@contextmanager
def writing_in(folder: Path, create: bool = True) -> Iterator[None]:
    """A full disk, or a folder that may not be written, becomes an `InputError`."""
    try:
        if create:
            folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Mend that and repeat the command, or "
            "choose another --out."
        ) from error
