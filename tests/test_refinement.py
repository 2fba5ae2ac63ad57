"""The refinement loop on a toy model: its posterior, its remedies, and what stops it."""

from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import pytest

import merganser
from merganser.inference import mixing
from merganser.inference.checks import at_most
from merganser.inference.problem import Effort
from merganser.inference.refinement import refine
from merganser.inference.remedies import Budget
from merganser.inference.resumable import Steps
from merganser.neural.surrogate import Architecture
from merganser.output.checkpoints import Checkpoints
from merganser.output.draws import as_tree
from merganser.output.events import as_json
from merganser.output.summary import summarise
from merganser.progress import forget
from merganser.sampling.chains import NoSupportError
from tests import toy

EFFORT = Effort(1024, 32, 2000, Architecture(flow_blocks=1, flow_width=8))


def run(find=toy.Sinusoid.find, effort=EFFORT, keep=forget, **budget):
    return refine(find, effort, Budget(**budget), Steps(np.random.default_rng(0), keep=keep))[0]


def remedies(findings):
    return [each.remedy for each in findings.remedies]


@pytest.mark.parametrize("likelihood", ["neural", "exact"])
def test_three_parameters_pass_through_to_a_result_that_matches_quadrature(likelihood, tmp_path):
    findings = run(effort=replace(EFFORT, likelihood=likelihood))
    as_tree(findings.posterior, findings.verdict).to_netcdf(tmp_path / "posterior.nc")
    (tmp_path / "summary.json").write_bytes(as_json(summarise(findings, 0.0)))
    result = merganser.load_result(tmp_path)
    summary, (log_evidence, mean, spread) = result.summary, toy.by_quadrature()

    assert (result.verdict, summary["refinement"]["stopped_by"]) == ("passed", "checks_passed")
    assert summary["rounds"] == {"neural": 2, "exact": 0}[likelihood]
    assert summary["log_bayes_factor"] == pytest.approx(log_evidence, abs=0.05)
    assert list(result.to_dataframe())[2:] == [*toy.SPACE.names, "log_likelihood_ratio"]
    assert result.posterior["height"].attrs["units"] == "m"
    for parameter in toy.SPACE:
        name, draws = parameter.name, result.posterior[parameter.name]
        assert toy.RANGES[name][0] <= draws.min() < draws.max() <= toy.RANGES[name][1]
        median, low, high = summary["parameters"][name].values()
        offset = median - mean[name]
        offset -= np.round(offset / (2 * np.pi)) * (parameter.period or 0)
        assert abs(offset) < 0.1 * spread[name]
        assert high - low == pytest.approx(2 * 1.645 * spread[name], rel=0.06)
    assert np.ptp(result.posterior["angle"].values) > 6
    assert merganser.plots.corner(result).axes[0].get_xlim()[1] == pytest.approx(3, abs=0.1)


class Biased(toy.Sinusoid):
    """Its network sees other data, so no round can pass."""

    def learn(self, *arguments):
        target, history = super().learn(*arguments)
        return replace(target, summary=target.summary + 0.5), history

    def simulate(self, positions, training):
        SIMULATED.append(training)
        return super().simulate(positions, training)


SIMULATED = []


@pytest.mark.parametrize(
    ("budget", "limit", "note", "rounds", "attempts"),
    [
        ({"rounds": 1}, "rounds", "max_rounds", 1, 1),
        ({"rounds": 3}, "rounds", "max_rounds", 3, 2),
        ({}, "attempts", "3 attempts", 4, 3),
    ],
)
def test_a_failing_run_ends_at_a_limit_and_names_it(
    budget, limit, note, rounds, attempts, monkeypatch
):
    monkeypatch.setattr("merganser.inference.sequential_rounds.ERROR_GOAL", np.inf)
    SIMULATED.clear()
    findings = run(Biased.find, **budget)
    assert (findings.verdict, findings.stopped_by, findings.rounds) == ("failed", limit, rounds)
    assert "too far from the exact" in findings.reasons[0]
    assert note in findings.reasons[-1]
    assert ("max_rounds" in " ".join(findings.reasons)) == (limit == "rounds")
    # No training set is made that no round uses.
    assert (SIMULATED.count(True), SIMULATED.count(False)) == (rounds, attempts)


