"""The draws that the flow learns from, and its tests on held-out ones."""

from dataclasses import replace

import numpy as np
import pytest

from merganser.errors import InputError
from merganser.inference.merger_checks import learned_noise_checks
from merganser.likelihood.noise_models import GlitchPopulation, OffSource
from merganser.likelihood.relative_binning import Nodes, Reference
from merganser.likelihood.whitened_basis import WhitenedBasis
from merganser.lisa.approximants import PHENOM_D
from merganser.neural import surrogate
from merganser.neural.pca import Projection
from merganser.neural.surrogate import Architecture, NoiseDraws, fit_surrogate
from tests import support
from tests.support import DAY, SOURCE, record, segment_of

MERGER = support.arrival(SOURCE)


@pytest.fixture(scope="module")
def window():
    segment = segment_of(record([SOURCE], np.random.default_rng(0)))
    nodes = Nodes.place(segment, Reference(PHENOM_D, SOURCE.binary, MERGER, 500), 3e-3)
    return segment, WhitenedBasis.build(segment, nodes)


def test_the_populations_glitches_have_their_snr_and_probability(window, rng):
    population = GlitchPopulation(probability=0.2, snr=(20.0, 20.001))
    for glitch in population.sample(5, window[0], slice(0, DAY.size), MERGER, rng):
        assert np.linalg.norm(window[0].whiten(glitch)) == pytest.approx(20, rel=0.01)
    size = np.linalg.norm(np.concatenate(population.draws(*window, MERGER, rng)[:3]), axis=1)
    assert np.mean(size > 0) == pytest.approx(0.2)
    assert 10 < size.max() < 20.1


def test_off_source_draws_have_the_level_of_the_data(window, rng):
    quiet = record([], rng, span=replace(DAY, size=5 * DAY.size))
    draws = OffSource(replace(quiet, channels=1.5 * quiet.channels)).draws(*window, MERGER, rng)
    signal = window[1].coordinates(window[0].whiten(window[0].signal(SOURCE, PHENOM_D)))
    assert np.std(draws.training @ signal) / np.linalg.norm(signal) == pytest.approx(1.5, rel=0.06)
    with pytest.raises(InputError, match="longer file"):
        OffSource(record([], rng)).draws(*window, MERGER, rng)


def test_the_flow_learns_other_noise_and_fails_its_checks_when_that_changes(rng, monkeypatch):
    monkeypatch.setattr(
        surrogate, "LEARNED_NOISE_SCHEDULE", replace(surrogate.LEARNED_NOISE_SCHEDULE, epochs=6)
    )
    whole, theta = Projection(np.zeros(8), np.eye(8)), rng.standard_normal((3000, 2))
    kicks = 10 * rng.standard_normal((3, 9000, 1)) * (rng.random((3, 9000, 1)) < 0.5) * np.eye(8)[0]
    noise = NoiseDraws(*kicks, add_white=True)
    fitted, _ = fit_surrogate(
        whole, theta, np.zeros((3000, 8)), np.ones(3000), Architecture(), rng, noise
    )
    gain, scale = learned_noise_checks(fitted, noise, rng)
    assert gain.value > 20
    assert scale.passed

    other = NoiseDraws(*0.5 * rng.standard_normal((3, 9000, 8)), add_white=False)
    assert not any(check.passed for check in learned_noise_checks(fitted, other, rng))
