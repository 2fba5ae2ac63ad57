"""Sources, data and measures that the tests and the validation share."""

import subprocess
import sys
from pathlib import Path
from typing import ClassVar

import h5py
import jax.numpy as jnp
import numpy as np

from merganser.data.catalogue import to_source
from merganser.data.formats import open_data
from merganser.data.ldc import read_catalogue
from merganser.data.recording import Recording
from merganser.data.segment import Segment
from merganser.detection.matched_filter import CANDIDATES
from merganser.inference.residual_checks import residual_checks
from merganser.lisa.approximants import PHENOM_D, rough_strain
from merganser.lisa.ephemeris import AnalyticOrbits
from merganser.lisa.frames import to_constellation
from merganser.lisa.glitch import glitch_grid, glitch_response
from merganser.lisa.instrument import TO_AET, Instrument
from merganser.lisa.noise import Spectrum
from merganser.lisa.noise_draws import draw_noise
from merganser.lisa.signal import FourierGrid, Span, tdi_signal
from merganser.lisa.source import Binary, Source
from merganser.maximize.initial_guess import Trigger
from merganser.maximize.multistart import first_fit, refit
from merganser.output.draws import unwrap
from merganser.pipeline.loading import prior_of, search_prior_of
from merganser.pipeline.settings import PriorSettings
from merganser.sampling.atlas import APERIODIC, Atlas

ROOT = Path(__file__).parents[1]
SPRITZ_FILE = ROOT / "examples/spritz-style.h5"
SANGRIA_FILE = ROOT / "examples/sangria-style.h5"
SPRITZ = Instrument("2", AnalyticOrbits("keplerian"))
SANGRIA = Instrument("1.5", AnalyticOrbits("equal_armlength"))
TO_AE = TO_AET[:2]
BAND = (1e-4, 0.029)
DAY = Span(1e7, 5.0, 17280)
SOURCE = Source(6e5, 0.55, 0.3, -0.2, 4e4, 1.1, 0.4, 2.0, 3.5, 0.3, DAY.start + 79_000)


def start(*arguments, **options):
    """The command, in a process of its own."""
    command = [Path(sys.executable).with_name("merganser"), *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, **pipes, **options)


def read_recording(path, stream="obs/tdi"):
    with open_data(path, stream=stream) as file:
        return file.read()


def default_prior(span, **changes):
    return prior_of(PriorSettings(**changes), (span.start, span.end))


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


def record(sources, rng, instrument=SPRITZ, span=DAY, foreground_years=0.0, waveform=PHENOM_D):
    xyz = draw_noise(instrument, span, rng, foreground_years)
    xyz = xyz + sum(tdi_signal(source, instrument, span, waveform) for source in sources)
    return Recording(span, TO_AET @ xyz, instrument)


def segment_of(recording, glitches=(), channels=2):
    """Under the analytic spectrum."""
    return Segment(recording, BAND, Spectrum(recording.instrument), glitches, channels)


def inject(recording, extra, snr):
    """Add another recording, scaled to an SNR under the analytic spectrum."""
    recording.add(extra, snr / np.linalg.norm(segment_of(extra).white))


GLITCH_SHAPES = {
    "exponentials": lambda s, width: 1 / ((1 + s * width) * (1 + 1.1 * s * width)),
    "sharp rise": lambda s, width: 1 / ((1 + s * width / 8) * (1 + s * width)),
    "gaussian": lambda s, width: np.exp((s * width) ** 2 / 2),
    "doublet": lambda s, width: s * width * np.exp((s * width) ** 2 / 2),
    "ringing": lambda s, width: 1 / ((1 + s * width) ** 2 + 9),
}


def inject_glitch(recording, time, snr, width, point="tm_12", shape="exponentials"):
    """A glitch whose rate has one of `GLITCH_SHAPES`, with a time scale of `width` seconds."""
    part = recording.between(time - 8 * width - 4000, time + 25 * width + 4000)
    grid = glitch_grid(part.span, time - 8 * width, 1.5 * width)
    s = 2j * np.pi * (frequency := grid.frequency(np.inf))
    profile = GLITCH_SHAPES[shape](s, width) * np.exp(s * (part.span.start - time))
    xyz = grid.to_time(profile * glitch_response(part.instrument, point, frequency))
    inject(recording, Recording(part.span, TO_AET @ xyz, part.instrument), snr)


