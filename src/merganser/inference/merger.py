"""One merger as a `Problem`, from its best fit to its verdict."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.data.segment import Segment
from merganser.inference.checks import Check
from merganser.inference.derived import describe
from merganser.inference.findings import Findings
from merganser.inference.merger_checks import (
    DENSE_DRAWS,
    FIT_DRAWS,
    dense_check,
    fit_checks,
    learned_noise_checks,
    node_goal,
)
from merganser.inference.own_simulator import Calls, OwnCalls, OwnSimulator, follow
from merganser.inference.problem import Draws, Effort, Problem, Signals, take
from merganser.inference.refinement import refine
from merganser.inference.remedies import Budget
from merganser.inference.resumable import Steps
from merganser.inference.sequential_rounds import FAILING, MARGIN
from merganser.likelihood.exact import ExactTarget
from merganser.likelihood.noise_models import NoiseSource
from merganser.likelihood.simulator import CountingSimulator, Simulated
from merganser.lisa.waveform import Waveform
from merganser.maximize.error_scale import ErrorScale
from merganser.maximize.multistart import Fit, Peaks, find_peaks, start_at
from merganser.maximize.profile_likelihood import prefer_inside
from merganser.neural.pca import principal_components
from merganser.neural.surrogate import Architecture, History, NoiseDraws
from merganser.parallel import Spread, in_turn
from merganser.parameters.prior import Prior
from merganser.sampling.chains import NoSupportError
from merganser.sampling.target import Target
from merganser.surrogate.adaptation import adapted, start_on_model
from merganser.surrogate.model import Model
from merganser.surrogate.neural_likelihood import NeuralTarget, exact_log_likelihood
from merganser.surrogate.training import learn

#: Learned noise can pull the posterior far from the Gaussian peak, so its sets are this much wider.
LEARNED_NOISE_BREADTH = 2.5
#: The first set keeps at least so many draws, even from outside the prior.
LEAST_DRAWS = 768
#: A phase is wild if it lies this many times further from the rest than is typical.
WILD_SWING = 20.0
CONFINING_STIFFNESS = 300.0
#: What the signals that are kept may lose, in noise units.
SIGNAL_TOLERANCE = 0.005


@dataclass(frozen=True)
class Plan:
    """What to infer, and how. A stored `model` and the user's `own` simulator are optional.

    The fit of a waveform that is known to be wrong is `confined` to the prior, however it pulls.
    A `joint` posterior will be joined to its neighbours'. An `inexact` waveform has an error.
    """

    prior: Prior
    effort: Effort = field(default_factory=Effort)
    budget: Budget = field(default_factory=Budget)
    learned: NoiseSource | None = None
    model: Model | None = None
    own: OwnSimulator | None = None
    spread: Spread = in_turn
    families: tuple[Waveform, ...] = ()
    confined: bool = False
    joint: bool = False
    inexact: bool = False

    @property
    def named(self) -> bool:
        """Whether there is one family, which is then taken as exact."""
        return len(self.families) < 2

    @property
    def noisy(self) -> bool:
        """Whether the simulator adds its own noise."""
        return bool(self.own and self.own.noisy)

    @property
    def better_network(self) -> str:
        if self.model:
            return "The stored model is too coarse for this merger. Run without --model."
        return (
            "Raise [training] simulations." if self.own or self.learned else Problem.better_network
        )

    @property
    def unverified(self) -> str:
        if self.noisy:
            return "A noisy simulator has no exact likelihood to check the network against."
        if self.learned:
            return (
                "Learned noise has no exact likelihood to check the flow against. The signals were "
                "checked, and the flow was tested on held-out noise."
            )
        return ""


def refine_merger(
    segment: Segment,
    fit: Fit,
    plan: Plan,
    steps: Steps,
    found: MergerProblem | None = None,
) -> Findings:
    """The posterior in a fit's own family, its checks, and its model. Its peaks may be `found`."""
    budget, calls = replace(plan.budget, fineness=1) if plan.model else plan.budget, Calls()

    def find(effort: Effort, steps: Steps) -> MergerProblem:
        if found and effort == plan.effort:
            return found
        return MergerProblem.find(segment, fit, plan, calls, effort, steps)

    findings, best = refine(find, plan.effort, budget, steps)
    model = None
    if best and best.history and isinstance(best.target, NeuralTarget):
        peaks = best.problem.peaks
        model = Model(best.target, peaks.simulator, best.history, peaks.modes, peaks.basis.nodes)
    widening = best.problem.widening() if best and plan.inexact else {}
    return replace(findings, model=model, own_calls=calls if plan.own else None, widening=widening)


