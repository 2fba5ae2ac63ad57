"""Mergers that overlap are both found, and sampled together."""

import numpy as np
import pytest

import merganser
from merganser.detection.neighbours import groups_of
from merganser.lisa.approximants import PHENOM_D
from merganser.lisa.source import Source
from merganser.sampling.coupling import Side, marginal_log_weight, paired
from merganser.sampling.importance import resample
from tests import support
from tests.support import DAY, SOURCE, record
from tests.test_reasons import CONFIG
from tests.test_search import searched

TIME = SOURCE.coalescence_time
EDGE_ON = Source(8e5, 0.5, 0.3, -0.2, 2e5, 1.5, 0.4, 2.0, 3.5, 0.3, TIME)
FAINT = Source(3e5, 0.15, 0.3, -0.2, 2.2e5, 1.6, 1.3, 0.5, 1.0, -0.6, TIME + 700)


def neighbour(delay):
    return SOURCE._replace(
        chirp_mass=3.5e5,
        mass_ratio=0.8,
        luminosity_distance=9e4,
        inclination=2.3,
        polarization=1.7,
        coalescence_time=SOURCE.coalescence_time + delay,
    )


def test_two_sets_of_normal_draws_are_joined_into_a_correlated_normal(rng):
    """The precision is [[1, 0.6], [0.6, 1]], and the draws have a width of 1.5."""
    first, second = (
        Side((x**2 / 1.5**2 - x**2)[:, 0] / 2, 0.6**0.5 * x)
        for x in 1.5 * rng.standard_normal((2, 6000, 1))
    )
    x, y = (
        a.vector[resample(marginal_log_weight(a, b), 6000, rng)]
        for a, b in [(first, second), (second, first)]
    )
    found = np.cov(np.hstack([x, y[paired(x, y, rng)]]).T) / 0.6
    np.testing.assert_allclose(found, np.linalg.inv([[1, 0.6], [0.6, 1]]), rtol=0.08)


@pytest.mark.slow
@pytest.mark.parametrize(("delay", "groups"), [(60, 1), (-900, 2)])
def test_both_are_found_and_grouped_if_they_overlap(delay, groups, rng):
    sources = sorted([SOURCE, neighbour(delay)], key=support.arrival)
    detections = searched(record(sources, rng))
    found = [merger.fit.source.chirp_mass for merger in detections.mergers]
    assert found == pytest.approx([source.chirp_mass for source in sources], rel=0.02)
    assert (detections.glitches, len(groups_of(detections))) == ([], groups)


@pytest.mark.slow
@pytest.mark.parametrize(
    "sources",
    [
        (EDGE_ON, FAINT),
        pytest.param(
            (SOURCE, neighbour(60)),
            marks=pytest.mark.xfail(
                reason="`joint_efficiency` fails.", strict=True, raises=AssertionError
            ),
        ),
    ],
    ids=["a faint neighbour", "a minute apart"],
)
def test_each_gets_its_folder_and_their_rows_belong_together(sources, rng, tmp_path):
    recording = record(sources, rng)
    columns = dict(zip("tAE", [DAY.times, *recording.channels[:2]], strict=True))
    merganser.infer(columns, tmp_path, config=CONFIG | {"noise": {"model": "analytic"}})
    loud = merganser.load_result(tmp_path)
    (weak,) = loud.mergers
    assert (loud.verdict, weak.verdict, weak.folder.name) == ("passed", "passed", "merger-2")
    for result, source in zip((loud, weak), sources, strict=True):
        tree = {"posterior": result.posterior, "sample_stats": result.sample_stats}
        assert not support.outside(support.truth_quantiles(tree, source))

    segment = support.segment_of(recording)
    rows = rng.choice(loud.posterior["chi_1"].size, 200)
    first, second = (
        np.array(
            [
                segment.whiten(segment.signal(Source.of(row), PHENOM_D))
                for _, row in x.to_dataframe().iloc[rows].iterrows()
            ]
        )
        for x in (loud, weak)
    )
    best = ((segment.white - first.mean(axis=0) - second.mean(axis=0)) ** 2).sum()
    together, apart = (
        ((segment.white - first - x) ** 2).sum(axis=(1, 2)) - best for x in (second, second[::-1])
    )
    # The excess χ² of a joint draw is the number of parameters that the data measure, of 22.
    assert 12 < together.mean() < 25
    assert together.mean() < apart.mean()
