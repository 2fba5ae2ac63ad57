"""Mergers, glitches and gaps are told apart, wherever they fall."""

import json
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import merganser
from merganser.data.mitigation import Gate, GlitchModel
from merganser.detection.detections import Detections, Setup
from merganser.lisa.approximants import PHENOM_D, waveform_named
from merganser.pipeline.searching import find_events
from merganser.pipeline.settings import Settings
from merganser.progress import silent
from merganser.runtime import computing
from tests import support
from tests.support import BAND, DAY, SOURCE, record
from tests.test_input import command

TWO_DAYS = replace(DAY, start=DAY.start - 60_000, size=2 * DAY.size)
MERGER = support.arrival(SOURCE)


def searched(recording):
    detections = Detections(recording, Setup(BAND))
    with computing():
        find_events(detections, Settings(), silent)
    return detections


def assert_only_the_source(detections):
    """One merger, which fits as well as the truth does, and leaves only noise."""
    (merger,) = detections.mergers
    segment = detections.around(merger)
    assert (
        -1
        < segment.log_likelihood(merger.fit.source, PHENOM_D)
        - segment.log_likelihood(SOURCE, PHENOM_D)
        < 20
    )
    assert not support.residual_failures(segment, merger.fit.source, merger.fit.waveform)


def test_a_fit_is_subtracted_though_its_window_is_longer_than_the_triggers(rng):
    recording = record([SOURCE], rng)
    detections, segment = Detections(recording, Setup(BAND)), support.segment_of(recording)
    shorter = support.segment_of(recording.between(DAY.start, MERGER - 5000))
    detections.subtract(support.fit_near(SOURCE, segment), shorter)
    assert_only_the_source(detections)


@pytest.mark.parametrize(
    ("snr", "width", "point", "shape"),
    [
        (8000, 10, "tm_23", "exponentials"),
        (300, 900, "tm_31", "gaussian"),
        (14, 80, "readout_12", "ringing"),
    ],
)
def test_a_glitch_is_not_a_merger(snr, width, point, shape, rng):
    recording = record([], rng, span=TWO_DAYS)
    support.inject_glitch(recording, MERGER, snr, width, point, shape)
    detections = searched(recording)
    assert not detections.mergers
    assert any(glitch.start < MERGER + width < glitch.end for glitch in detections.glitches)


@pytest.mark.parametrize(
    ("delay", "snr", "width", "remedy"),
    [
        (-1500, 3000, 10, Gate),
        pytest.param(-60, 100, 10, GlitchModel, marks=pytest.mark.slow),
        pytest.param(-2500, 100, 3000, GlitchModel, marks=pytest.mark.slow),
    ],
)
def test_a_glitch_beside_or_on_the_merger_is_removed(delay, snr, width, remedy, rng):
    recording = record([SOURCE], rng, span=TWO_DAYS)
    support.inject_glitch(recording, MERGER + delay, snr, width)
    detections = searched(recording)
    assert_only_the_source(detections)
    assert {type(glitch) for glitch in detections.glitches} == {remedy}


@pytest.mark.parametrize("gap", [(-20_000, -180), (-600, 25_000)])
def test_a_gap_just_before_or_across_the_merger(gap, rng):
    recording = record([SOURCE], rng, span=TWO_DAYS)
    recording.between(MERGER + gap[0], MERGER + gap[1]).channels[:] = np.nan
    detections = searched(recording)
    assert_only_the_source(detections)
    assert not detections.glitches


def test_a_search_names_each_limit_that_it_reaches(rng, tmp_path, monkeypatch):
    recording = record([SOURCE], rng)
    support.inject_glitch(recording, DAY.start + 20_000, 60, 10)
    columns = np.vstack([DAY.times, recording.channels[:2]]).T
    np.savetxt(data := tmp_path / "data.txt", columns)
    (config := tmp_path / "data.toml").write_text(
        '[data]\ntdi_generation = 2\norbits = "keplerian"'
    )
    assert merganser.search(data, config=config)["limits"] == []

    monkeypatch.setattr("merganser.detection.iterative_subtraction.MOST_EVENTS", 1)
    monkeypatch.setattr("merganser.detection.global_refit.MAX_PASSES", 1)
    monkeypatch.setattr("merganser.detection.global_refit.TOLERANCE", -1.0)
    printed = command("search", data, "--config", config, "--out", tmp_path / "events.json").output
    limits = json.loads((tmp_path / "events.json").read_text())["limits"]
    assert {(each["limit"], each["most"]) for each in limits} == {("events", 1), ("passes", 1)}
    assert all(each["start"] < MERGER < each["end"] and each["note"] in printed for each in limits)


