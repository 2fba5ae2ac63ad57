"""Starting, adapting and running a set of chains."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.runtime import in_batches
from merganser.sampling.importance import efficiency, resample
from merganser.sampling.kernel import DRAWS_PER_BLOCK, JUMPS, Tally, Tuning, run_block
from merganser.sampling.mixture import Mixture
from merganser.sampling.target import Target, evaluate

COMPONENTS = 32
CHAINS_PER_BATCH = 64
STAGE_DRAWS = 4096
TRAJECTORY_LENGTH = 1.5  # in standard deviations of a component


class NoSupportError(RuntimeError):
    """Chains have nowhere to start."""


class Run(NamedTuple):
    """Draws, with the share of transitions that diverged and the count of NaN densities."""

    draws: Float[Host, "chains draws n"]
    divergent_share: float
    not_a_number: int

    @property
    def points(self) -> Float[Host, "rows n"]:
        return self.draws.reshape(-1, self.draws.shape[-1])


@dataclass(frozen=True)
class Chains:
    """Chains on one target.

    >>> chains = Chains.start(target, modes, count=128, temperature=1.0, rng=rng)
    >>> chains, _ = chains.adapt(stages=5, temperature=1.0, rng=rng)
    >>> chains, run = chains.run(draws=160, thinning=2, rng=rng)
    """

    target: Target
    tuning: Tuning
    positions: Float[Host, "chains n"]
    anchors: int
    evaluations: int

    @classmethod
    def start(
        cls,
        target: Target,
        modes: Mixture,
        count: int,
        temperature: float,
        rng: np.random.Generator,
    ) -> Self:
        """Spread chains over a rough mixture with a component on each mode."""
        modes = modes.widened(float(np.sqrt(temperature)))
        points = np.concatenate([modes.draw(STAGE_DRAWS, rng), modes.widened(0.2).draw(512, rng)])
        log_weight = evaluate(target, points).tempered(temperature) - modes.log_prob(points)
        usable = np.isfinite(log_weight)
        if not usable.any():
            raise NoSupportError("The target's density is zero all around its modes.")
        points, log_weight = points[usable], np.asarray(log_weight[usable])
        # Flatter weights keep every mode alive, however badly the mixture describes it.
        while efficiency(log_weight) < 0.1:
            log_weight = log_weight * 0.8
        positions = rng.permutation(points[resample(log_weight, count, rng)])

        anchors = len(modes.mean)
        spares = rng.choice(positions, COMPONENTS - anchors)
        factor = np.concatenate([modes.factor, modes.factor[modes.log_terms(spares).argmax(1)]])
        mixture = Mixture.build(np.ones(COMPONENTS), np.concatenate([modes.mean, spares]), factor)
        leapfrogs = np.array(6 if target.differentiable else 1)
        tuning = Tuning(mixture, np.full(COMPONENTS, 0.15), leapfrogs, np.array(temperature))
        return cls(target, tuning, positions, anchors, len(usable))

    def adapt(
        self, stages: int, temperature: float, rng: np.random.Generator
    ) -> tuple[Self, Float[Host, "rows n"]]:
        """Move to a temperature, refitting the mixture and the steps after each stage.

        Also returns the last stage's draws.
        """
        chains = replace(self, tuning=self.tuning._replace(temperature=np.array(temperature)))
        for _ in range(stages):
            chains, draws, tally = chains._advance(STAGE_DRAWS // len(self.positions), 1, rng)
            points = draws.reshape(-1, draws.shape[-1])
            chains = replace(chains, tuning=chains._retune(points, tally, rng))
        return chains, points

    def refitted(self, points: Float[Host, "rows n"], rng: np.random.Generator) -> Self:
        """Fit the mixture to a long run, which shows the narrow places where chains stick."""
        mixture = self.tuning.mixture
        for _ in range(4):
            mixture = mixture.refit(points, self.anchors, rng)
        return replace(self, tuning=self.tuning._replace(mixture=mixture))

    def run(self, draws: int, thinning: int, rng: np.random.Generator) -> tuple[Self, Run]:
        """Take at least `draws` more from each chain, with the tuning fixed."""
        chains, kept, tally = self._advance(draws, thinning, rng)
        transitions = kept.shape[0] * kept.shape[1] * thinning
        return chains, Run(kept, float(tally.divergent / transitions), int(tally.not_a_number))

    def _advance(
        self, draws: int, thinning: int, rng: np.random.Generator
    ) -> tuple[Self, Float[Host, "chains draws n"], Tally]:
        step = partial(run_block, *jax.device_put((self.target, self.tuning)), np.array(thinning))
        positions, blocks, tallies = self.positions, [], []
        for _ in range(max(1, -(-draws // DRAWS_PER_BLOCK))):
            seeds = rng.integers(2**63, size=len(positions))
            block, tally = in_batches(step, seeds, positions, size=CHAINS_PER_BATCH)
            positions = block[:, -1]
            blocks.append(block)
            tallies.append(tally)
        total = jax.tree.map(lambda *parts: np.asarray(np.concatenate(parts).sum(0)), *tallies)
        kept = np.concatenate(blocks, axis=1)
        calls = kept.shape[0] * kept.shape[1] * thinning * (1 + int(self.tuning.leapfrogs) + JUMPS)
        return replace(self, positions=positions, evaluations=self.evaluations + calls), kept, total

    def _retune(self, points: Host, tally: Tally, rng: np.random.Generator) -> Tuning:
        goal = 0.75 if self.target.differentiable else 0.3
        overall = tally.accepted.sum() / max(tally.tried.sum(), 1)
        acceptance = (tally.accepted + 20 * overall) / (tally.tried + 20)
        step_size = np.clip(self.tuning.step_size * np.exp(2.5 * (acceptance - goal)), 1e-3, 1.0)
        mixture = self.tuning.mixture.refit(points, self.anchors, rng)
        typical = np.exp(np.exp(mixture.log_weight) @ np.log(step_size))
        most = 12 if self.target.differentiable else 1
        leapfrogs = np.array(int(np.clip(round(TRAJECTORY_LENGTH / typical), 1, most)))
        return Tuning(mixture, step_size, leapfrogs, self.tuning.temperature)
