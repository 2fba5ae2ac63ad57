"""Parameters by name, their priors, and the periods of what a result reports."""

import subprocess
import sys

import jax
import numpy as np
import pytest

import merganser
from merganser.inference.derived import reported_space
from merganser.lisa.source import Binary, Source
from merganser.output.draws import unwrap
from merganser.parameters.aligned_spin import SOURCE
from merganser.pipeline.settings import PriorSettings, SourceSettings
from tests.support import DAY, default_prior, divergences

PI = np.pi


def test_sources_and_settings_have_the_parameters_of_the_space():
    assert SOURCE.subspace(role="intrinsic").names == Binary._fields
    for names in Source._fields, PriorSettings.model_fields, SourceSettings.model_fields:
        assert set(names) == set(SOURCE.names)


@pytest.mark.parametrize("seed", range(5))
def test_values_keep_their_names_in_any_order_of_parameters(seed):
    rng = np.random.default_rng(seed)
    space = type(SOURCE)(tuple(SOURCE[name] for name in rng.permutation(SOURCE.names)))
    values = dict(zip(SOURCE.names, rng.random((len(space), 4)), strict=True))
    packed = space.pack(values)
    np.testing.assert_equal(space.unpack(packed), values)
    np.testing.assert_array_equal(jax.jit(space.pack)(values), packed)
    first, second, third = space.names[3:6]
    changed = space.unpack(space.assign(packed, space.span(first, second), np.zeros((4, 2))))
    assert {name for name in values if (changed[name] != values[name]).any()} == {first, second}
    with pytest.raises(ValueError, match="not in a row"):
        space.span(first, third)


REORDERED = """
import sys
from merganser.parameters.space import ParameterSpace

order = "size tilt polarization phase longitude latitude chi_a log_chirp_mass chi_pn delta time"
place, usual = {name: i for i, name in enumerate(order.split())}, ParameterSpace.__init__
ParameterSpace.__init__ = lambda self, parameters: usual(
    self, tuple(sorted(parameters, key=lambda x: (place.get(x.name, 99), x.name)))
)
import merganser
merganser.infer(*sys.argv[1:], waveform="IMRPhenomD")
"""


@pytest.mark.slow
def test_the_main_job_gives_the_same_posterior_with_every_space_reordered(run, tmp_path):
    subprocess.run([sys.executable, "-c", REORDERED, run / "blind.h5", tmp_path], check=True)
    usual, reordered = map(merganser.load_result, (run, tmp_path))
    assert list(usual.posterior) != list(reordered.posterior)
    assert reordered.verdict == "passed"
    assert max(divergences(usual.posterior, reordered.posterior).values()) < 0.002


@pytest.mark.parametrize("limits", [(-0.5, 0.5), (-PI, PI), (5.0, 6.2), (-6.0, -1.0)])
def test_a_periodic_prior_gives_and_takes_values_in_its_own_range(limits, rng):
    marginal = default_prior(DAY, phase=list(limits))["phase"]
    draws = marginal.quantile(rng.random(1000))
    np.testing.assert_allclose(marginal.log_prob(draws), -np.log(np.ptp(limits)))
    np.testing.assert_allclose(marginal.in_range(draws % (2 * PI)), draws)


@pytest.mark.parametrize(
    ("prior", "dominant_only", "polarization", "phase"),
    [
        ({}, True, PI / 2, PI / 2),
        ({}, False, PI, 2 * PI),
        ({"phase": [-PI, PI]}, True, PI / 2, PI / 2),
        ({"polarization": 0.4}, True, None, PI),
        ({"phase": [-0.5, 0.5]}, True, PI, None),
    ],
)
def test_only_exact_copies_are_folded(prior, dominant_only, polarization, phase):
    space = reported_space(default_prior(DAY, **prior), dominant_only)
    assert (space["polarization"].period, space["phase"].period) == (polarization, phase)


@pytest.mark.parametrize("low", [0.0, -PI])
@pytest.mark.parametrize("offset", [0.0, 0.02, -0.02, 2.0])
@pytest.mark.parametrize("copies", [1, 4])
def test_an_angle_near_the_end_of_its_range_keeps_a_narrow_interval(low, offset, copies, rng):
    period = 2 * PI / copies
    draws = rng.normal(offset, 0.05, 4000) + period * rng.integers(copies, size=4000)
    unwrapped = unwrap(draws % (2 * PI) + low, period)
    assert unwrapped.std() == pytest.approx(0.05, rel=0.05)
    assert low <= np.median(unwrapped) < low + 2 * PI
    assert np.cos(copies * (np.median(unwrapped) - low - offset)) > 0.999
