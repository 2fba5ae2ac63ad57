"""What a run may do about a failed check, and the budget that ends it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from merganser.inference.problem import Effort
from merganser.neural.surrogate import HIGHEST_DEGREE

type Stage = Literal["fit", "learn", "adapt", "sample", "verify"]


@dataclass(frozen=True)
class Budget:
    """Every limit of the refinement. None is in seconds, so a seed repeats a run.

    Rounds and attempts count from the last fit, and the rest from the last round. An attempt is one
    reweighted posterior. Fresh chains may free a stuck one, but two sets that end unmixed show a
    harder posterior. Chains also stop early, once the length that they would need is hopeless.
    """

    fineness: int = 4
    location_degree: int = HIGHEST_DEGREE
    rounds: int = 8
    attempts: int = 3
    unmixed_attempts: int = 2
    adaptations: int = 4
    chain_length: int = 20_000
    hopeless_length: int = 100_000

    def explain(self, limit: str) -> str:
        """Why a run that failed did no more."""
        return {
            "fineness": "The run could not refine its frequency nodes further.",
            "rounds": f"The run stopped after round {self.rounds}. Raise [training] max_rounds.",
            "attempts": f"The run stopped at its limit of {self.attempts} attempts.",
            "unmixed_attempts": f"The run stopped after {self.unmixed_attempts} sets of chains "
            f"that could not mix in {self.chain_length:,} transitions.",
        }[limit]


@dataclass(frozen=True)
class Remedy:
    """If a check that it `cures` fails, and any that it `needs` too, the run goes back to a stage.

    It is used only while each of its `limits`, which are fields of `Budget`, has room.
    """

    name: str
    cures: tuple[str, ...]
    restart: Stage
    limits: tuple[str, ...]
    apply: Callable[[Effort], Effort] = lambda effort: effort
    needs: tuple[str, ...] = ()


_OF_AN_ATTEMPT = (
    "importance_efficiency",
    "pareto_k",
    "outside_training_region",
    "effective_sample_size",
    "r_hat",
    "divergences",
    "simulator_failures",
)
_OF_A_ROUND = "tempered_tests", "tempered_outside", "tempered_error"
_FOR_A_ROUND = "unmixed_attempts", "attempts", "rounds"

#: The first that applies is taken.
REMEDIES = (
    Remedy(
        "finer nodes",
        cures=("node_error", "dense_likelihood_error"),
        restart="fit",
        limits=("fineness",),
        apply=lambda effort: replace(effort, fineness=2 * effort.fineness),
    ),
    Remedy(
        "a higher degree",
        cures=_OF_AN_ATTEMPT,
        restart="learn",
        limits=(*_FOR_A_ROUND, "location_degree"),
        apply=lambda effort: replace(effort, architecture=effort.architecture.finer()),
        needs=("location_residual",),
    ),
    Remedy("another round", (*_OF_A_ROUND, *_OF_AN_ATTEMPT), "learn", _FOR_A_ROUND),
    # k is noisy, and a few more draws where the network is wrong usually mend it.
    Remedy("another round", ("pareto_k",), "learn", ("unmixed_attempts", "rounds")),
    Remedy("more adaptation", ("slow_mixing",), "adapt", ("adaptations",)),
    Remedy("longer chains", ("shortfall",), "sample", ("chain_length", "hopeless_length")),
)
