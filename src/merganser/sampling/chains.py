"""Starting, adapting and running a set of chains."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float, Int

from merganser.arrays import Host
from merganser.parallel import on_threads
from merganser.runtime import in_batches, platform
from merganser.sampling.atlas import PARAMETERIZATIONS, enter, leave
from merganser.sampling.importance import efficiency, resample
from merganser.sampling.kernel import JUMPS, Tally, Tuning, block_masks, run_block
from merganser.sampling.mixture import Mixture
from merganser.sampling.modes import Modes
from merganser.sampling.target import Target, evaluate

#: A mixture has this many components, or the second number if modes would take over half.
COMPONENTS, MOST_COMPONENTS = 32, 128
CHAINS_PER_BATCH = 32
DRAWS_PER_BLOCK = 16
#: A stage of adaptation takes so many draws in all, and at least so many from each chain.
STAGE_DRAWS, LEAST_EACH = 4096, 64
#: A parameterization gets three transitions in four if its mixture fits better by this much (nat).
PREFERENCE_MARGIN = 1.0
#: In adapting a step, a divergence counts as this many rejections.
DIVERGENCE_COST = 25
TRAJECTORY_LENGTH = 1.5  # in standard deviations of a component


class NoSupportError(RuntimeError):
    """Chains have nowhere to start. The message gives the cause and the cure."""


class Run(NamedTuple):
    """Draws, the lesser of the parameterizations' shares of divergences, and the NaN densities."""

    draws: Float[Host, "chains draws n"]
    divergent_share: float
    not_a_number: int

    @property
    def points(self) -> Float[Host, "rows n"]:
        return self.draws.reshape(-1, self.draws.shape[-1])

    def followed_by(self, later: Self) -> Self:
        lengths = self.draws.shape[1], later.draws.shape[1]
        share = np.average([self.divergent_share, later.divergent_share], weights=lengths)
        draws = np.concatenate([self.draws, later.draws], axis=1)
        return type(self)(draws, float(share), self.not_a_number + later.not_a_number)


