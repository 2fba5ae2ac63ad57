"""Signals of families that no run is offered, from the reference folder's `make_data.py`."""

import json
import os

import numpy as np
import pandas as pd
import pytest

from merganser.pipeline.configuration import load_settings
from merganser.pipeline.loading import load_detections
from merganser.pipeline.planning import Planner
from merganser.pipeline.searching import find_events, wanted_merger
from merganser.progress import silent
from merganser.runtime import computing
from validation.mojito_cases import (
    truth_of,
    truth_quantiles,
    worst_sigma,
    write_case,
    write_foreign_case,
)

#: SEED in the environment gives another campaign.
SEED, SOURCES = int(os.environ.get("SEED", 20270122)), 40
CONFIG = {"sampler": {"effective_samples": 2000, "chains": 32}}


def outcomes(files, case):
    """By default, and then with no waveform error in the family that won. Both share one search."""
    truth, settings, found = truth_of(case), load_settings(CONFIG), {}
    detections = load_detections(files, settings)
    with computing():
        find_events(detections, settings, silent)
        merger = wanted_merger(detections, settings)
        for name in ("default", "named"):
            job, place = Planner.checked(detections, settings).job_around(merger)
            findings = job.analyse(silent)[place]
            found[name] = _record(findings, truth) | {"mergers": len(detections.mergers)}
            settings = load_settings(CONFIG, waveform=findings.fit.waveform.name)
    return found


def _record(findings, truth):
    record = {"verdict": findings.verdict, "snr": findings.fit.snr}
    record |= {"waveform": findings.fit.waveform.name, "reasons": findings.reasons}
    record |= {"failed": {x.name: x.value for x in findings.checks if not x.passed}}
    if not findings.posterior:
        return record
    _, variables, statistics, _ = findings.posterior.draws
    draws = pd.DataFrame(variables | statistics)
    quantiles = truth_quantiles(draws, truth)
    widths = {name: np.ptp(draws[name].quantile([0.05, 0.95])) for name in list(truth)[:6]}
    return record | {"quantiles": quantiles, "sigma": worst_sigma(draws, truth), "widths": widths}


def figures(records):
    passed = [x for x in records if x["verdict"] == "passed"]
    quantiles = np.array([list(x["quantiles"].values()) for x in records if "quantiles" in x])
    return {
        "passes": len(passed),
        "wrong_passes": sum(x["sigma"] > 4 for x in passed),
        "coverage": np.mean(np.abs(quantiles - 0.5) < 0.45),
        "median_worst_sigma": np.median([x["sigma"] for x in records if "sigma" in x]),
    }


def kept(case, make):
    if not (path := case.with_suffix(".json")).exists():
        path.write_text(json.dumps(outcomes(make(case), case)))
    return json.loads(path.read_text())


@pytest.fixture
def foreign(make, keep):
    cases = (keep / f"foreign-{SEED}-{number}.toml" for number in range(SOURCES))
    return [kept(write_foreign_case(case, SEED, n), make) for n, case in enumerate(cases)]


def test_signals_of_other_families_are_covered(foreign):
    found = {name: figures([x[name] for x in foreign]) for name in ("default", "named")}
    print(found)
    assert found["default"]["wrong_passes"] <= 1
    assert found["default"]["passes"] >= 34
    assert found["default"]["coverage"] >= 0.8


def test_the_error_costs_little_where_a_family_is_right(make, keep):
    """On the loud ones among the IMRPhenomTHM sources of `test_mojito`."""
    cases = (write_case(keep / f"campaign-20270110-{n}.toml", 20270110, n) for n in range(20))
    each = [kept(case, make) for case in cases]
    ratios = [
        np.median([x["default"]["widths"][k] / width for k, width in x["named"]["widths"].items()])
        for x in each
        if x["default"]["snr"] > 300
    ]
    print(np.round(ratios, 2))
    assert abs(np.median(ratios) - 1) < 0.1
