"""Twelve sources in the hard places of the prior, and their reference posteriors."""

import zlib
from pathlib import Path

import numpy as np

from merganser.lisa import frames
from merganser.lisa.approximants import PHENOM_D
from merganser.lisa.signal import Span
from merganser.lisa.source import Source
from tests import support
from validation.reference import sample

#: Shorter than the default window, so that every analysis sees the same samples.
SPAN = Span(1e7, 5.0, 16_000)
ARRIVAL = SPAN.end - 4000
#: SNR, chirp mass, mass ratio, spins, inclination, and the latitude above the constellation.
SOURCES = {
    "weak heavy": (12, 1.8e7, 0.13, -0.6, -0.3, 1.3, 0.5),
    "weak light": (15, 5.6e4, 0.35, -0.2, 0.4, 1.3, -0.3),
    "heavy, few cycles": (300, 1.8e7, 0.7, 0.3, 0.1, 0.9, 0.7),
    "light, merges above the band": (150, 6e4, 0.6, 0.5, -0.4, 0.8, 0.4),
    "light, merges at the null": (130, 2.2e5, 0.75, 0.2, 0.6, 2.2, -0.8),
    "loudest": (10_000, 9e5, 0.5, 0.4, 0.2, 1.0, 0.6),
    "face-on": (800, 2e6, 0.45, -0.3, 0.5, 0.03, 0.9),
    "edge-on": (200, 7e5, 0.8, 0.6, -0.1, 1.56, -0.5),
    "in the plane": (250, 1.5e6, 0.6, 0.0, 0.3, 1.2, 0.01),
    "edge-on near the plane": (60, 4e6, 0.3, 0.5, 0.5, 1.6, 0.1),
    "equal masses, highest spins": (1200, 1e6, 1.0, 0.99, 0.99, 2.5, 1.5),
    "lowest ratio and spins": (100, 4e5, 0.1, -0.99, -0.99, 0.7, -0.2),
}


def hard_source(name):
    """The source, and a recording of it in noise."""
    snr, *binary, inclination, latitude = SOURCES[name]
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    longitude, polarization, phase = rng.uniform(0, np.pi, 3) * [2, 1, 2]
    orbit = support.SPRITZ.orbit(SPAN.start, SPAN.end)
    local = frames.Angles(longitude, latitude, polarization)
    time, sky = frames.to_barycentre(ARRIVAL, local, orbit)
    source = Source(*map(float, (*binary, 1, inclination, sky[2], phase, *sky[:2], time)))
    segment = support.segment_of(support.record([], rng, span=SPAN))
    distance = float(np.linalg.norm(segment.whiten(segment.signal(source, PHENOM_D)))) / snr
    source = source._replace(luminosity_distance=distance)
    return source, support.record([source], rng, span=SPAN)


def reference(name, folder):
    """The reference run, which is kept in `folder` because it takes minutes."""
    path = Path(folder, f"{name}.npz")
    if not path.exists():
        source, recording = hard_source(name)
        np.savez(path, **sample(support.segment_of(recording), source, np.random.default_rng(0)))
    return dict(np.load(path))
