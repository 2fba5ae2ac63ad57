"""Timing the stages of a job."""

import time
from collections import defaultdict

from merganser.progress import Progress


class Stopwatch:
    """A `Progress` that passes each report on, and charges the time since the last to its stage."""

    def __init__(self, progress: Progress) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._progress = progress
        self._stage = "read"
        self._since = time.perf_counter()

    def __call__(self, stage: str, done: float) -> None:
        now = time.perf_counter()
        self.seconds[self._stage] += now - self._since
        self._stage, self._since = stage, now
        self._progress(stage, done)
