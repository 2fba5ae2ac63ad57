"""How long jobs say where they are."""

from collections.abc import Callable
from typing import TypeAlias

#: Called with the name of the current stage and the fraction of it that is done.
Progress: TypeAlias = Callable[[str, float], None]


def silent(stage: str, done: float) -> None:
    """Show nothing."""
