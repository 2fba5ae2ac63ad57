"""Campaigns: their statistics, and their folder."""

import json

import numpy as np
import pytest
from scipy.special import ndtr

import merganser
from merganser.output.campaign import calibration_plot, summarise_campaign
from merganser.pipeline import calibration

SHORT = {
    "waveform": "IMRPhenomD",
    "simulation": {"duration": 86_400},
    "prior": {"chirp_mass": [5e5, 1e6]},
}


def records(rng, count, width=1.0, **changes):
    """Runs whose eleven correlated ranks come from posteriors `width` times as wide as is right."""
    errors = 0.9 * rng.standard_normal((count, 1)) + np.sqrt(0.19) * rng.standard_normal(
        (count, 11)
    )
    common = {"verdict": "passed", "importance_efficiency": 0.99, "wall_seconds": 1, "true_snr": 50}
    return [
        common | {"ranks": dict(zip("abcdefghijk", row, strict=True))} | changes
        for row in ndtr(errors / width)
    ]


def test_right_posteriors_rarely_fail_and_narrow_ones_do(rng):
    right = [summarise_campaign(records(rng, 200))["combined_p_value"] for _ in range(100)]
    assert np.mean(np.array(right) < 0.05) <= 0.08
    narrow = summarise_campaign(records(rng, 200, width=0.5))
    assert narrow["verdict"] == "failed"
    assert "not uniform" in narrow["reasons"][0]


def test_failed_runs_count_and_undetected_ones_stand_apart(rng):
    runs = records(rng, 40) + records(rng, 2, verdict="failed")
    runs += records(rng, 1, verdict="failed", ranks={}, importance_efficiency=None)
    runs += records(rng, 5, verdict="no_source", ranks={}, importance_efficiency=None)
    summary = summarise_campaign(runs)
    assert [summary[key] for key in ("injections", "undetected", "failures")] == [48, 5, 3]
    assert len(summary["ranks"]["a"]) == 42
    assert summary["share_above_90_percent"] == pytest.approx(42 / 43)
    assert summary["verdict"] == "failed"
    assert len(calibration_plot(summary).axes[0].lines) == 11


def test_runs_that_nothing_can_verify_are_judged_by_their_ranks(rng):
    summary = summarise_campaign(records(rng, 40, verdict="unverified"))
    assert (summary["failures"], summary["verdict"]) == (0, "passed")


@pytest.mark.slow
def test_a_campaign_resumes_counts_a_crash_and_guards_its_folder(tmp_path, monkeypatch):
    first = merganser.calibrate(tmp_path, injections=1, config=SHORT, seed=4)
    assert first["runs"][0]["verdict"] == "passed"
    assert first["runs"][0]["effective_sample_size"] >= 1000
    assert len(first["ranks"]) == 12

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(calibration, "find_events", interrupt)
    with pytest.raises(KeyboardInterrupt):
        merganser.calibrate(tmp_path, injections=2, config=SHORT, seed=4)
    monkeypatch.setattr(calibration, "find_events", lambda *_: 1 / 0)
    second = merganser.calibrate(tmp_path, injections=2, config=tmp_path / "calibration.toml")
    assert second["runs"][0] == first["runs"][0]
    assert second["runs"][1]["truth"] != first["runs"][0]["truth"]
    assert (second["failures"], second["injections"]) == (1, 2)
    assert json.loads((tmp_path / "calibration.json").read_text()) == second
    assert (tmp_path / "calibration.png").read_bytes().startswith(b"\x89PNG")

    for options, message in [
        ({"injections": 2, "seed": 5}, "other settings"),
        ({"injections": 1, "seed": 4}, "already holds 2"),
        ({"injections": 0, "seed": 4}, "--injections"),
    ]:
        with pytest.raises(merganser.InputError, match=message):
            merganser.calibrate(tmp_path, config=SHORT, **options)
    assert json.loads((tmp_path / "calibration.json").read_text()) == second
