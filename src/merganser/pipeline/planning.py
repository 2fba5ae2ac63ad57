"""What is asked of each merger, in a form that can travel to a worker."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from merganser.data.segment import Segment
from merganser.detection.detections import Detections, Merger
from merganser.detection.missing_harmonics import with_missing_harmonics
from merganser.errors import InputError
from merganser.inference.families import analyse_merger
from merganser.inference.findings import Findings
from merganser.inference.merger import Plan
from merganser.inference.own_simulator import OwnSimulator
from merganser.inference.remedies import Budget
from merganser.likelihood.noise_models import OffSource
from merganser.maximize.multistart import Fit
from merganser.parallel import Spread, in_turn
from merganser.pipeline.loading import effort_of, families_of, merger_times, population_of, prior_of
from merganser.pipeline.settings import Settings
from merganser.pipeline.stored_model import covering_model
from merganser.progress import Keep, Progress, forget


@dataclass(frozen=True)
class Task:
    """One merger's window, its best fit and what to do with them."""

    segment: Segment
    fit: Fit
    plan: Plan
    seed: int

    def analyse(self, progress: Progress, keep: Keep = forget) -> Findings:
        """Fit, learn, sample and verify."""
        rng = np.random.default_rng(self.seed)
        return analyse_merger(self.segment, self.fit, self.plan, rng, progress, keep)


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

    def task(self, merger: Merger) -> Task:
        detections, noise = self.detections, self.settings.noise
        off_source = noise.learn == "off_source"
        learned = OffSource(detections.off_source(merger)) if off_source else population_of(noise)
        plan = replace(self.plan, learned=learned)
        segment = detections.around(merger)
        if plan.inexact:
            segment = with_missing_harmonics(segment, merger.fit)
        return Task(segment, merger.fit, plan, self.settings.seed)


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
