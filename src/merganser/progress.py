"""How long jobs say where they are, and keep what they have finished."""

from collections.abc import Callable
from typing import Any, Protocol

#: Called with the name of the current stage and the fraction of it that is done.
type Progress = Callable[[str, float], None]


def silent(stage: str, done: float) -> None:
    """Show nothing."""


class Keep(Protocol):
    def __call__[T](self, kind: Any, work: Callable[[], T], /, *given: Any) -> T:
        """What `work` returns, of the type `kind`, or what it returned before an interruption.

        Parts of it that the caller has anyway are `given`, and need not be kept.
        """


def forget[T](kind: Any, work: Callable[[], T], /, *given: Any) -> T:
    """Keep nothing."""
    return work()
