"""Blind injection campaigns over the default prior."""

import os
from pathlib import Path

import pytest

import merganser

SEED = int(os.environ.get("SEED", 20270300))
#: The injections, the most failures, and the settings.
CAMPAIGNS = {
    "default": (200, 3, {}),
    "higher_modes": (50, 1, {"waveform": "IMRPhenomHM"}),
    "artefacts": (50, 1, {"config": Path(__file__).with_name("artefacts.toml")}),
}


@pytest.mark.parametrize("name", CAMPAIGNS)
def test_a_campaign_is_calibrated_and_efficient(name, keep):
    injections, most_failures, options = CAMPAIGNS[name]
    seed = SEED + list(CAMPAIGNS).index(name)
    summary = merganser.calibrate(keep / name, injections=injections, seed=seed, **options)
    print({key: value for key, value in summary.items() if key not in ("ranks", "runs")})
    assert summary["failures"] <= most_failures
    assert summary["combined_p_value"] > 0.01
    assert summary["median_efficiency"] >= 0.97
    assert summary["share_above_90_percent"] >= 0.95
