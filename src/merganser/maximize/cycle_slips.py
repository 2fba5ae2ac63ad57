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
    """The fit, or a better one that starts from the data after the last long gap in its inspiral.

    The likelihood has a comb of peaks in the masses, one for each count of the cycles in the gap.
    A fit stops at the nearest, whose nodes cannot resolve the others. The later data have one, and
    their fit is carried back across one gap at a time.
    """
    span = segment.span
    start, end = span.start + span.cadence * runs(segment.missing).T
    inspiral = span.times[~segment.missing & (span.times < fit.arrival)]
    follows = span.cadence * (len(inspiral) - np.searchsorted(inspiral, end))
    hiding = (end - start > LONG_GAP) & (start > span.start) & (follows > LONG_GAP)
    if not hiding.any():
        return fit
    other = fit
    for first in end[hiding][::-1]:
        other = refit(replace(segment, recording=segment.recording.between(first, span.end)), other)
    other = refit(segment, other)
    return other if other.gain > fit.gain + LEAST_GAIN else fit
