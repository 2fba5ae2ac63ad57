"""Training on a prior, and what a stored model then does and refuses."""

import subprocess
import sys
import tomllib

import jax
import numpy as np
import pytest
import xarray as xr

import merganser
from merganser.data.recording import Recording
from merganser.lisa.approximants import PHENOM_D
from merganser.lisa.source import Source
from merganser.pipeline import training
from merganser.surrogate import amortized
from tests import support

PRIOR = tomllib.loads((support.ROOT / "examples/narrow-prior.toml").read_text())["prior"]
#: Three times further than the example's source, so that the usual nodes and rank do.
CONFIG = {
    "prior": PRIOR | {"luminosity_distance": [3e4, 5e4]},
    "training": {"prior_simulations": 4000},
}
TRUTH = support.true_sources(support.SPRITZ_FILE)[0]._replace(luminosity_distance=4e4)
RECIPE = {"start": 11_430_000, "duration": 108_000, "sources": [TRUTH._asdict()]}
QUICK = {"sampler": {"effective_samples": 1000, "chains": 32}}
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    merganser.train(folder / "model.h5", config=CONFIG, keep=folder / "kept")
    return folder


@pytest.fixture(scope="module")
def run(folder):
    """On data with a gap and a foreground, which the model has not seen."""
    gaps = [{"start": TRUTH.coalescence_time - 9000, "duration": 6000}]
    recipe = {"simulation": RECIPE | {"gaps": gaps, "foreground_years": 4.0}}
    data = merganser.simulate(folder / "data.h5", config=recipe)
    return merganser.infer(data, folder / "run", model=folder / "model.h5", config=QUICK)


def test_a_model_serves_data_with_other_noise_and_gaps(run):
    assert run.verdict == "passed"
    assert run.summary["importance_efficiency"] > 0.99
    tree = xr.load_datatree(run.folder / "posterior.nc")
    assert not support.outside(support.truth_quantiles(tree, TRUTH))


@pytest.mark.slow
def test_the_likelihood_of_named_parameters_is_exact_here_and_in_a_new_process(run):
    model = merganser.load_model(run.folder / "model.h5")
    draws = {name: run.posterior[name].values[:, 0] for name in Source._fields}
    stats = xr.load_dataset(run.folder / "posterior.nc", group="sample_stats")
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(model.log_likelihood)))(draws)
    np.testing.assert_allclose(values, stats["log_likelihood_ratio"][:, 0], atol=0.2)

    batch, name = jax.jit(jax.vmap(model.log_likelihood)), "luminosity_distance"
    ahead, behind = (batch(draws | {name: draws[name] + step}) for step in (30, -30))
    np.testing.assert_allclose((ahead - behind) / 60, slopes[name], atol=2e-3)
    assert (batch(draws | {"mass_ratio": 0 * draws[name] + 0.6}) == -np.inf).all()

    first = {name: float(x[0]) for name, x in draws.items()}
    code = f"model = merganser.load_model({str(run.folder / 'model.h5')!r})"
    code = f"import jax, merganser; {code}; print(float(jax.jit(model.log_likelihood)({first})))"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert float(printed) == jax.jit(model.log_likelihood)(first)


def test_the_emulator_matches_the_dense_signal_in_time_and_in_frequency(folder, rng):
    model = merganser.load_model(folder / "model.h5")
    emulator, sources = merganser.WaveformEmulator(model), model.draw(3, rng)
    span, grid = model.nodes.span, model.nodes.grid
    segment = support.segment_of(Recording(span, np.zeros((3, span.size)), support.SPRITZ))
    frequency = grid.frequency(0.035)
    spectra = np.asarray(emulator.in_frequency(frequency)(sources), complex)
    for series in (emulator.in_time()(sources), grid.to_time(spectra)):
        for row, emulated in enumerate(np.asarray(series)):
            dense = segment.signal(Source(**sources).take(row), PHENOM_D)
            assert (segment.whiten(emulated - dense) ** 2).sum() < 0.1
    assert np.isnan(emulator.in_time()(sources | {"chi_1": np.zeros(3)})).all()


