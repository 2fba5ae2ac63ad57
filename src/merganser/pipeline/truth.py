"""Finding a merger in its file's catalogue, once it has been analysed, to draw over the result."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from merganser.data.catalogue import to_source
from merganser.data.formats import Data
from merganser.data.ldc import read_catalogue
from merganser.inference.problem import Draws
from merganser.inference.rank_statistics import truth_ranks
from merganser.lisa.source import Source
from merganser.output.diagnostics import Truth
from merganser.pipeline.loading import TIME_TOLERANCE
from merganser.pipeline.planning import Task
from merganser.pipeline.settings import SourceSettings


def find_truth(data: Data, task: Task, draws: Draws) -> Truth | None:
    """The catalogue's source that merges nearest to the posterior's, if it is sound.

    A catalogue that is absent or damaged must not cost the result.
    """
    times = draws.variables["coalescence_time"]
    with suppress(ArithmeticError, TypeError, ValueError):
        rows = read_catalogue(Path(data)) if isinstance(data, str | Path) else []
        offsets = np.abs(np.array([row["CoalescenceTime"] for row in rows]) - np.median(times))
        if (offsets < TIME_TOLERANCE + np.ptp(times)).any():
            source = Source(*map(float, to_source(rows[np.nanargmin(offsets)])))
            SourceSettings(**source._asdict())
            values = task.plan.prior.in_range(source._asdict())
            fitting = task.plan.prior, task.segment, task.fit.waveform
            return Truth(values, truth_ranks(source, draws, *fitting))
    return None
