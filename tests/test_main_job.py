"""The command, end to end, on a blind copy of the Consortium-made example."""

import json

import arviz
import jax
import numpy as np
import pytest
import xarray as xr
from astropy.coordinates import SkyCoord

import merganser
from merganser.lisa.approximants import WAVEFORMS
from merganser.lisa.source import Source
from merganser.sampling.target import evaluate
from tests import support


def test_the_summary_meets_the_targets(run):
    summary = json.loads((run / "summary.json").read_text())
    assert summary["verdict"] == "passed"
    assert summary["snr"] == pytest.approx(4124, rel=0.04)  # the spectrum is from 30 hours
    assert summary["importance_efficiency"] > 0.9
    assert summary["effective_sample_size"] > 10_000
    assert summary["simulator_calls"] < 100_000
    draws = xr.load_dataset(run / "posterior.nc", group="sample_stats")
    assert -150 < summary["log_bayes_factor"] - draws["log_likelihood_ratio"].max() < -50
    assert sum(mode["weight"] for mode in summary["sky_modes"]) == pytest.approx(1)
    assert (run / "corner.png").read_bytes().startswith(b"\x89PNG")


def test_the_family_that_made_the_signal_has_the_weight(run):
    result = merganser.load_result(run)
    first, *others = result.summary["waveforms"]
    assert (first["name"], result.summary["waveform"]) == ("IMRPhenomD",) * 2
    assert first["weight"] > 0.9
    assert {each["name"] for each in [first, *others]} == set(WAVEFORMS)
    share = np.mean(result.to_dataframe()["waveform"] == "IMRPhenomD")
    assert share == pytest.approx(first["weight"], abs=0.02)
    assert all(each["name"] in (run / "report.html").read_text() for each in others)


def test_the_equatorial_coordinates_are_astropys(run):
    draws = merganser.load_result(run).to_dataframe()[::500]
    angles = (draws[f"ecliptic_{name}"].to_numpy() for name in ("longitude", "latitude"))
    sky = SkyCoord(*angles, unit="rad", frame="barycentricmeanecliptic").icrs
    np.testing.assert_allclose(draws[["ra", "dec"]].T, [sky.ra.rad, sky.dec.rad], atol=1e-6)


def test_the_truth_is_inside(run):
    truth = support.true_sources(support.SPRITZ_FILE)[0]
    assert not support.outside(
        support.truth_quantiles(xr.load_datatree(run / "posterior.nc"), truth)
    )


def test_the_intervals_of_the_angles_are_those_of_one_copy(run):
    summary = json.loads((run / "summary.json").read_text())
    for name in ("polarization", "phase"):
        assert summary["periods"][name] == np.pi / 2
        assert summary["parameters"][name]["high"] - summary["parameters"][name]["low"] < 0.2


@pytest.mark.slow
def test_a_trained_maf_with_no_location_layer_gives_the_same_posterior(run, tmp_path):
    config = {"waveform": "IMRPhenomD", "network": {"design": "observed"}}
    result = merganser.infer(run / "blind.h5", tmp_path, config=config)
    assert result.verdict == "passed"
    model = merganser.load_model(tmp_path / "model.h5")
    assert not model.likelihood.surrogate.identity
    assert model.history.flow.validation[0] - model.history.flow.validation.min() > 5
    usual = merganser.load_result(run)
    assert max(support.divergences(result.posterior, usual.posterior).values()) < 0.002
    difference = (
        result.summary["log_bayes_factor"] - usual.summary["waveforms"][0]["log_bayes_factor"]
    )
    assert abs(difference) < 0.1


@pytest.mark.slow
def test_the_main_job_passes_through_a_trained_maf(run, tmp_path):
    """Few parameters are free, so that the flow is quick to train."""
    truth = support.true_sources(support.SPRITZ_FILE)[0]._asdict()
    free = {"chirp_mass", "luminosity_distance", "phase", "coalescence_time"}
    config = {
        "prior": {name: float(value) for name, value in truth.items() if name not in free},
        "network": {"design": "observed", "flow_blocks": 2, "flow_width": 32},
        "training": {"simulations": 1024},
        "sampler": {"effective_samples": 1000, "chains": 32},
    }
    result = merganser.infer(run / "blind.h5", tmp_path, config=config, waveform="IMRPhenomD")
    model = merganser.load_model(tmp_path / "model.h5")
    assert (result.verdict, model.likelihood.surrogate.identity) == ("passed", False)
    assert model.history.flow.validation[0] - model.history.flow.validation.min() > 1
    assert 0.0005 < np.mean(result.posterior["chirp_mass"] < truth["chirp_mass"]) < 0.9995


def test_arviz_opens_the_posterior_and_agrees_on_convergence(run):
    data = arviz.from_netcdf(run / "posterior.nc")
    assert {*Source._fields, "mass_1", "mass_2", "constellation_time"} < set(data.posterior)
    assert all(arviz.ess(data)[name] > 10_000 for name in Source._fields)
    assert all(arviz.rhat(data)[name] < 1.01 for name in Source._fields)


def test_a_stored_model_still_matches_its_simulator(run, rng):
    model = merganser.load_model(run / "model.h5")
    points = model.modes.draw(model.likelihood.atlas, 20, 0.2, rng)[0]
    exact = model.simulator(points).log_likelihood
    assert np.ptp(exact) > 0.1
    np.testing.assert_allclose(evaluate(model.likelihood, points).log_likelihood, exact, atol=0.1)


def test_the_models_likelihood_is_minus_infinity_outside_the_prior(run):
    model = merganser.load_model(run / "model.h5")
    inside = {name: x[0] for name, x in model.draw(1, np.random.default_rng(0)).items()}
    function = jax.jit(model.log_likelihood)
    assert function(inside | {"phase": inside["phase"] + 2 * np.pi}) == pytest.approx(
        function(inside)
    )
    for name, value in [
        ("chirp_mass", -1.0),
        ("mass_ratio", 0.0),
        ("chi_1", 3.0),
        ("luminosity_distance", 0.0),
        ("inclination", inside["inclination"] + 2 * np.pi),
        ("ecliptic_latitude", 2.0),
        ("phase", np.nan),
    ]:
        assert function(inside | {name: np.float64(value)}) == -np.inf