@pytest.mark.parametrize(
    ("config", "recipe", "message"),
    [
        ({"prior": {"chi_1": [0.1, 0.3]}}, {}, "chi_1 = .*wider"),
        ({"prior": {"phase": 1.2}}, {}, "phase free"),
        ({"waveform": "IMRPhenomHM"}, {}, "waveform = IMRPhenomD"),
        ({"data": {"band": [1e-3, 0.02]}}, {}, "band"),
        ({"data": {"before_merger": 2e5}}, {}, "before_merger"),
        ({}, {"start": 2e7}, "epoch"),
        ({}, {"cadence": 10}, "cadence of 5 s"),
        ({}, {"tdi_generation": 1.5}, "TDI 2"),
        ({}, {"orbits": "equal_armlength"}, "other orbits"),
    ],
)
def test_what_a_model_does_not_cover_is_named(config, recipe, message, folder, tmp_path):
    recipe = {"simulation": RECIPE | {"sources": []} | recipe}
    data = merganser.simulate(tmp_path / "data.h5", config=recipe)
    with pytest.raises(merganser.InputError, match=message):
        merganser.infer(data, tmp_path / "out", model=folder / "model.h5", config=config)


def test_each_kind_of_model_keeps_to_its_own_use(folder, run, tmp_path):
    with pytest.raises(merganser.InputError, match="one merger alone"):
        merganser.infer(folder / "data.h5", tmp_path, model=run.folder / "model.h5")
    with pytest.raises(merganser.InputError, match="no data"):
        merganser.load_model(folder / "model.h5").log_likelihood(TRUTH._asdict())
    with pytest.raises(merganser.InputError, match="not a whole merganser model"):
        merganser.infer(folder / "data.h5", tmp_path, model=folder / "data.h5")


def test_stored_simulations_are_reused_and_guarded(folder, tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(
        training, "simulate_prior", lambda *x: made.append(x[-1]) or amortized.simulate_prior(*x)
    )
    (folder / "kept/batch-0001.h5").unlink()
    merganser.train(tmp_path / "again.h5", config=CONFIG, keep=folder / "kept")
    assert made == [1]
    first, again = (merganser.load_model(x) for x in (folder / "model.h5", tmp_path / "again.h5"))
    jax.tree.map(np.testing.assert_array_equal, first.likelihood, again.likelihood)

    for options, message in [
        ({"config": CONFIG, "keep": folder / "kept", "seed": 1}, "another seed"),
        ({"config": CONFIG, "keep": folder}, "other files"),
        ({"config": {}}, "coalescence_time"),
    ]:
        with pytest.raises(merganser.InputError, match=message):
            merganser.train(tmp_path / "other.h5", **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("waveform", "changes"),
    [
        ("IMRPhenomHM", {}),
        ("IMRPhenomD", {"chirp_mass": [5e5, 1.5e6], "chi_1": TRUTH.chi_1, "chi_2": TRUTH.chi_2}),
    ],
)
def test_a_model_is_narrowed_to_its_merger(waveform, changes, tmp_path):
    config = CONFIG | {"prior": CONFIG["prior"] | changes, "waveform": waveform}
    merganser.train(stored := tmp_path / "stored.h5", config=config)
    recipe = {"simulation": RECIPE, "waveform": waveform}
    data = merganser.simulate(tmp_path / "data.h5", config=recipe)
    result = merganser.infer(data, tmp_path, model=stored, config=QUICK)
    assert result.verdict == "passed"
    fitted = merganser.load_model(tmp_path / "model.h5")
    assert fitted.simulator.binning.fineness == 1
    emulator = merganser.WaveformEmulator(fitted)
    assert np.isfinite(emulator.in_time()(fitted.draw(2, np.random.default_rng(0)))).all()
    if not changes:
        assert np.median(emulator.errors()) < 0.1
    else:
        with pytest.raises(merganser.InputError, match="too wide"):
            merganser.WaveformEmulator(merganser.load_model(stored)).in_time()
