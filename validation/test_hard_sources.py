"""The whole main job against independent tempered runs, in the hard places of the prior."""

import jax
import numpy as np
import pytest

import merganser
from merganser.inference.derived import sky_modes
from merganser.lisa.frames import to_constellation
from merganser.lisa.instrument import TO_AET
from merganser.lisa.source import Source
from merganser.runtime import computing
from tests import support
from validation.hard_sources import SOURCES, SPAN, hard_source, reference

CONFIG = {"data": {"tdi_generation": 2, "orbits": "keplerian"}, "noise": {"model": "analytic"}}


def mode_weights(draws, truth):
    """Of the eight sky modes, counted from the truth."""
    sources = Source(*(np.append(getattr(truth, x), draws[x]) for x in Source._fields))
    orbit = support.SPRITZ.orbit(SPAN.start, SPAN.end + 1e4)
    angles = jax.jit(jax.vmap(to_constellation, (0, None)))(sources, orbit)[1]
    local = {f"constellation_{name}": np.asarray(x) for name, x in angles._asdict().items()}
    return np.bincount(sky_modes(local, 0), minlength=8) / len(sources.chirp_mass)


@pytest.mark.parametrize("name", SOURCES)
def test_the_posterior_is_the_references(name, keep, tmp_path):
    with computing():
        (truth, recording), theirs = hard_source(name), reference(name, keep)
    data = dict(zip("tXYZ", [SPAN.times, *(TO_AET.T @ recording.channels)], strict=True))
    result = merganser.infer(data, tmp_path, config=CONFIG, waveform="IMRPhenomD")
    summary, ours = result.summary, result.posterior
    divergence = support.divergences(ours, theirs)
    weights = np.abs(mode_weights(ours, truth) - mode_weights(theirs, truth)).max()
    evidence = summary["log_bayes_factor"] - theirs["log_bayes_factor"]
    print(
        f"\n| {name} | {summary['snr']:.0f} | {summary['importance_efficiency']:.2%} "
        f"| {max(divergence.values()):.4f} | {weights:.3f} | {evidence:+.2f} "
        f"| {theirs['effective_sample_size']:,.0f} | {theirs['r_hat']:.3f} |",
        max(divergence, key=divergence.get),
        summary["reasons"],
    )
    assert summary["verdict"] == "passed"
    assert theirs["effective_sample_size"] >= 10_000
    assert theirs["r_hat"] <= 1.01
    assert max(divergence.values()) < 0.002
    assert weights < 0.03
    assert abs(evidence) < 0.3
