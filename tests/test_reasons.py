"""Each reason is provoked, names its cause, and has a cure that is then followed."""

import numpy as np
import pytest

import merganser
from merganser.lisa.approximants import PHENOM_D, PHENOM_HM
from merganser.lisa.noise import Spectrum
from tests import support
from tests.support import DAY, SOURCE, SPRITZ, record

pytestmark = pytest.mark.slow
CONFIG = {
    "waveform": "IMRPhenomD",
    "data": {"tdi_generation": 2, "orbits": "keplerian"},
    "sampler": {"effective_samples": 1000, "chains": 32},
}


@pytest.fixture
def run(tmp_path):
    def infer(recording, **changes):
        columns = dict(zip("tAE", [DAY.times, *recording.channels[:2]], strict=True))
        changes["data"] = CONFIG["data"] | changes.get("data", {})
        return merganser.infer(columns, tmp_path / "run", config=CONFIG | changes, force=True)

    return infer


def assert_fails(result, check, *words):
    assert result.verdict == "failed"
    assert not result.summary["checks"][check]["passed"]
    assert all(word in " ".join(result.summary["reasons"]) for word in words)


def test_a_prior_that_shuts_the_merger_out(run, rng):
    data = record([SOURCE], rng)
    assert_fails(
        run(data, prior={"chi_1": [-0.9, -0.8], "chi_2": [-0.9, -0.8]}),
        "prior_overlap",
        "Widen [prior] chi_",
    )
    assert run(data, prior={"chi_1": [-0.9, 0.9], "chi_2": [-0.9, 0.9]}).verdict == "passed"


def test_a_given_spectrum_that_is_wrong(run, rng, tmp_path):
    data, frequency = record([SOURCE], rng), np.geomspace(1e-4, 0.029, 300)
    np.savetxt(table := tmp_path / "psd.txt", np.c_[frequency, 2 * Spectrum(SPRITZ)(frequency)[0]])
    wrong = run(data, noise={"model": "table", "table": str(table)})
    assert_fails(wrong, "residual_noise_level", 'model = "estimated"')
    assert run(data, noise={"model": "estimated"}).verdict == "passed"


def test_a_loud_line_under_a_given_spectrum(run, rng):
    data, line = record([SOURCE], rng), record([], rng)
    line.channels[:] = np.array([[1], [1], [0]]) * np.sin(2 * np.pi * 0.022 * DAY.times)
    support.inject(data, line, snr=45)
    noise = {"model": "analytic"}
    assert_fails(run(data, noise=noise), "residual_noise_level", "Near 2", "[data] band")
    assert run(data, noise=noise, data={"band": [1e-4, 0.018]}).verdict == "passed"


def test_a_named_waveform_that_lacks_modes(run, rng):
    data = record(
        [SOURCE._replace(mass_ratio=0.3, luminosity_distance=1e5)], rng, waveform=PHENOM_HM
    )
    assert_fails(run(data), "waveform_deficit", "The waveform is the cause", "or auto")
    assert run(data, waveform="auto").verdict == "passed"


def test_a_network_that_is_too_small(run, rng):
    data = record([SOURCE], rng, waveform=PHENOM_D)
    small = {"network": {"location_degree": 1, "location_width": 4}, "training": {"max_rounds": 1}}
    assert_fails(run(data, **small), "importance_efficiency", "--likelihood exact")
    assert run(data, likelihood="exact", **small).verdict == "passed"


def test_a_time_with_no_merger(run, rng):
    data = record([SOURCE], rng)
    nothing = run(data, merger=DAY.start + 30_000)
    assert (nothing.verdict, "check --time" in nothing.summary["reasons"][0]) == ("no_source", True)
    assert run(data, merger=nothing.summary["mergers"][0]["time"]).verdict == "passed"


def test_noise_free_data_need_no_cure(run, rng):
    data = record([SOURCE], rng)
    data.add(record([], np.random.default_rng(1)), -1)
    result = run(data)
    assert (result.verdict, "no noise" in result.summary["notes"][0]) == ("passed", True)
    assert 0.3 < np.mean(result.posterior["chirp_mass"] < SOURCE.chirp_mass) < 0.7
