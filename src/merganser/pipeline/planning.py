"""What is asked of each merger, in a form that can travel to a worker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from merganser.data.segment import Segment
from merganser.detection.detections import Detections, Merger
from merganser.detection.missing_harmonics import with_missing_harmonics
from merganser.detection.neighbours import allowing_for, groups_of
from merganser.errors import InputError
from merganser.inference.checks import failures
from merganser.inference.families import analyse_merger
from merganser.inference.findings import Findings
from merganser.inference.joint import join
from merganser.inference.merger import Plan
from merganser.inference.own_simulator import OwnSimulator
from merganser.inference.problem import Effort
from merganser.inference.remedies import Budget
from merganser.likelihood.noise_models import OffSource
from merganser.maximize.multistart import Fit
from merganser.parallel import Spread, in_turn
from merganser.pipeline.loading import effort_of, families_of, merger_times, population_of, prior_of
from merganser.pipeline.settings import Settings
from merganser.pipeline.stored_model import covering_model
from merganser.progress import Keep, Progress, forget

#: Joining costs effective samples, so a close merger's own chains aim this much higher.
JOINT_MARGIN = 1.6


@dataclass(frozen=True)
class Task:
    """One merger's window, its best fit and what to do with them."""

    segment: Segment
    fit: Fit
    plan: Plan


@dataclass(frozen=True)
class Job:
    """One merger, or those that are sampled together. `whole` then holds all their signals."""

    tasks: tuple[Task, ...]
    seed: int
    whole: Segment | None = None

    def analyse(self, progress: Progress, keep: Keep = forget) -> list[Findings]:
        """Fit, learn, sample and verify."""
        rng, effort = np.random.default_rng(self.seed), self.tasks[0].plan.effort
        wanted = effort.effective_samples

        def one(task: Task, effort: Effort) -> Findings:
            plan = replace(task.plan, effort=effort)
            return analyse_merger(task.segment, task.fit, plan, rng, progress, keep)

        def each(margin: float) -> list[tuple[Segment, Findings]]:
            more = replace(effort, effective_samples=round(margin * wanted))
            return [(task.segment, one(task, more)) for task in self.tasks]

        if not self.whole:
            return [one(self.tasks[0], effort)]
        found = join(self.whole, each(JOINT_MARGIN), wanted, rng)
        failed = [check for findings in found for check in failures(findings.checks)]
        if {check.name for check in failed} != {"effective_sample_size"}:
            return found
        lacking = wanted / min(check.value for check in failed)
        return join(self.whole, each(JOINT_MARGIN * min(1.3 * lacking, 3)), wanted, rng)


@dataclass(frozen=True)
class Planner:
    """The plan that a file's mergers share."""

    detections: Detections
    settings: Settings
    plan: Plan

    @classmethod
    def checked(
        cls,
        detections: Detections,
        settings: Settings,
        own: OwnSimulator | None = None,
        spread: Spread = in_turn,
    ) -> Self:
        """Refuses what cannot be combined, before any time is spent on the search."""
        if settings.model and settings.merger == "all":
            raise InputError("A model covers one epoch, so it cannot take --all. Give one of them.")
        prior = prior_of(settings.prior, merger_times(detections, settings))
        effort, budget = effort_of(settings), Budget(rounds=settings.training.max_rounds)
        families = families_of(settings)
        if len(families) > 1 and (own or settings.noise.learn != "nothing"):
            families = ()  # With no exact evidence to weigh, the search's family stays.
        model = covering_model(settings, detections)
        plan = Plan(prior, effort, budget, model=model, families=families)
        if own is not None:
            _check_own(own, settings)
            design = effort.architecture.design
            design = "observed" if own.noisy and design == "located" else design
            architecture = replace(effort.architecture, design=design, corrected=True)
            effort = replace(effort, architecture=architecture)
            plan = replace(plan, effort=effort, own=own, spread=spread)
        return cls(detections, settings, plan)

    def groups(self) -> list[list[Merger]]:
        """The completed mergers. Joining needs the exact likelihood of our own simulator."""
        if self.plan.own or self.plan.model or self.settings.noise.learn != "nothing":
            return [[merger] for merger in self.detections.completed]
        return groups_of(self.detections)

    def job_around(self, merger: Merger) -> tuple[Job, int]:
        """The job that samples a merger, and that merger's place in it."""
        for group in self.groups():
            if any(places := [other is merger for other in group]):
                return self.job(group), places.index(True)
        return self.job([merger]), 0

    def job(self, group: Sequence[Merger]) -> Job:
        detections, noise, joint = self.detections, self.settings.noise, len(group) > 1
        off_source = noise.learn == "off_source"
        learned = OffSource(detections.off_source(group[0])) if off_source else population_of(noise)
        plan = replace(self.plan, learned=learned, joint=joint)
        residual = detections.around_all(group)
        for merger in () if plan.named else group:
            residual = with_missing_harmonics(residual, merger.fit)
        tasks, whole = [], residual
        for merger in group:
            segment, whole = residual.plus(merger.signal), whole.plus(merger.signal)
            if joint:
                segment = allowing_for(
                    segment, merger.fit, [x.fit for x in group if x is not merger]
                )
            tasks.append(Task(segment, merger.fit, plan))
        return Job(tuple(tasks), self.settings.seed, whole if joint else None)


def _check_own(own: OwnSimulator, settings: Settings) -> None:
    if not isinstance(own, OwnSimulator):
        raise InputError("Wrap the function: simulator=merganser.OwnSimulator(function).")
    for name, clashes in [
        ("a stored model", settings.model),
        ('likelihood = "exact"', settings.likelihood == "exact"),
        ("[noise] learn", settings.noise.learn != "nothing"),
        ('[data] channels = "AET"', settings.data.channels != "AE"),
    ]:
        if clashes:
            raise InputError(f"Your own simulator cannot be used with {name}. Drop one of them.")
