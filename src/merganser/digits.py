"""Numbers as the terminal and the report show them."""

import math
from collections.abc import Mapping


def beside(interval: Mapping[str, float], value: float) -> str:
    """A value to as many decimals as show the width of an interval to three digits."""
    if not (width := interval["high"] - interval["low"]):
        return f"{value:.10g}"
    return f"{value:.{max(0, 2 - math.floor(math.log10(width)))}f}"


def modulo(period: float) -> str:
    names = {math.pi / 2: "π/2", math.pi: "π", 2 * math.pi: "2π"}
    return f"mod {names.get(period, format(period, 'g'))}"


def check_value(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.5g}"


def square_degrees(area: float) -> str:
    return f"{area:,.0f} deg²" if area >= 100 else f"{area:.3g} deg²"
