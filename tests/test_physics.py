"""Waveform, response and frames, against other codes and against the Consortium's signals."""

import jax
import lisaorbits
import numpy as np
import pytest
from lisabeta.lisa import lisatools
from scipy import signal

from merganser.data.catalogue import to_row, to_source
from merganser.lisa import frames
from merganser.lisa.approximants import PHENOM_D, PHENOM_HM
from merganser.lisa.glitch import Glitch, add_glitch
from merganser.lisa.phenom import phenom_d
from merganser.lisa.response import tdi_spectrum
from merganser.lisa.signal import Span, tdi_signal
from merganser.lisa.source import Binary, Source, circular_amplitudes
from tests import support
from tests.support import DAY, SANGRIA, SOURCE, SPRITZ, TO_AE, random_source, read_recording


@pytest.mark.parametrize(
    ("path", "stream"), [(support.SPRITZ_FILE, "sky/tdi"), (support.SANGRIA_FILE, "sky/mbhb/tdi")]
)
def test_the_consortiums_signal_is_reproduced(path, stream):
    segment = support.segment_of(read_recording(path, stream))
    ours = segment.whiten(segment.signal(support.true_sources(path)[0], PHENOM_D))
    assert np.linalg.norm(ours) > 380
    assert ((ours - segment.white) ** 2).sum() < 1


@pytest.mark.parametrize("seed", range(6))
def test_the_merger_arrives_after_its_travel_time(seed):
    drawn = random_source(np.random.default_rng(seed), 0, 3e7)
    source = Source(*SOURCE.binary, *drawn[4:])
    span = Span(source.coalescence_time - 5000, 5.0, 2000)
    envelope = np.linalg.norm(signal.hilbert(tdi_signal(source, SANGRIA, span, PHENOM_D)), axis=0)
    angle = 2 * np.pi * source.coalescence_time / 31558149.8
    centre = 1.495978707e11 * np.array([np.cos(angle), np.sin(angle)])
    cosine = np.cos(source.ecliptic_latitude)
    towards = [
        cosine * np.cos(source.ecliptic_longitude),
        cosine * np.sin(source.ecliptic_longitude),
    ]
    expected = source.coalescence_time - centre @ towards / 299792458.0
    # The response peaks within a cycle of the coalescence; the travel time is up to 500 s.
    assert span.times[envelope.argmax()] - expected == pytest.approx(0, abs=30)


