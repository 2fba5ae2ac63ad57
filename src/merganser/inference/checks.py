"""A measured value against its limit."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """`advice` says what a failure means and what to do.

    A goal is a check with no advice: it steers the refinement, and has no part in the verdict.
    """

    name: str
    value: float
    limit: float
    passed: bool
    advice: str


def at_most(name: str, value: float, limit: float, advice: str = "") -> Check:
    return Check(name, float(value), limit, bool(value <= limit), advice)


def at_least(name: str, value: float, limit: float, advice: str = "") -> Check:
    return Check(name, float(value), limit, bool(value >= limit), advice)


def failures(checks: Iterable[Check]) -> list[Check]:
    return [check for check in checks if not check.passed]
