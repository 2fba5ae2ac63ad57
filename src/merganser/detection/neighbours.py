"""Mergers so close that neither can be fitted without the other."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components

from merganser.data.segment import Segment
from merganser.detection.detections import Detections, Merger
from merganser.detection.misfit import Misfit
from merganser.detection.vetoes import DETECTION_SNR
from merganser.lisa.waveform import cutoff_frequency
from merganser.maximize.multistart import Fit, refit
from merganser.maximize.overlap import Slopes, marginalising, shared_variance, slopes_of

#: Mergers are sampled together if holding one would hide this share of a variance: 5% of a width.
LEAST_SHARED = 0.1
JOINT_PASSES = 3


def core_of(fit: Fit) -> float:
    """How far (s) from its merger a fit can take, or leave, what looks like another."""
    return 1800 + 30 / float(cutoff_frequency(fit.source.binary))


def could_be_neighbour(host: Fit, other: Fit) -> bool:
    """Whether a fit to what the host's leaves explains about as much as its waveform error does."""
    return other.gain > max(1.6 * host.error_gain, DETECTION_SNR**2 / 2)


def as_neighbour(segment: Segment, host: Fit, other: Fit) -> tuple[Fit, Fit] | None:
    """Both fits, made together, if the other beats the host's waveform error and its slack.

    `segment` holds both signals. The other was fitted to what the host's left.
    """
    if not could_be_neighbour(host, other):
        return None
    alone = _cost(segment, host) - host.error_gain
    fits = fit_together(segment, [host, other])
    gain = alone - _cost(_less(segment, fits[1:]), fits[0]) + max(x.error_gain for x in fits)
    slack = Misfit.of(fits[0], _less(segment, fits[1:])).trigger_slack(np.array([fits[1].arrival]))
    beyond = np.sqrt(max(fits[1].gain, 0)) - slack[0]
    return (fits[0], fits[1]) if min(np.sqrt(max(2 * gain, 0)), beyond) > DETECTION_SNR else None


def fit_together(segment: Segment, fits: Sequence[Fit]) -> list[Fit]:
    """Fits in turn would creep along what they share, so each first allows for the others."""
    fits = list(fits)
    for number in range(JOINT_PASSES):
        before = _cost(_less(segment, fits[1:]), fits[0])
        for i, fit in enumerate(fits):
            others = fits[:i] + fits[i + 1 :]
            fits[i] = refit(_less(segment, others).allowing(_slopes(segment, others)), fit)
        if number and _cost(_less(segment, fits[1:]), fits[0]) > before - 5:
            break
    for i, fit in enumerate(fits):
        fits[i] = refit(_less(segment, fits[:i] + fits[i + 1 :]), fit)
    return fits


def allowing_for(segment: Segment, own: Fit, others: Sequence[Fit]) -> Segment:
    """With the errors of other fits, which are subtracted already, marginalised to first order."""
    return segment.allowing(
        marginalising(segment, slopes_of(own, segment), _slopes(segment, others))
    )


def _slopes(segment: Segment, fits: Sequence[Fit]) -> Slopes:
    return np.concatenate([slopes_of(fit, segment) for fit in fits], axis=1)


def groups_of(detections: Detections) -> list[list[Merger]]:
    """The completed mergers, with those that must be sampled together in one list."""
    mergers = detections.completed
    linked = np.zeros((len(mergers), len(mergers)), bool)
    for (i, first), (j, second) in combinations(enumerate(mergers), 2):
        if second.fit.arrival - first.fit.arrival < 4 * max(
            core_of(first.fit), core_of(second.fit)
        ):
            segment = detections.around_all([first, second])
            slopes = (slopes_of(each.fit, segment) for each in (first, second))
            linked[i, j] = shared_variance(segment, *slopes) > LEAST_SHARED
    count, labels = connected_components(linked, directed=False)
    return [[mergers[i] for i in np.flatnonzero(labels == label)] for label in range(count)]


def _less(segment: Segment, fits: Sequence[Fit]) -> Segment:
    for fit in fits:
        segment = segment.minus(fit.signal(segment))
    return segment


def _cost(segment: Segment, fit: Fit) -> float:
    return float((segment.residual(fit.signal(segment)) ** 2).sum() / 2)
