"""The finished steps of an unfinished job, on disk."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any, Self

import h5py

from merganser.data.hdf5 import opened
from merganser.output.folder import staged
from merganser.output.summary import versions
from merganser.output.trees import restore, store

UNFINISHED = ".unfinished"


@dataclass(frozen=True)
class Checkpoints:
    """A `Keep` that numbers its steps, so a job must ask for them in the same order each time."""

    folder: Path
    _numbers: count = field(default_factory=count, init=False)

    @classmethod
    def of_job(cls, out: Path, *inputs: Any) -> Self:
        """Only the same code, on the same buffers of `inputs`, finds them again."""
        digest = hashlib.sha256()
        code = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
        for part in (*code, str(versions()).encode(), *inputs):
            digest.update(part)
        return cls(out / UNFINISHED / digest.hexdigest()[:16])

    def __call__[T](self, kind: Any, work: Callable[[], T], *given: Any) -> T:
        path = self.folder / f"step-{next(self._numbers)}.h5"
        if path.exists():
            with opened(path) as file:
                return restore(file["value"], kind, given)
        with staged(self.folder, [path.name], force=False) as files:
            value = work()
            with h5py.File(files[path.name], "w", libver="latest") as file:
                store(file, "value", value, given)
                # Rounding follows an array's layout, so an unbroken run takes the stored copy too.
                return restore(file["value"], kind, given)

    def within(self, name: str) -> Self:
        """For a part of the job that numbers its own steps."""
        return type(self)(self.folder / name)

    def mark(self, name: str) -> None:
        with staged(self.folder, [name], force=True) as files:
            files[name] = BytesIO()

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()


def discard_checkpoints(out: Path) -> None:
    shutil.rmtree(out / UNFINISHED, ignore_errors=True)