def test_a_rough_location_layer_gets_a_higher_degree(monkeypatch):
    monkeypatch.setattr("merganser.inference.sequential_rounds.ROUGH_LOCATION", 0.0)
    degrees = []

    class Recording(Biased):
        def learn(self, simulated, weights, architecture, rng):
            degrees.append(architecture.location_degree)
            return super().learn(simulated, weights, EFFORT.architecture, rng)

    monkeypatch.setattr("merganser.inference.sequential_rounds.ERROR_GOAL", np.inf)
    assert remedies(run(Recording.find, attempts=4)).count("a higher degree") == 2
    assert degrees == [6, 6, 8, 10, 10]


def test_chains_that_cannot_mix_adapt_then_run_longer_then_start_afresh_and_stop(monkeypatch):
    class Stuck(toy.Sinusoid):
        def describe(self, simulated):
            draws = super().describe(simulated)
            draws.variables["height"] = np.sort(draws.variables["height"])
            return draws

    monkeypatch.setattr(mixing, "MARGIN", 100.0)
    findings = run(Stuck.find, adaptations=2, chain_length=512, hopeless_length=10**6)
    each = ["another round", "more adaptation", "longer chains", "longer chains"]
    assert (remedies(findings), findings.stopped_by) == (2 * each, "unmixed_attempts")
    assert "could not mix in 512 transitions" in findings.reasons[-1]
    hopeless = run(Stuck.find, adaptations=1, chain_length=512, hopeless_length=1000)
    assert "longer chains" not in remedies(hopeless)


@pytest.mark.parametrize(
    ("needed", "verdict", "stopped_by"), [(4, "passed", "checks_passed"), (5, "failed", "fineness")]
)
def test_coarse_nodes_send_the_run_back_to_the_fit_twice(needed, verdict, stopped_by):
    def find(effort, steps):
        class Coarse(toy.Sinusoid):
            def verify(self, *_):
                return [at_most("dense_likelihood_error", needed / effort.fineness, 1, "Coarse.")]

        return Coarse.find(effort, steps)

    findings = run(find)
    assert remedies(findings).count("finer nodes") == 2
    assert (findings.verdict, findings.stopped_by) == (verdict, stopped_by)


def test_the_best_attempt_is_kept_when_later_ones_are_worse_or_cannot_start():
    numbers = count()

    class Worsening(toy.Sinusoid):
        def verify(self, *_):
            return [at_most("r_hat", 2, 1, "Worse.")] * (1 + next(numbers))

    assert [check.passed for check in run(Worsening.find).checks].count(False) == 1

    class Vanishing(toy.Sinusoid):
        def verify(self, *_):
            SIMULATED.append("verified")
            return [at_most("r_hat", 2, 1, "Bad.")]

        def learn(self, *arguments):
            if "verified" in SIMULATED:
                raise NoSupportError("Nowhere.")
            return super().learn(*arguments)

    SIMULATED.clear()
    kept, none = run(Vanishing.find), run(Vanishing.find)
    assert (kept.stopped_by, kept.reasons) == ("no_support", ["Bad.", "Nowhere."])
    assert kept.posterior
    assert (none.verdict, none.reasons, none.posterior) == ("failed", ["Nowhere."], None)


def test_a_failure_with_no_remedy_keeps_its_posterior_and_no_reference_means_unverified():
    findings = run(partial(toy.Sinusoid.find, checks=[at_most("residual", 2, 1, "A glitch.")]))
    assert (findings.stopped_by, findings.reasons) == ("no_remedy", ["A glitch."])
    assert findings.posterior
    findings = run(partial(toy.Sinusoid.find, unverified="No formula."))
    assert (findings.verdict, findings.reasons) == ("unverified", ["No formula."])


def test_a_run_with_remedies_resumes_from_its_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(mixing, "MARGIN", 4.0)
    monkeypatch.setattr(mixing, "SLOW", 1.0)
    budget = {"adaptations": 2, "chain_length": 256}
    whole = run(keep=Checkpoints(tmp_path), **budget)
    assert {"more adaptation", "longer chains"} < set(remedies(whole))
    steps = len(list(tmp_path.iterdir()))
    for kept in reversed(range(2, steps, 2)):
        for number in range(kept, steps):
            (tmp_path / f"step-{number}.h5").unlink()
        resumed = run(keep=Checkpoints(tmp_path), **budget)
        assert summarise(resumed, 0.0) == summarise(whole, 0.0)
