"""Blind injection campaigns over the default prior."""

import os
from pathlib import Path

import pytest

import merganser
from merganser.pipeline.calibration import run_injection
from merganser.pipeline.configuration import load_settings
from merganser.runtime import computing

#: The injections, the most failures, and the settings. SEED in the environment replaces theirs.
CAMPAIGNS = {
    "dominant_mode": (200, 3, {"seed": 20270300, "waveform": "IMRPhenomD"}),
    "higher_modes": (50, 1, {"seed": 20270502, "waveform": "IMRPhenomHM"}),
    "artefacts": (50, 1, {"seed": 20270402, "config": Path(__file__).with_name("artefacts.toml")}),
}


@pytest.mark.parametrize("name", CAMPAIGNS)
def test_a_campaign_is_calibrated_and_efficient(name, keep):
    injections, most_failures, options = CAMPAIGNS[name]
    options = options | {"seed": int(os.environ.get("SEED", options["seed"]))}
    summary = merganser.calibrate(keep / name, injections=injections, **options)
    print({key: value for key, value in summary.items() if key not in ("ranks", "runs")})
    assert summary["failures"] <= most_failures
    assert summary["combined_p_value"] > 0.01
    assert summary["median_efficiency"] >= 0.97
    assert summary["share_above_90_percent"] >= 0.95


def test_a_difficult_injection_slips_no_cycle_across_its_gap():
    settings = load_settings(CAMPAIGNS["artefacts"][2]["config"], seed=20270402)
    with computing():
        record = run_injection(settings, 13)
    print(record)
    assert (record["verdict"], record["waveform"]) == ("passed", "IMRPhenomD")
    assert all(0 < rank < 1 for rank in record["ranks"].values())


@pytest.mark.parametrize(
    ("seed", "waveform", "number"),
    [
        (20270300, "IMRPhenomD", 94),
        (20270501, "IMRPhenomHM", 26),
        (20270501, "IMRPhenomHM", 2),
        (20270501, "IMRPhenomHM", 7),
    ],
)
def test_a_difficult_injection_passes(seed, waveform, number):
    with computing():
        record = run_injection(load_settings(None, seed=seed, waveform=waveform), number)
    print(record)
    assert record["verdict"] == "passed"
    assert all(0 < rank < 1 for rank in record["ranks"].values())
