"""Which channel a column's name stands for.

A name is split into words at anything but a letter, and where lower case turns to upper. It stands
for a channel if just one word, outside any brackets, is X, Y, Z, A, E, T or "time".
"""

import re
from collections.abc import Sequence

CHANNELS = frozenset({"time", *"txyzae"})
_UNIT = re.compile(r"\(.*?\)|\[.*?\]")
_WORD = re.compile(r"(?i:tdi)|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def words_of(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(_UNIT.sub("", text))]


def channels_of(names: Sequence[str]) -> dict[str, int]:
    """The column of "time" and of each channel that is named.

    Of two names for one channel the shorter counts, as X does beside X_error; equals cancel. The
    first t is the time, unless that is spelled out.
    """
    claims: dict[str, list[tuple[int, int]]] = {}
    each = [words_of(name) for name in names]
    timed = any("time" in words for words in each)
    for column, words in enumerate(each):
        found = CHANNELS.intersection(words) - ({"t"} if "time" in words else set())
        if found == {"t"} and not timed:
            found, timed = frozenset({"time"}), True
        if len(found) == 1:
            claims.setdefault(min(found), []).append((len(words), column))
    ranked = {channel: sorted(rivals) for channel, rivals in claims.items()}
    return {
        channel: best[1]
        for channel, (best, *others) in ranked.items()
        if not (others and others[0][0] == best[0])
    }