@pytest.mark.parametrize("seed", range(6))
def test_frames_convert_both_ways(seed):
    source = random_source(np.random.default_rng(seed), 0, 6e7)
    orbit = SPRITZ.orbit(source.coalescence_time - 1e4, source.coalescence_time + 1e4)
    time, angles = frames.to_barycentre(*frames.to_constellation(source, orbit), orbit)
    expected = source.ecliptic_longitude, source.ecliptic_latitude, source.polarization
    np.testing.assert_allclose(angles, expected, atol=1e-9)
    assert time == pytest.approx(source.coalescence_time, abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_the_constellations_frame_is_lisabetas(seed):
    source = random_source(np.random.default_rng(seed), 0, 3e7)
    orbit = SANGRIA.orbit(source.coalescence_time - 1e4, source.coalescence_time + 1e4)
    time, angles = frames.to_constellation(source, orbit)
    sky = source.ecliptic_longitude, source.ecliptic_latitude, source.polarization
    theirs = lisatools.ConvertSSBframeParamsToLframe(source.coalescence_time, *sky, 0.0)
    assert time == pytest.approx(theirs[0], abs=0.1)
    np.testing.assert_allclose(angles, [theirs[1] % (2 * np.pi), *theirs[2:]], atol=1e-3)


@pytest.mark.parametrize("days", [1, 30, 1000])
def test_orbits_follow_lisaorbits_over_any_span(days):
    times, orbit = np.linspace(0, days * 86400, 50), SPRITZ.orbit(0.0, days * 86400.0)
    theirs = lisaorbits.KeplerianOrbits(tt_order=1, ignore_shapiro=True)
    x = theirs.compute_position(times).mean(axis=1)[:, 0] / 299792458.0
    np.testing.assert_allclose(orbit.centre_along(np.eye(3)[0], times), x, atol=1e-5)
    travel = theirs.compute_ltt(times, [21])[:, 0]
    np.testing.assert_allclose(orbit.travel_times(times)[3], travel, atol=1e-6)


def test_the_consortiums_glitch_is_reproduced():
    theirs = read_recording(support.ROOT / "tests/data/glitch.h5", "noisefree/tdi")
    xyz = np.zeros((3, theirs.span.size))
    add_glitch(
        xyz, Glitch("tm_12", 3716434.0, 10.0, 11.0, 2.202238810758277e-11), SPRITZ, theirs.span
    )
    segment = support.segment_of(theirs)
    error = segment.whiten(TO_AE @ xyz) - segment.white
    assert np.linalg.norm(error) < 0.01 * np.linalg.norm(segment.white)


def test_a_quarter_turn_of_both_angles_changes_only_the_higher_modes():
    turned = SOURCE._replace(
        polarization=SOURCE.polarization + np.pi / 2, phase=SOURCE.phase + np.pi / 2
    )
    changes = []
    for waveform in (PHENOM_D, PHENOM_HM):
        first, second = (tdi_signal(x, SPRITZ, DAY, waveform) for x in (SOURCE, turned))
        changes.append(np.linalg.norm(first - second) / np.linalg.norm(first))
    assert changes[0] < 1e-9
    assert changes[1] > 0.05


@pytest.mark.parametrize("seed", range(5))
def test_catalogue_rows_convert_both_ways(seed):
    source = random_source(np.random.default_rng(seed), 0, 3e7)
    np.testing.assert_allclose(to_source(to_row(source)), source, rtol=1e-10)


def test_the_catalogues_conventions():
    source = support.true_sources(support.SPRITZ_FILE)[0]
    np.testing.assert_allclose(source[2:4], [0.2686, -0.4215], atol=1e-4)
    np.testing.assert_allclose(source[5:7], [2.251790, np.pi - 1.850370], atol=1e-6)
    assert source.coalescence_time - 11526944.921879262 == pytest.approx(0.269, abs=1e-3)
    assert to_row(source)["Redshift"] == pytest.approx(1.73941, abs=2e-3)
    assert Binary.from_masses(1.0, 2.0, 0.1, 0.2)[1:] == (0.5, 0.2, 0.1)


EDGES = [
    {"mass_ratio": 1.0},
    {"mass_ratio": 0.1, "chi_1": 0.99, "chi_2": 0.99},
    {"chi_1": -0.99, "chi_2": -0.99},
    {"chirp_mass": 5e4},
    {"chirp_mass": 2e7},
    {"ecliptic_latitude": np.pi / 2},
    {"inclination": 0.0},
    {"inclination": np.pi / 2},
]


@pytest.mark.slow
def test_signals_and_gradients_are_finite_at_the_edges_of_the_prior():
    frequency, orbit = np.geomspace(2e-4, 0.029, 8), SPRITZ.orbit(DAY.start, DAY.end)

    @jax.jit
    @jax.value_and_grad
    def power(source):
        strain = phenom_d(source.binary, frequency)
        circular = circular_amplitudes(((2, 2),), *source[5:8]) / source.luminosity_distance
        xyz = 1e18 * tdi_spectrum(
            source, strain, circular, frequency, orbit, np.array(True), DAY.start
        )
        return (xyz.real**2).sum()

    for edge in EDGES:
        source = SOURCE._replace(**edge)
        value, gradient = power(source)
        assert value > 0, edge
        assert np.isfinite(gradient).all(), edge
        assert 0 < np.abs(tdi_signal(source, SPRITZ, DAY, PHENOM_D)).max() < 1e-17, edge
