"""Writing files so that nothing is overwritten by accident or left half-written."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from merganser.errors import InputError


@contextmanager
def staged(folder: Path, names: Sequence[str], force: bool) -> Iterator[Path]:
    """A scratch folder whose files take the place of `names` in `folder` if the block succeeds.

    Other files in `folder` are left alone. The last name is the first to go and the last to appear.
    """
    refuse_to_overwrite(folder, names, force)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".partial-", dir=folder)
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Choose another --out."
        ) from error
    with scratch:
        yield Path(scratch.name)
        refuse_to_overwrite(folder, names, force)
        remove(folder, names)
        for name in names:
            if (new := Path(scratch.name, name)).exists():
                new.replace(folder / name)


def remove(folder: Path, names: Sequence[str]) -> None:
    for name in reversed(names):
        (folder / name).unlink(missing_ok=True)


def refuse_to_overwrite(folder: Path, names: Sequence[str], force: bool) -> None:
    for path in (folder / name for name in reversed(names)):
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a file must go. Choose another --out.")
        if path.exists() and not force:
            raise InputError(f"{path} exists. Choose another --out, or replace it with --force.")
