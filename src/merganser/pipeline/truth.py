"""Finding a merger in a catalogue, once it has been analysed, to draw over the result."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np

from merganser.data.catalogue import to_source
from merganser.data.formats import Data, paths_of
from merganser.data.hdf5 import opened
from merganser.data.ldc import read_catalogue
from merganser.data.mojito_catalogue import GROUP, mojito_sources
from merganser.data.segment import Segment
from merganser.errors import InputError
from merganser.inference.problem import Draws
from merganser.inference.rank_statistics import truth_ranks
from merganser.lisa.source import Source
from merganser.lisa.waveform import Waveform
from merganser.output.diagnostics import Truth
from merganser.parameters.prior import Prior
from merganser.pipeline.loading import TIME_TOLERANCE
from merganser.pipeline.settings import SourceSettings

NOT_LISTED = "The catalogue lists no sound source at this merger's time, so no truth is drawn."


def read_sources(path: str | Path) -> list[Source]:
    """Those of Mojito's catalogue, or of an LDC file's."""
    if not (os.path.isfile(path) and h5py.is_hdf5(path)):  # noqa: PTH113 - as for data
        raise InputError(f"--catalogue must be an HDF5 file, and {path} is not one.")
    with opened(Path(path)) as file:
        sources = mojito_sources(file) if GROUP in file else []
        sources += map(to_source, read_catalogue(Path(path)))
    if not sources:
        raise InputError(f"{path} lists no sources. Give Mojito's catalogue, or an LDC file.")
    return sources


def own_sources(data: Data) -> list[Source]:
    """A catalogue within the data that is absent or damaged must not cost the result."""
    with suppress(InputError):
        return [source for path in paths_of(data)[:1] for source in read_sources(path)]
    return []


def find_truth(
    sources: Sequence[Source], draws: Draws, prior: Prior, segment: Segment, waveform: Waveform
) -> Truth | None:
    """The source that merges nearest to the posterior's, if it is sound. Its phase may be NaN."""
    times = draws.variables["coalescence_time"]
    offsets = np.abs(np.array([source.coalescence_time for source in sources]) - np.median(times))
    with suppress(ArithmeticError, TypeError, ValueError):
        if (offsets < TIME_TOLERANCE + np.ptp(times)).any():
            source = Source(*map(float, sources[int(np.nanargmin(offsets))]))
            SourceSettings(**source._replace(phase=float(np.nan_to_num(source.phase)))._asdict())
            values = prior.in_range(source._asdict())
            known = {name: value for name, value in values.items() if np.isfinite(value)}
            return Truth(known, truth_ranks(source, draws, prior, segment, waveform))
    return None
