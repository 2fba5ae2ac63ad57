"""What commit 465c341 stored still opens, and gives the values that it gave there.

`data/465c341` holds a run with IMRPhenomXAS, a model from `train`, and a run with that model.
`expected.json` has the recipe of their data, and what that commit computed from each file.
"""

import json
import tomllib

import jax
import numpy as np
import pytest

import merganser
from merganser.adapters.bilby import to_result
from merganser.output.report import draw_all
from merganser.pipeline.configuration import load_settings, to_toml
from tests import support

STORED = support.ROOT / "tests/data/465c341"
EXPECTED = json.loads((STORED / "expected.json").read_text())


def columns(table):
    return {name: np.array(values) for name, values in table.items()}


def test_a_result_gives_the_same_draws_and_every_plot():
    result = merganser.load_result(STORED / "result")
    assert result.summary == json.loads((STORED / "result/summary.json").read_text())
    means = result.to_dataframe().mean().to_dict()
    assert means == pytest.approx(EXPECTED["result"]["column_means"], rel=1e-14)
    assert set(draw_all(result)) == set(merganser.plots.__all__)
    assert len(to_result(result).posterior) == len(result.to_ldc()) == 2048


@pytest.mark.parametrize("run", ["result", "reused"])
def test_a_runs_model_gives_the_same_likelihood_and_prior(run):
    model, expected = merganser.load_model(STORED / run / "model.h5"), EXPECTED[run]
    draws = columns(expected["draws"])
    assert model.free == list(draws)
    # The network is in single precision, and its rounding follows the processor.
    neural = jax.jit(jax.vmap(model.log_likelihood))(draws)
    np.testing.assert_allclose(neural, expected["log_likelihood"], atol=0.02, rtol=0)
    np.testing.assert_allclose(jax.jit(jax.vmap(model.log_prior))(draws), expected["log_prior"])
    exact = model.simulator(model.simulator.place(model.source(draws))).log_likelihood
    np.testing.assert_allclose(exact, expected["exact_log_likelihood"], atol=0.01, rtol=0)


def test_a_trained_model_gives_the_same_signals():
    expected = EXPECTED["trained"]
    emulator = merganser.WaveformEmulator(merganser.load_model(STORED / "trained.h5"))
    spectra = emulator.in_frequency(np.array([1e-3, 2e-3, 4e-3]))(columns(expected["draws"]))
    theirs = np.array(expected["real"]) + 1j * np.array(expected["imaginary"])
    np.testing.assert_allclose(spectra, theirs, rtol=1e-4)


@pytest.mark.slow
def test_a_trained_model_still_serves_a_run(tmp_path):
    data = merganser.simulate(tmp_path / "data.h5", config={"simulation": EXPECTED["recipe"]})
    config = {"sampler": {"effective_samples": 1000, "chains": 32}}
    result = merganser.infer(data, tmp_path, model=STORED / "trained.h5", config=config)
    assert result.verdict == "passed"
    mass = result.posterior["chirp_mass"]
    assert abs(mass.mean() - EXPECTED["reused"]["column_means"]["chirp_mass"]) < 0.2 * mass.std()


def test_a_configuration_gives_the_same_settings():
    stored = STORED / "result/config.toml"
    support.assert_holds(
        tomllib.loads(to_toml(load_settings(stored))), tomllib.loads(stored.read_text())
    )
