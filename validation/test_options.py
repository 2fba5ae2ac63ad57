"""Other waveforms, priors and windows, through the whole main job."""

import jax
import numpy as np
import pytest
import xarray as xr

import merganser
from merganser.lisa.source import Source
from tests import support, test_coordinates

DAY = 86400.0
SOURCE = support.SOURCE._replace(coalescence_time=3 * DAY)


def run(folder, source=SOURCE, days=4, waveform="IMRPhenomD", time=None, **tables):
    """The summary and the draws, after checking that the run passed with the truth inside."""
    recipe = {"simulation": {"duration": days * DAY, "sources": [source._asdict()]}}
    data = merganser.simulate(folder / "data.h5", config=recipe, waveform=waveform, seed=2027)
    config = {"sampler": {"effective_samples": 2000}} | tables
    summary = merganser.infer(data, folder, config=config, waveform=waveform, time=time).summary
    figures = "snr", "importance_efficiency", "stage_seconds", "log_bayes_factor", "reasons"
    print({key: summary[key] for key in figures})
    assert summary["verdict"] == "passed"
    tree = xr.load_datatree(folder / "posterior.nc")
    fixed = [name for name in Source._fields if np.ptp(tree["posterior"][name].values) == 0]
    quantiles = support.truth_quantiles(tree, source, folded="HM" not in summary["waveform"])
    assert not support.outside({name: q for name, q in quantiles.items() if name not in fixed})
    return summary, tree["posterior"]


@pytest.mark.parametrize("name", ["ranges", "others fixed"])
def test_a_constant_likelihood(name):
    check = test_coordinates.test_a_constant_likelihood_returns_the_prior_and_an_evidence_of_one
    check(name, np.random.default_rng(1))


@pytest.mark.parametrize(
    "waveform", ["IMRPhenomXAS", "IMRPhenomXHM", "IMRPhenomTHM", "IMRPhenomPv2"]
)
def test_other_waveforms(waveform, tmp_path):
    assert run(tmp_path, waveform=waveform)[0]["waveform"] == waveform


@pytest.mark.parametrize(
    "names",
    [
        ["ecliptic_longitude", "ecliptic_latitude", "luminosity_distance"],
        ["chi_1", "chi_2", "inclination"],
        ["chirp_mass", "mass_ratio", "polarization"],
        ["coalescence_time", "phase"],
    ],
    ids="-".join,
)
def test_fixed_parameters(names, tmp_path):
    _, draws = run(tmp_path, prior={name: getattr(SOURCE, name) for name in names})
    for name in Source._fields:
        assert (draws[name] == getattr(SOURCE, name)).all() == (name in names)


def test_a_prior_changes_the_posterior_and_the_evidence_as_reweighting_does(tmp_path_factory):
    source, sampler = SOURCE._replace(luminosity_distance=2e5), {"effective_samples": 10_000}
    prior = {
        "luminosity_distance": {"range": [1e3, 2.5e5], "shape": "log_uniform"},
        "phase": [1.0, 3.0],
    }
    plain, draws = run(tmp_path_factory.mktemp("plain"), source, sampler=sampler)
    changed, direct = run(tmp_path_factory.mktemp("changed"), source, sampler=sampler, prior=prior)
    distance, phase = (draws[name].values.ravel() for name in prior)
    weight = 2.49e5 / (distance * np.log(250)) * np.pi * (abs(phase - 2) < 1)
    difference = changed["log_bayes_factor"] - plain["log_bayes_factor"]
    assert difference == pytest.approx(np.log(weight.mean()), abs=0.08)
    expected = np.average(distance, weights=weight)
    assert abs(direct["luminosity_distance"].mean() - expected) < 0.06 * distance.std()


def test_a_range_across_zero_holds_its_draws_and_its_truth(tmp_path):
    source = SOURCE._replace(phase=0.0)
    prior = {"phase": [-0.5, 0.5], "polarization": source.polarization}
    summary, draws = run(tmp_path, source, prior=prior)
    interval = summary["parameters"]["phase"]
    assert -0.5 < draws["phase"].min() < 0 < draws["phase"].max() < 0.5
    assert draws["phase"].min() < interval["low"] < interval["high"] < draws["phase"].max()
    model = merganser.load_model(tmp_path / "model.h5")
    log_prior = jax.vmap(model.log_prior)({name: draws[name].values[0] for name in model.free})
    assert np.isfinite(log_prior).all()
    rank = merganser.load_result(tmp_path).diagnostics["truth_rank"].sel(parameter="phase")
    assert rank == np.mean(draws["phase"].values < 0)


def test_learned_noise_is_unverified_and_keeps_its_checks(tmp_path):
    data = merganser.simulate(
        tmp_path / "data.h5", config={"simulation": {"sources": [SOURCE._asdict()]}}
    )
    config = {"noise": {"learn": "glitches"}, "sampler": {"effective_samples": 2000}}
    summary = merganser.infer(data, tmp_path, config=config, waveform="IMRPhenomD").summary
    assert summary["verdict"] == "unverified"
    assert "no exact likelihood" in summary["reasons"][0]
    assert {"learned_noise_gain", "importance_efficiency"} < set(summary["checks"])


def test_exact_chains_on_a_model_that_runs_on_the_host(tmp_path):
    run(tmp_path, waveform="IMRPhenomXAS", likelihood="exact")


def test_a_window_of_two_hours(tmp_path):
    summary, _ = run(tmp_path, data={"before_merger": 5400, "after_merger": 1800})
    assert np.ptp(summary["window"]) == pytest.approx(7200, abs=10)


def test_a_window_of_a_month(tmp_path):
    source = SOURCE._replace(chirp_mass=1e5, luminosity_distance=2e4, coalescence_time=31.5 * DAY)
    summary, _ = run(tmp_path, source, days=32, data={"before_merger": 31 * DAY})
    assert np.ptp(summary["window"]) > 31 * DAY


def test_a_window_that_ends_two_hours_before_the_merger(tmp_path):
    summary, _ = run(tmp_path, time=3 * DAY, data={"after_merger": -7200})
    assert summary["window"][1] == pytest.approx(3 * DAY - 7200, abs=10)


def test_data_that_end_three_days_before_the_merger(tmp_path):
    source = SOURCE._replace(chirp_mass=3e5, luminosity_distance=8e3, coalescence_time=13 * DAY)
    run(tmp_path, source, days=10, time=13.2 * DAY, data={"before_merger": 7 * DAY})
