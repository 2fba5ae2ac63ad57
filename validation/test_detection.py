"""False alarms among glitches, and missed mergers, at the one default threshold."""

import os

import numpy as np

from merganser.data.recording import Recording
from merganser.detection.detections import Detections, Setup
from merganser.detection.iterative_subtraction import IterativeSubtraction
from merganser.lisa.approximants import PHENOM_D
from merganser.lisa.glitch import POINTS
from merganser.lisa.instrument import TO_AET
from merganser.lisa.signal import Span, smooth_step, tdi_signal
from merganser.progress import silent
from merganser.runtime import computing
from tests import support

DAY = 86400.0
SEED = int(os.environ.get("SEED", 2027))
COUNT = int(os.environ.get("COUNT", 100))


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def searched(recording):
    detections, span = Detections(recording, Setup(support.BAND)), recording.span
    with computing():
        IterativeSubtraction(detections, support.default_prior(span)).run(
            span.start, span.end, silent
        )
    return detections


def test_no_source_in_100_days_of_glitches():
    rng = np.random.default_rng(SEED)
    recording = support.record([], rng, span=Span(3e6, 5.0, COUNT * 17280))
    injected = []
    for day in range(COUNT):
        shape = rng.choice(list(support.GLITCH_SHAPES))
        # Smooth shapes that last longer than this have no power in the band.
        width = log_uniform(rng, 3, 1500 if shape in ("gaussian", "doublet") else 7200)
        time, snr = 3e6 + (day + rng.random()) * DAY, log_uniform(rng, 5, 10_000)
        injected.append((time, snr, width, str(rng.choice(POINTS)), str(shape)))
        support.inject_glitch(recording, *injected[-1])
    detections = searched(recording)
    starts, ends = np.array([(glitch.start, glitch.end) for glitch in detections.glitches]).T
    loud = [glitch for glitch in injected if glitch[1] > 12]
    missed = [g for g in loud if not ((starts < g[0] + 3 * g[2] + 200) & (ends > g[0])).any()]
    false = [
        (m.fit.snr, min(injected, key=lambda g, m=m: abs(g[0] - m.fit.arrival)))
        for m in detections.mergers
    ]
    print(f"{len(starts)} gates and models; missed {missed} of {len(loud)}; false mergers {false}")
    assert not detections.mergers
    assert not missed


def test_98_per_cent_of_sources_above_snr_15_are_found():
    """Half of them are scaled to SNR 15–20, where they are hardest; the rest to 20–2000."""
    rng = np.random.default_rng(SEED + 1)
    recording = support.record([], rng, span=Span(3e6, 5.0, (2 * COUNT + 1) * 17280))
    injected = []
    for number in range(COUNT):
        start = 3e6 + (2 * number + 1) * DAY
        source = support.random_source(rng, start, start + DAY)
        time = source.coalescence_time
        # The SNR is that of the last 22 hours, which is what the search looks at.
        window, whole = (recording.between(time - t, time + 2e4).span for t in (79_200, 20 * DAY))
        signals = [
            Recording(
                span, TO_AET @ tdi_signal(source, support.SPRITZ, span, PHENOM_D), support.SPRITZ
            )
            for span in (window, whole)
        ]
        signals[1].channels[:] *= smooth_step(whole.times, time - 20 * DAY, time - 12 * DAY)
        snr = log_uniform(rng, *[(15, 20), (20, 2000)][number % 2])
        recording.add(signals[1], snr / np.linalg.norm(support.segment_of(signals[0]).white))
        injected.append((source, snr))
    found = np.array([merger.fit.arrival for merger in searched(recording).mergers])
    distance = np.abs(found - np.array([[source.coalescence_time] for source, _ in injected]))
    missed = [injected[i] for i in np.flatnonzero(distance.min(axis=1) > 3600)]
    print(f"missed {len(missed)} of {COUNT}: {missed}; {len(found) + len(missed) - COUNT} extra")
    assert len(missed) <= 0.02 * COUNT
    assert len(found) + len(missed) == COUNT