@dataclass(frozen=True, kw_only=True)
class MergerProblem(Problem[Simulated, NeuralTarget]):
    """`simulator` is the peaks' own, or the user's. The flow learns any `noise`."""

    simulated_kind: ClassVar[Any] = Simulated
    learned_kind: ClassVar[Any] = NeuralTarget

    segment: Segment
    plan: Plan
    peaks: Peaks
    simulator: Callable[[Host, bool], Simulated]
    noise: NoiseDraws | None

    @classmethod
    def find(
        cls, segment: Segment, fit: Fit, plan: Plan, calls: Calls, effort: Effort, steps: Steps
    ) -> Self:
        """Find every peak from the best fit, and check what the highest leaves in the data."""
        own, fitted, rng = plan.own, segment, steps.rng
        if own and not own.noisy:
            fitted, fit = follow(own, segment, fit, plan.prior, calls)
        if plan.model:
            start = start_on_model(plan.model, fitted, fit, plan.prior)
        else:
            start = start_at(fitted, fit, plan.prior, effort.fineness)

        def work() -> Peaks:
            start.simulate.stiffness = CONFINING_STIFFNESS if plan.confined else 1.0
            peaks = find_peaks(start, rng, plan.inexact)
            steps.calls += start.simulate.calls + FIT_DRAWS
            return peaks

        peaks = steps(Peaks, work, start.basis)
        checks = fit_checks(fitted, peaks, plan.learned, not plan.noisy, plan.named, rng)
        refines = not (own or plan.model)
        goals = [node_goal(segment, peaks, rng)] if refines else []
        simulator: Callable[[Host, bool], Simulated] = peaks.simulator
        if own:
            data = peaks.basis.coordinates(segment.white)
            peaks = replace(peaks, simulator=replace(peaks.simulator, data=data))
            simulator = OwnCalls(
                peaks.simulator, own, segment, peaks.basis, calls, rng, plan.spread
            )
        noise = plan.learned.draws(segment, peaks.basis, fit.arrival, rng) if plan.learned else None
        return cls(
            prior=plan.prior,
            exact=ExactTarget(peaks.simulator),
            modes=peaks.modes,
            snr=float(peaks.simulator.coordinates.snr),
            checks=checks,
            goals=goals,
            breadth=LEARNED_NOISE_BREADTH if noise and not plan.model else 1.0,
            improves=not (plan.model or plan.noisy),
            unverified=plan.unverified,
            better_network=plan.better_network,
            segment=segment,
            plan=plan,
            peaks=peaks,
            simulator=simulator,
            noise=noise,
        )

    def first_set(self, count: int, width: float, rng: np.random.Generator) -> Simulated:
        """Without the draws far outside the prior's masses and spins, or with a wild phase."""
        draws = self.modes.draw(self.exact.atlas, 8 * count, width, rng)[0]
        positions = prefer_inside(self.peaks.simulator.coordinates, draws, count)
        simulated = self.simulate(positions, training=True)
        assert simulated.factors
        made = np.isfinite(np.asarray(simulated.log_likelihood))
        if np.count_nonzero(made) < LEAST_DRAWS / 4:
            raise NoSupportError(FAILING)
        excess = np.where(made, self.prior.intrinsic_excess(simulated.excess), np.inf)
        rows = made & (excess <= max(MARGIN, np.sort(excess)[LEAST_DRAWS]))
        phase = np.asarray(simulated.factors.phase)
        swing = np.linalg.norm(phase - np.median(phase[rows], axis=0), axis=1)
        return take(simulated, rows & (swing <= WILD_SWING * np.median(swing[rows])))

    def simulate(self, positions: Float[Host, "rows n"], training: bool) -> Simulated:
        # Noisy data give nothing to reweight by, so the built-in simulator describes those draws.
        built_in = self.plan.noisy and not training
        return (self.peaks.simulator if built_in else self.simulator)(positions, training)

    def learn(
        self,
        simulated: Simulated,
        weights: Float[Host, " rows"],
        architecture: Architecture,
        rng: np.random.Generator,
    ) -> tuple[NeuralTarget, History]:
        if model := self.plan.model:
            return adapted(model, self.peaks, simulated, weights, architecture), model.history
        return learn(self.peaks.simulator, simulated, weights, architecture, self.noise, rng)

    def reach(self, target: NeuralTarget, simulated: Simulated) -> Float[Host, " rows"]:
        return target.reach(simulated)

    def reference(self, target: Target, simulated: Simulated) -> Float[Host, " rows"] | None:
        return None if self.plan.noisy else exact_log_likelihood(target, simulated)

    def describe(self, simulated: Simulated) -> Draws:
        simulator = self.peaks.simulator
        dominant_only = not (simulator.waveform.higher_modes or self.plan.own)
        draws = describe(simulated, self.prior, simulator.orbit, dominant_only)
        if simulator.error:
            gain = simulator.error.gain(simulated.signal)
            draws.statistics.update(
                log_likelihood_ratio=simulated.log_likelihood - gain,
                waveform_error_gain=gain,
            )
        return draws._replace(signals=self._signals(simulated)) if self.plan.joint else draws

    def _signals(self, simulated: Simulated) -> Signals:
        """With a draw of the waveform's error each."""
        signals, error = np.asarray(simulated.signal), self.peaks.simulator.error
        if error:
            signals = signals + error.draw(signals, np.random.default_rng(0))
        compress = principal_components(signals, np.ones(len(signals)), SIGNAL_TOLERANCE, 3)[0]
        weights = np.pad(compress(signals), [(0, 0), (1, 0)], constant_values=1)
        return Signals(
            weights, self.peaks.basis.unwhitened(np.vstack([compress.mean, compress.matrix.T]))
        )

    def widening(self) -> dict[str, float]:
        """How many times wider the waveform's error makes each variable, at the highest peak."""
        simulator = self.peaks.simulator
        scale = ErrorScale.at(CountingSimulator(simulator), self.modes.peaks(simulator.atlas)[0])
        scale = scale.with_mimicry()
        return {
            name: scale.widening(x)
            for name, x in self.describe(scale.tangent.around).variables.items()
        }

    def verify(self, target: Target, draws: Draws, steps: Steps) -> list[Check]:
        checks = []
        if not self.plan.own:  # The user's own simulator is dense already.
            dense = dense_check(draws, self.segment, self.peaks, steps.rng)
            checks += [replace(dense, advice=self.better_network) if self.plan.model else dense]
            steps.calls += DENSE_DRAWS
        if self.noise and isinstance(target, NeuralTarget):
            checks += learned_noise_checks(target.surrogate, self.noise, steps.rng)
        return checks
