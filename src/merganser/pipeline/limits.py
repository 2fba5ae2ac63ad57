"""The limits on a setting, and the ways to write one parameter's prior."""

import math
from typing import Any, NamedTuple

from merganser.parameters.prior import Shape


class Limits(NamedTuple):
    """Where a number may lie, the convention to name if it does not, and the widest pair."""

    low: float
    high: float
    convention: str
    widest: float = math.inf

    def check(self, value: Any) -> Any:
        """Refuse numbers outside the limits, and pairs that do not rise."""
        pair = isinstance(value, tuple)
        if not all(self.low <= number <= self.high for number in (value if pair else [value])):
            raise ValueError(f"must lie from {self.low:g} to {self.high:g} ({self.convention})")
        if pair and value[0] >= value[1]:
            raise ValueError("must be [low, high], with low below high")
        if pair and value[1] - value[0] > self.widest:
            raise ValueError(f"must span at most its period, {self.widest!r}")
        return value


class Entry(NamedTuple):
    """One parameter's prior. A fixed value is both limits."""

    low: float
    high: float
    shape: Shape

    def as_toml(self) -> str:
        if self.shape == "fixed":
            return repr(self.low)
        return f'{{ range = [{self.low!r}, {self.high!r}], shape = "{self.shape}" }}'


def read_entry(limits: Limits, shapes: tuple[Shape, ...], value: Any) -> Entry:
    """A number, [low, high] with the first of `shapes`, or a table of `range` and `shape`."""
    if _is_number(value):
        return Entry(float(limits.check(value)), float(value), "fixed")
    table = value if isinstance(value, dict) else {"range": value}
    pair, shape = table.get("range"), str(table.get("shape", shapes[0])).lower()
    is_pair = isinstance(pair, list | tuple) and len(pair) == 2 and all(map(_is_number, pair))
    if not is_pair or table.keys() - {"range", "shape"}:
        raise ValueError(
            'must be a finite number, a pair [low, high], or { range = [low, high], shape = "..." }'
        )
    if shape not in shapes:
        raise ValueError(f"must have the shape {' or '.join(map(repr, shapes))}")
    low, high = limits.check(tuple(table["range"]))
    return Entry(float(low), float(high), shapes[shapes.index(shape)])


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300