def test_an_edge_on_merger_is_not_a_glitch(rng):
    source = SOURCE._replace(chirp_mass=6e6, inclination=np.pi / 2)
    detections = searched(record([source], rng, span=TWO_DAYS))
    assert (len(detections.mergers), detections.glitches) == (1, [])


@pytest.mark.slow
def test_a_merger_of_no_known_family_is_one_event_and_a_glitch_beside_it_is_found(rng):
    source = SOURCE._replace(chirp_mass=2e6, mass_ratio=0.3, luminosity_distance=2e4)
    recording = record([source], rng, span=TWO_DAYS, waveform=waveform_named("SEOBNRv4HM"))
    support.inject_glitch(recording, MERGER + 4000, 60, 10)
    detections = searched(recording)
    ((merger,), (glitch,)) = detections.mergers, detections.glitches
    assert merger.misfit.snr > 30
    assert glitch.start < MERGER + 4010 < glitch.end
    assert not detections.limits


@pytest.mark.slow
def test_higher_modes_are_left_for_the_checks(rng):
    recording = record([SOURCE], rng)
    support.inject(recording, support.third_harmonic(SOURCE), snr=30)
    detections = searched(recording)
    (merger,) = detections.mergers
    failures = support.residual_failures(
        detections.around(merger), merger.fit.source, merger.fit.waveform
    )
    assert "residual_higher_modes" in failures


def test_a_loud_light_inspiral_is_not_taken_for_other_events(rng):
    span = replace(DAY, start=DAY.start - 5 * 86400, size=6 * DAY.size)
    detections = searched(
        record([SOURCE._replace(chirp_mass=8e4, luminosity_distance=2e3)], rng, span=span)
    )
    assert (len(detections.mergers), detections.glitches) == (1, [])


def test_a_merger_after_the_end_is_one_event_and_no_source(rng):
    late = SOURCE._replace(luminosity_distance=5e3, coalescence_time=DAY.end + 3000)
    detections = searched(record([late], rng))
    assert (len(detections.mergers), detections.completed, detections.glitches) == (1, [], [])


@pytest.mark.slow
def test_two_mergers_a_glitch_and_a_gap_through_the_commands(tmp_path):
    second = SOURCE._replace(
        chirp_mass=1.5e6, luminosity_distance=1e4, coalescence_time=DAY.start + 9e4
    )
    recipe = {
        "start": TWO_DAYS.start,
        "duration": TWO_DAYS.duration,
        "foreground_years": 1,
        "sources": [SOURCE._asdict(), second._asdict()],
        "glitches": [{"point": "tm_21", "time": 1.005e7, "rise": 10, "fall": 11, "level": 2e-11}],
        "gaps": [{"start": 1.002e7, "duration": 9000}],
    }
    data = merganser.simulate(tmp_path / "data.h5", config={"simulation": recipe})
    (plain := tmp_path / "plain.toml").write_text('waveform = "IMRPhenomD"')
    assert (
        command("search", data, "--config", plain, "--out", tmp_path / "events.json").exit_code == 0
    )
    events = json.loads((tmp_path / "events.json").read_text())
    assert events["gaps"] == [{"start": 1.002e7, "end": 1.0029e7}]
    assert [g["start"] < 1.005e7 < g["end"] < 1.0051e7 for g in events["glitches"]] == [True]

    (tmp_path / "quick.toml").write_text(
        'waveform = "IMRPhenomD"\n[sampler]\neffective_samples = 1000'
    )
    run = "infer", data, "--config", tmp_path / "quick.toml", "--out"
    assert command(*run, tmp_path / "all", "--all").exit_code == 0
    for number, truth in enumerate([SOURCE, second], 1):
        tree = xr.load_datatree(tmp_path / f"all/merger-{number}/posterior.nc")
        assert not support.outside(support.truth_quantiles(tree, truth))

    weaker = merganser.infer(
        data,
        tmp_path / "one",
        time=MERGER + 900,
        waveform="IMRPhenomD",
        config=tmp_path / "quick.toml",
    )
    assert weaker.posterior["chirp_mass"].median() == pytest.approx(6e5, rel=0.01)
    assert [glitch["treatment"] for glitch in weaker.summary["glitches"]] == ["gate"]