@dataclass(frozen=True)
class Chains:
    """Independent chains on one target, at one temperature.

    >>> chains = Chains.start(target, modes, count=64, temperature=4.0, rng=rng)
    >>> chains, _ = chains.at(1.0).adapt(stages=5, rng=rng)
    >>> chains, run = chains.run(draws=320, rng=rng)
    """

    target: Target
    tunings: tuple[Tuning, ...]
    temperature: float
    positions: Float[Host, "chains n"]
    schedule: Int[Host, " block"]
    anchors: int
    evaluations: int

    @classmethod
    def start(
        cls, target: Target, modes: Modes, count: int, temperature: float, rng: np.random.Generator
    ) -> Self:
        """Spread chains over the modes."""
        atlas, width = target.atlas, float(np.sqrt(temperature))
        wide, narrow = (modes.draw(atlas, 2048, share * width, rng) for share in (1, 0.2))
        points, log_q = map(np.concatenate, zip(wide, narrow, strict=True))
        log_weight = np.asarray(evaluate(target, points, temperature).marginal) - log_q
        usable = np.isfinite(log_weight)
        if not usable.any():
            raise NoSupportError("The posterior is zero all around the peaks. Widen the prior.")
        points, log_weight = points[usable], log_weight[usable]
        # Flatter weights keep every mode alive, however badly the mixture describes it.
        while efficiency(log_weight) < 0.1:
            log_weight = log_weight * 0.8
        positions = rng.permutation(points[resample(log_weight, count, rng)])

        size = COMPONENTS if len(modes.turns) <= COMPONENTS // 2 else MOST_COMPONENTS

        def tuning(parameterization: int) -> Tuning:
            rough = modes.seen_in(atlas, parameterization, rng).widened(width)
            spares = rng.choice(
                enter(atlas, positions, parameterization)[0], size - len(rough.mean)
            )
            factor = np.concatenate([rough.factor, rough.factor[rough.log_terms(spares).argmax(1)]])
            mixture = Mixture.build(np.ones(size), np.vstack([rough.mean, spares]), factor)
            leapfrogs = np.array(6 if target.differentiable else 1)
            mixtures = tuple(map(mixture.marginal, block_masks(atlas, parameterization)))
            return Tuning(mixtures, np.full(size, 0.15), leapfrogs)

        tunings = tuple(map(tuning, range(PARAMETERIZATIONS)))
        return cls(
            target, tunings, temperature, positions, _schedule(0.0), len(modes.turns), len(usable)
        )

    def at(self, temperature: float) -> Self:
        """Many components get too few draws to shrink by themselves, so they are scaled."""
        scale = np.sqrt(temperature / self.temperature) if self._crowded else 1.0
        tunings = tuple(
            tuning._replace(mixtures=tuple(mixture.widened(scale) for mixture in tuning.mixtures))
            for tuning in self.tunings
        )
        return replace(self, tunings=tunings, temperature=temperature)

    @property
    def _crowded(self) -> bool:
        return len(self.tunings[0].step_size) > COMPONENTS

    def adapt(
        self,
        stages: int,
        rng: np.random.Generator,
        effort: int = 1,
        seen: Float[Host, "earlier n"] | None = None,
    ) -> tuple[Self, Float[Host, "rows n"]]:
        """Refit the mixtures and the steps after each stage. Also returns the last one's draws.

        `effort` multiplies a stage's draws, and the passes of the fit. Each fit also takes some of
        the draws `seen` before, which may hold places that chains seldom enter and slowly leave.
        """
        chains, each = self, effort * max(STAGE_DRAWS // len(self.positions), LEAST_EACH)
        for _ in range(stages):
            chains, draws, tally = chains._advance(each, rng)
            points = draws.reshape(-1, draws.shape[-1])
            step = 2 * max(len(points) // (effort * STAGE_DRAWS), 1)
            fitted = points[step - 1 :: step]
            if seen is not None:
                fitted = np.vstack([fitted, rng.choice(seen, len(fitted))])
            chains = chains._with_steps(tally).refitted(fitted, rng, effort)
        return chains, points

    def refitted(
        self, positions: Float[Host, "rows n"], rng: np.random.Generator, passes: int = 1
    ) -> Self:
        """Fit each parameterization's mixtures to some draws, and favour the one that fits."""
        atlas, kept = self.target.atlas, (self.anchors, *[self.anchors * self._crowded] * 3)

        def refit(parameterization: int, seed: int) -> tuple[Tuning, float]:
            tuning, own_rng = self.tunings[parameterization], np.random.default_rng(seed)
            (points, turns), mixtures = enter(atlas, positions, parameterization), tuning.mixtures
            masks = block_masks(atlas, parameterization)
            for _ in range(passes):
                mixtures = tuple(
                    mixture.refit(points[:, mask], anchors, own_rng)
                    for mixture, mask, anchors in zip(mixtures, masks, kept, strict=True)
                )
            log_volume = leave(atlas, points[::8], turns[::8], parameterization)[1]
            fit = np.median(mixtures[0].log_prob(points[::8]) - log_volume)
            return tuning._replace(mixtures=mixtures), float(fit)

        seeds = rng.integers(2**63, size=PARAMETERIZATIONS).tolist()
        tunings, fits = zip(*on_threads(refit, range(PARAMETERIZATIONS), seeds), strict=True)
        return replace(self, tunings=tunings, schedule=_schedule(fits[0] - fits[1]))

    def run(self, draws: int, rng: np.random.Generator) -> tuple[Self, Run]:
        """Take at least `draws` more from each chain, with the tuning fixed."""
        chains, kept, tally = self._advance(draws, rng)
        share = np.min(tally.divergent.sum(axis=1) / np.bincount(self.schedule)) * DRAWS_PER_BLOCK
        share /= kept.shape[0] * kept.shape[1]
        return chains, Run(kept, float(share), int(tally.not_a_number.sum()))

    def _advance(
        self, draws: int, rng: np.random.Generator
    ) -> tuple[Self, Float[Host, "chains draws n"], Tally]:
        shared = jax.device_put(
            (self.target, self.tunings, np.array(self.temperature, float), self.schedule)
        )
        count = max(1, -(-draws // DRAWS_PER_BLOCK))
        seeds = rng.integers(2**63, size=(len(self.positions), count))
        size = len(seeds) if platform() == "gpu" else CHAINS_PER_BATCH
        kept, tally = in_batches(partial(_run_blocks, shared), seeds, self.positions, size=size)
        each = (
            1
            + len(JUMPS)
            + np.mean(
                [self.tunings[parameterization].leapfrogs for parameterization in self.schedule]
            )
        )
        evaluations = self.evaluations + int(kept.shape[0] * kept.shape[1] * each)
        total = Tally(*(counts.sum(axis=0) for counts in tally))
        return replace(self, positions=kept[:, -1], evaluations=evaluations), kept, total

    def _with_steps(self, tally: Tally) -> Self:
        goal, most = (0.65, 6) if self.target.differentiable else (0.3, 1)
        tunings = []
        for tuning, tried, accepted, divergent in zip(self.tunings, *tally[:3], strict=True):
            mixtures, score = tuning.mixtures, accepted - DIVERGENCE_COST * divergent
            acceptance = (score + 20 * score.sum() / max(tried.sum(), 1)) / (tried + 20)
            change = np.exp(2.5 * np.maximum(acceptance - goal, -0.4))
            step_size = np.clip(tuning.step_size * change, 1e-3, 1.0)
            typical = np.exp(np.exp(mixtures[0].log_weight) @ np.log(step_size))
            leapfrogs = np.array(int(np.clip(round(TRAJECTORY_LENGTH / typical), 1, most)))
            tunings.append(Tuning(mixtures, step_size, leapfrogs))
        return replace(self, tunings=tuple(tunings))


def _schedule(lead: float) -> Int[Host, " block"]:
    """The parameterization of each transition in a block, when the first fits better by `lead`."""
    pattern = (
        [0, 1] if abs(lead) < PREFERENCE_MARGIN else [0, 1, 0, 0] if lead > 0 else [0, 1, 1, 1]
    )
    return np.resize(pattern, DRAWS_PER_BLOCK)


def _run_blocks(shared: tuple, seeds: Host, positions: Host) -> tuple[Host, Tally]:
    """One block for each column of seeds."""
    blocks, tallies = [], []
    for column in seeds.T:
        block, tally = jax.device_get(run_block(*shared, column, positions))
        positions = block[:, -1]
        blocks.append(block)
        tallies.append(tally)
    return np.concatenate(blocks, axis=1), jax.tree.map(lambda *parts: sum(parts), *tallies)
