"""Sources, data and measures that the tests and the validation share."""

from pathlib import Path

import h5py
import numpy as np

from merganser.analysis.prior import Prior
from merganser.data.catalogue import to_source
from merganser.data.ldc import read_catalogue
from merganser.data.recording import Recording
from merganser.lisa.instrument import Instrument
from merganser.lisa.noise import draw_noise
from merganser.lisa.response import TO_AE
from merganser.lisa.signal import Span, tdi_signal
from merganser.lisa.source import Source
from merganser.output.draws import unwrap

ROOT = Path(__file__).parents[1]
SPRITZ_FILE = ROOT / "examples/spritz-style.h5"
SANGRIA_FILE = ROOT / "tests/data/sangria-style.h5"
SPRITZ, SANGRIA = Instrument("2", "keplerian"), Instrument("1.5", "equal_armlength")
BAND = (1e-4, 0.029)
DAY = Span(1e7, 5.0, 17280)
SOURCE = Source(6e5, 0.55, 0.3, -0.2, 4e4, 1.1, 0.4, 2.0, 3.5, 0.3, DAY.start + 79_000)


def default_prior(span):
    ranges = [(5e4, 2e7), (0.1, 1), (-0.99, 0.99), (-0.99, 0.99), (1e3, 2.5e5)]
    return Prior(*np.array([*ranges, (span.start, span.end)]))


def random_source(rng, start, end):
    """A draw from the default prior."""
    return Source(
        np.exp(rng.uniform(np.log(5e4), np.log(2e7))),
        rng.uniform(0.1, 1),
        *rng.uniform(-0.99, 0.99, 2),
        rng.uniform(1e3, 2.5e5),
        np.arccos(rng.uniform(-1, 1)),
        *rng.uniform(0, [np.pi, 2 * np.pi, 2 * np.pi]),
        np.arcsin(rng.uniform(-1, 1)),
        rng.uniform(start, end),
    )


def record(sources, rng, instrument=SPRITZ, span=DAY):
    xyz = draw_noise(instrument, span.size, span.cadence, rng)
    xyz = xyz + sum(tdi_signal(source, instrument, span) for source in sources)
    return Recording(span, TO_AE @ xyz, instrument)


def true_sources(path):
    return [to_source(row) for row in read_catalogue(path)]


def blind_copy(path, copy):
    """The file without its truth."""
    with h5py.File(path) as original, h5py.File(copy, "w") as blind:
        blind.attrs.update(original.attrs)
        for name in set(original) - {"sky", "clean", "noisefree"}:
            original.copy(name, blind)
    return copy


def truth_quantiles(tree, truth):
    """Where the truth lies in each marginal: in its own sky mode, with (ψ, φ) folded."""
    draws = {name: tree["posterior"][name].values.ravel() for name in Source._fields}
    mode = tree["sample_stats"]["sky_mode"].values.ravel()
    longitude, latitude = draws["ecliptic_longitude"], draws["ecliptic_latitude"]
    closeness = np.sin(latitude) * np.sin(truth.ecliptic_latitude) + np.cos(latitude) * np.cos(
        truth.ecliptic_latitude
    ) * np.cos(longitude - truth.ecliptic_longitude)
    rows = mode == mode[closeness.argmax()]
    offset = {name: draws[name][rows] - getattr(truth, name) for name in draws}
    turns = np.round(offset["polarization"] / (np.pi / 2)) * np.pi / 2
    offset["polarization"] -= turns
    offset["phase"] = (offset["phase"] - turns + np.pi / 2) % np.pi - np.pi / 2
    offset["ecliptic_longitude"] = (offset["ecliptic_longitude"] + np.pi) % (2 * np.pi) - np.pi
    return {name: float(np.mean(values < 0)) for name, values in offset.items()}


def outside(quantiles):
    """The parameters whose truth is not in the central 99.9%."""
    return {name: q for name, q in quantiles.items() if not 0.0005 < q < 0.9995}


def jensen_shannon(first, second):
    """Of two sets of draws, in nat, on 20 bins of equal pooled probability."""
    edges = np.quantile(np.concatenate([first, second]), np.linspace(0, 1, 21))
    p, q = (np.histogram(x, edges)[0] / len(x) + 1e-300 for x in (first, second))
    return float((p @ np.log(2 * p / (p + q)) + q @ np.log(2 * q / (p + q))) / 2)


def divergences(first, second):
    """Jensen–Shannon of each parameter. (ψ, φ) are folded, which makes the comparison sharper."""
    result = {}
    for name in Source._fields:
        both = np.concatenate([np.ravel(first[name]), np.ravel(second[name])])
        if name in ("polarization", "phase"):
            both = unwrap(both, np.pi / 2)
        result[name] = jensen_shannon(*np.split(both, [np.size(first[name])]))
    return result
