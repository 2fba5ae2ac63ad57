"""Peaks that differ by whole cycles across a gap."""

from dataclasses import replace

import numpy as np

from merganser.data.recording import runs
from merganser.data.segment import Segment
from merganser.maximize.multistart import Fit, refit

#: A gap this long (s) can hide a slipped cycle, and so much must follow it for a fit.
LONG_GAP = 1800.0
#: Another peak must explain this much more SNR².
LEAST_GAIN = 2.0


def across_gaps(segment: Segment, fit: Fit) -> Fit:
    """The fit, or a better one that starts from the data after the longest gap in its inspiral.

    The likelihood has a comb of peaks in the masses, one for each count of the cycles in the gap.
    A fit stops at the nearest, whose nodes cannot resolve the others. The later data have one.
    """
    span = segment.span
    start, end = span.start + span.cadence * runs(segment.missing).T
    inspiral = span.times[~segment.missing & (span.times < fit.arrival)]
    follows = span.cadence * (len(inspiral) - np.searchsorted(inspiral, end))
    length = (end - start) * (start > span.start) * (follows > LONG_GAP)
    if not (length > LONG_GAP).any():
        return fit
    later = segment.recording.between(end[np.argmax(length)], span.end)
    other = refit(segment, refit(replace(segment, recording=later), fit))
    return other if other.gain > fit.gain + LEAST_GAIN else fit
