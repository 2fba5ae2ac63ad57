"""Coverage with unflagged glitches, under the learned and the Gaussian likelihood."""

import os
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from merganser.inference.merger import MergerProblem, Plan
from merganser.inference.own_simulator import Calls
from merganser.inference.refinement import refine
from merganser.inference.resumable import Steps
from merganser.likelihood.noise_models import GlitchPopulation
from merganser.lisa.glitch import TEST_MASSES
from merganser.parameters.aligned_spin import LATITUDE
from merganser.runtime import computing
from merganser.sampling.chains import Chains
from merganser.sampling.mixture import Mixture
from merganser.sampling.modes import Modes
from tests import support

SEED = int(os.environ.get("SEED", 2027))
COUNT = int(os.environ.get("COUNT", 200))


def test_90_per_cent_intervals_hold_the_truth_with_and_without_a_glitch():
    rng, population = np.random.default_rng(SEED), GlitchPopulation()
    source = support.true_sources(support.SPRITZ_FILE)[0]
    span = replace(support.DAY, start=source.coalescence_time - 79_500)
    segment = support.segment_of(support.record([source], rng, span=span))
    arrival = support.arrival(source)
    with computing():
        plan = Plan(support.default_prior(span), learned=population)
        find = partial(
            MergerProblem.find, segment, support.fit_near(source, segment), plan, Calls()
        )
        findings, attempt = refine(find, plan.effort, plan.budget, Steps(rng))
        peaks, trained = attempt.problem.peaks, attempt.target
        simulator, modes, learned = peaks.simulator, peaks.modes, trained.surrogate
        print("rounds", findings.rounds, "loss", attempt.history.flow.validation[[0, -1]])
        gaussian = replace(learned, identity=True)

        def intervals(surrogate, data, truth):
            target = replace(trained, surrogate=surrogate, summary=surrogate.compress(data))
            chains, _ = Chains.start(target, modes, 64, 4.0, rng).adapt(1, rng)
            points = chains.at(1.0).adapt(2, rng)[1][::4]
            draws = simulator(points).located.source
            tree = xr.DataTree.from_dict(
                {
                    "posterior": xr.Dataset({k: ("draw", v) for k, v in draws._asdict().items()}),
                    "sample_stats": xr.Dataset({"sky_mode": ("draw", points[:, LATITUDE] > 0)}),
                }
            )
            offsets = support.offsets_from_truth(tree, truth)
            low, high = np.quantile(list(offsets.values()), [0.05, 0.95], axis=1)
            return (low < 0) & (high > 0), high - low

        first = Mixture.build(np.ones(1), modes.mixture.mean[:1], modes.mixture.factor[:1])
        results, best = [], Modes(first, modes.turns, 0 * modes.spread)
        for number in range(COUNT):
            truth = simulator(best.draw(trained.atlas, 1, 1.0, rng)[0]).located.source.take(0)
            recording = support.record([truth], rng, span=span)
            if number % 2:
                snr, width = (
                    np.exp(rng.uniform(*np.log(x))) for x in (population.snr, population.duration)
                )
                time = arrival + rng.uniform(*population.time)
                support.inject_glitch(
                    recording, time, snr * rng.choice([-1, 1]), width, rng.choice(TEST_MASSES)
                )
            data = peaks.basis.coordinates(segment.whiten(recording.channels[:2]))
            results.append([intervals(surrogate, data, truth) for surrogate in (learned, gaussian)])

    # Axes: pair, clean or glitchy, learned or Gaussian, held or width, parameter.
    results = np.array(results).reshape(COUNT // 2, 2, 2, 2, 11)
    coverage = results[:, :, :, 0].mean(axis=(0, 3))
    widths = (np.median(results[:, :, :, 1], axis=0) / np.median(results[:, 0, 1, 1], axis=0)).mean(
        axis=2
    )
    print(
        "rows clean, glitchy; columns learned, Gaussian\ncoverage",
        coverage,
        "\nwidth",
        widths,
        sep="\n",
    )
    assert ((coverage[:, 0] >= 0.85) & (coverage[:, 0] <= 0.95)).all()
