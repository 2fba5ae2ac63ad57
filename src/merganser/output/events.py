"""Mergers, glitches, gaps and the noise spectrum as plain values."""

import json
from typing import Any, BinaryIO

import numpy as np

from merganser.data.mitigation import Gate
from merganser.data.recording import Interval
from merganser.data.segment import Segment
from merganser.detection.detections import Detections
from merganser.lisa.clock import utc

LIMIT_NOTES = {
    "events": "From {start:.0f} to {end:.0f} s the search stopped at its limit of {most} events. "
    "Weaker ones are still in the data.",
    "passes": "From {start:.0f} to {end:.0f} s the fits had not settled at the limit of {most} "
    "passes. The mergers and glitches listed there may be wrong.",
}


def list_events(
    detections: Detections, within: Interval = (-np.inf, np.inf)
) -> dict[str, list[Any]]:
    """Those that overlap an interval, in order of time, and every limit that the search reached.

    Mergers are best fits, not posteriors.
    """
    epoch = detections.residual.instrument.epoch
    mergers = [
        {"time": fit.arrival, "snr": fit.snr, "waveform": fit.waveform.name, **fit.source._asdict()}
        | {"utc": utc(epoch, fit.arrival) if epoch else None}
        for fit in (merger.fit for merger in detections.mergers)
        if within[0] <= fit.arrival <= within[1]
    ]
    glitches = [
        {"start": float(glitch.start), "end": float(glitch.end), "snr": glitch.snr}
        | (
            {"treatment": "gate"}
            if isinstance(glitch, Gate)
            else {"treatment": "model", "decay": float(glitch.decay)}
        )
        for glitch in sorted(detections.glitches, key=lambda glitch: glitch.start)
        if glitch.start < within[1] and glitch.end > within[0]
    ]
    gaps = [
        {"start": start, "end": end}
        for start, end in detections.residual.gaps
        if start < within[1] and end > within[0]
    ]
    limits = [
        each._asdict() | {"note": LIMIT_NOTES[each.limit].format(**each._asdict())}
        for each in sorted(detections.limits, key=lambda each: each.start)
    ]
    return {
        "mergers": mergers,
        "glitches": glitches,
        "gaps": gaps,
        "limits": limits,
        "notes": list(detections.notes),
    }


def as_json(values: dict[str, Any]) -> bytes:
    return (json.dumps(values, indent=2, allow_nan=False) + "\n").encode()


def write_spectrum(file: BinaryIO, segment: Segment) -> None:
    """The spectrum that the likelihood used, as a table that `[noise] table` reads."""
    frequency = np.geomspace(*segment.band, 2000)
    table = np.vstack([frequency, segment.spectrum(frequency)[: segment.channels]]).T
    header = ",".join(["frequency", *"AET"[: segment.channels]])
    np.savetxt(file, table, fmt="%.17g", delimiter=",", header=header, comments="")