def arrival(source, instrument=SPRITZ):
    time = source.coalescence_time
    return float(to_constellation(source, instrument.orbit(time - 1e4, time + 1e4))[0])


def fit_near(source, segment, waveform=PHENOM_D):
    """The best fit, with no search."""
    binaries = Binary(*(np.full(CANDIDATES, value) for value in source.binary))
    snr = float(np.linalg.norm(segment.whiten(segment.signal(source, PHENOM_D))))
    trigger = Trigger(binaries, np.full(CANDIDATES, arrival(source, segment.instrument)), snr)
    prior = search_prior_of(PriorSettings(), (segment.span.start, segment.span.end))
    fit = first_fit(segment, trigger, prior)
    return fit if waveform == PHENOM_D else refit(segment, fit, waveform)


def residual_failures(segment, source, waveform):
    residual, time = (
        segment.residual(segment.signal(source, waveform)),
        arrival(source, segment.instrument),
    )
    checks = residual_checks(segment, residual, source.binary, waveform, time)
    return {check.name for check in checks if not check.passed}


class Mirrored(Atlas):
    """A plane, and the same with its second axis stretched. Its image mirrors the first axis."""

    images: ClassVar[int] = 2
    sheets: ClassVar[int] = 1

    def enter(self, position, parameterization):
        return position * jnp.array([1, 1 + parameterization]), jnp.zeros(())

    def turn(self, position, count):
        return position

    def leave(self, point, turns, parameterization):
        return point / jnp.array([1, 1 + parameterization]), -jnp.log(1.0 + parameterization)

    def torus(self, parameterization):
        return np.zeros(2), np.full(2, APERIODIC)

    def image(self, point, parameterization, index):
        return point * jnp.array([1 - 2 * index, 1])

    def blocks(self, parameterization):
        return np.array([[True, False], [False, True], [True, False]])


def third_harmonic(source, span=DAY):
    """A stand-in for the (3,3) mode."""
    grid = FourierGrid.around(span, source.chirp_mass, source.coalescence_time)
    frequency, merger = grid.frequency(0.029), arrival(source)
    amplitude, phase, time = rough_strain(source.binary, frequency / 1.5)
    turn = np.exp(-1j * (1.5 * phase + 2 * np.pi * frequency * (merger - span.start)))
    wave = amplitude * turn * SPRITZ.transfer(frequency) * grid.fade_in(merger + time)
    return Recording(span, grid.to_time(np.stack([wave, 0.5j * wave, 0 * wave])), SPRITZ)


def sources_of(findings):
    return Source.of(findings.posterior.draws.variables)


def true_sources(path):
    return [to_source(row) for row in read_catalogue(path)]


def blind_copy(path, copy):
    """The file without its truth."""
    with h5py.File(path) as original, h5py.File(copy, "w") as blind:
        blind.attrs.update(original.attrs)
        for name in set(original) - {"sky", "clean", "noisefree"}:
            original.copy(name, blind)
    return copy


def offsets_from_truth(tree, truth, folded=True):
    """Draws minus the truth: in its own sky mode, with (ψ, φ) folded as for the (2,2) mode."""
    draws = {name: tree["posterior"][name].values.ravel() for name in Source._fields}
    mode = tree["sample_stats"]["sky_mode"].values.ravel()
    longitude, latitude = draws["ecliptic_longitude"], draws["ecliptic_latitude"]
    closeness = np.sin(latitude) * np.sin(truth.ecliptic_latitude) + np.cos(latitude) * np.cos(
        truth.ecliptic_latitude
    ) * np.cos(longitude - truth.ecliptic_longitude)
    rows = mode == mode[closeness.argmax()]
    offset = {name: draws[name][rows] - getattr(truth, name) for name in draws}
    quarter = np.pi / 2 if folded else np.pi
    turns = np.round(offset["polarization"] / quarter) * quarter
    offset["polarization"] -= turns
    offset["phase"] = (offset["phase"] - turns * folded + quarter) % (2 * quarter) - quarter
    offset["ecliptic_longitude"] = (offset["ecliptic_longitude"] + np.pi) % (2 * np.pi) - np.pi
    return offset


def truth_quantiles(tree, truth, folded=True):
    return {
        name: float(np.mean(x < 0)) for name, x in offsets_from_truth(tree, truth, folded).items()
    }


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


def assert_holds(whole, part):
    """Nested tables hold all that others do."""
    if isinstance(part, dict):
        for key, value in part.items():
            assert_holds(whole[key], value)
    else:
        assert whole == part
