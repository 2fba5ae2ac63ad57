"""The main job on whole files that the Consortium's packages made."""

import runpy

import numpy as np
import pytest
import xarray as xr

import merganser
from merganser.lisa.approximants import PHENOM_D
from merganser.lisa.signal import Span, tdi_signal
from tests import support
from tests.support import read_recording

CLEAN = ["spritz-clean", "sangria-style"]


def weights(summary):
    return {mode["sky_mode"]: mode["weight"] for mode in summary["sky_modes"]}


@pytest.mark.parametrize("name", CLEAN)
def test_the_targets_are_met_with_the_truth_inside(name, blind_run, reference):
    summary, tree = blind_run(name)
    quantiles = support.truth_quantiles(tree, support.true_sources(reference / f"ldc/{name}.h5")[0])
    print(name, {key: check["value"] for key, check in summary["checks"].items()}, quantiles)
    assert summary["verdict"] == "passed"
    assert not support.outside(quantiles)
    assert summary["importance_efficiency"] >= 0.9
    assert summary["effective_sample_size"] >= 10_000
    assert summary["r_hat"] < 1.01
    assert summary["checks"]["dense_likelihood_error"]["value"] < 0.05
    assert summary["simulator_calls"] <= 100_000


@pytest.mark.parametrize("name", CLEAN)
def test_the_neural_posterior_is_the_exact_one(name, blind_run):
    runs = (blind_run(name, kind, waveform="IMRPhenomD") for kind in ("neural", "exact"))
    (neural, first), (exact, second) = runs
    divergence = max(support.divergences(first["posterior"], second["posterior"]).values())
    evidence = [(run["log_bayes_factor"], run["log_bayes_factor_error"]) for run in (neural, exact)]
    print(name, divergence, weights(neural), weights(exact), evidence, exact["wall_seconds"])
    assert exact["verdict"] == "passed"
    assert divergence < 0.002
    for mode in range(8):
        assert weights(neural).get(mode, 0) == pytest.approx(weights(exact).get(mode, 0), abs=0.02)
    assert evidence[0][0] == pytest.approx(evidence[1][0], abs=0.05)


def test_agreement_with_bbhx_and_eryn(blind_run, reference):
    summary, tree = blind_run("sangria-style", band=(8e-4, 0.029), waveform="IMRPhenomD")
    theirs = np.genfromtxt(
        reference / "peers/sangria-style.reference.csv", delimiter=",", names=True
    )
    divergence = support.divergences(tree["posterior"], theirs)
    print(divergence, weights(summary))
    assert summary["verdict"] == "passed"
    assert max(divergence.values()) < 0.02
    true_mode = np.mean(tree["posterior"]["ecliptic_longitude"].values < 4.4)
    assert true_mode == pytest.approx(np.mean(theirs["ecliptic_longitude"] < 4.4), abs=0.03)


def test_lisabeta_as_the_simulator(reference, tmp_path):
    example = runpy.run_path(support.ROOT / "examples/own_simulator.py")
    data = support.blind_copy(reference / "ldc/sangria-style.h5", tmp_path / "blind.h5")
    simulator = merganser.OwnSimulator(example["lisabeta_tdi"])
    summary = merganser.infer(data, tmp_path, config=example["CONFIG"], simulator=simulator).summary
    print(
        {
            key: summary[key]
            for key in ("importance_efficiency", "effective_sample_size", "own_simulator")
        }
    )
    assert summary["verdict"] == "passed"
    assert summary["effective_sample_size"] >= 2000
    assert summary["own_simulator"]["calls"] <= 15_000
    truth = support.true_sources(reference / "ldc/sangria-style.h5")[0]
    tree = xr.load_datatree(tmp_path / "posterior.nc")
    assert not support.outside(support.truth_quantiles(tree, truth))


@pytest.mark.parametrize("waveform", [None, "IMRPhenomHM"])
def test_higher_modes_pass_with_the_truth_inside(waveform, blind_run, reference):
    summary, tree = blind_run("spritz-higher-modes", waveform=waveform)
    truth = support.true_sources(reference / "ldc/spritz-higher-modes.h5")[0]
    quantiles = support.truth_quantiles(tree, truth, folded=False)
    print({key: check["value"] for key, check in summary["checks"].items()}, quantiles)
    assert summary["verdict"] == "passed"
    assert summary["waveform"] == "IMRPhenomHM"
    assert not summary["glitches"]
    assert not support.outside(quantiles)


def test_imrphenomd_on_higher_modes_gives_its_posterior_and_the_blame(blind_run):
    summary, tree = blind_run("spritz-higher-modes", waveform="IMRPhenomD")
    print(summary["reasons"], {k: v for k, v in summary["checks"].items() if not v["passed"]})
    assert (summary["verdict"], summary["waveform"]) == ("failed", "IMRPhenomD")
    assert summary["reasons"][0].startswith("The waveform is the cause")
    assert not any("Widen" in reason for reason in summary["reasons"])
    assert tree["posterior"]["chirp_mass"].size >= 10_000


@pytest.mark.parametrize(
    "name",
    [
        *CLEAN,
        "spritz-gaps-glitches",
        "spritz-glitch-on-merger",
        "sangria-three-mergers",
        "spritz-higher-modes",
    ],
)
def test_simulated_signals_match_the_consortiums(name, reference, tmp_path):
    path = reference / f"ldc/{name}.h5"
    ours = read_recording(merganser.simulate(tmp_path / "copy.h5", like=path, noise=False))
    theirs = read_recording(path, "sky/tdi" if "spritz" in name else "sky/mbhb/tdi")
    segment = support.segment_of(theirs)
    residual = ((segment.whiten(ours.channels[:2]) - segment.white) ** 2).sum()
    print(name, residual)
    assert residual < 1


def test_the_real_spritz_merger_has_the_same_sign_timing_and_size(reference):
    path = reference / "ldc/real/spritz_mbhb1_X_merger_digitised.csv"
    time, real = np.loadtxt(path, delimiter=",", skiprows=1).T
    span = Span(time[0] - 100, 1.0, int(np.ptp(time)) + 200)
    ours = tdi_signal(support.true_sources(support.SPRITZ_FILE)[0], support.SPRITZ, span, PHENOM_D)[
        0
    ]
    lags = np.arange(-60, 60, 0.5)
    shifted = np.array([np.interp(time + lag, span.times, ours) for lag in lags])
    match = shifted @ real / np.linalg.norm(shifted, axis=1) / np.linalg.norm(real)
    print(lags[match.argmax()], match.max(), ours.max() / real.max())
    assert match.max() > 0.98
    assert abs(lags[match.argmax()]) <= 5
    assert ours.max() == pytest.approx(real.max(), rel=0.05)
