"""All that the stages know of a source model, which may have any parameters."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import jax
import numpy as np
from jaxtyping import Float

from merganser.arrays import Array, Host
from merganser.inference.checks import Check
from merganser.inference.resumable import Steps
from merganser.neural.surrogate import Architecture, History
from merganser.parameters.prior import Prior
from merganser.parameters.space import ParameterSpace
from merganser.sampling.modes import Modes
from merganser.sampling.target import Target

type Likelihood = Literal["neural", "exact"]


@dataclass(frozen=True)
class Effort:
    """How much each stage does, and what the run must deliver. `fineness` multiplies the nodes."""

    simulations: int = 4096
    chains: int = 64
    effective_samples: int = 10_000
    architecture: Architecture = field(default_factory=Architecture)
    likelihood: Likelihood = "neural"
    fineness: int = 1


class Simulations(Protocol):
    """A named tuple of arrays, with a row for each position. A failed row's likelihood is NaN."""

    @property
    def signal(self) -> Float[Array, "rows size"]: ...
    @property
    def log_likelihood(self) -> Float[Array, " rows"]: ...
    @property
    def log_prior(self) -> Float[Array, " rows"]: ...
    @property
    def excess(self) -> Float[Array, "rows parameters"]: ...


class Signals(NamedTuple):
    """Each draw's signal, as `weights` of a few time series."""

    weights: Float[Host, "rows terms"]
    series: Float[Host, "channels terms samples"]


class Draws(NamedTuple):
    """What a result reports of each draw: the `variables` of a space, and other `statistics`.

    Draws that will be joined to another merger's keep their `signals`.
    """

    space: ParameterSpace
    variables: dict[str, Float[Host, " rows"]]
    statistics: dict[str, Host]
    signals: Signals | None = None


@dataclass(frozen=True, kw_only=True)
class Problem[Simulated: Simulations, Learned: Target](ABC):
    """A posterior whose peaks have been found.

    `exact` is its exact target, and `checks` and `goals` are those of its best fit. Training sets
    are `breadth` times as wide as usual. A network `improves` with more of them unless it is
    stored, or has no likelihood to be compared with. `unverified` says why nothing can verify it,
    and `better_network` what the user can do about a poor one.
    """

    #: The two type parameters, which are the formats of checkpoints.
    simulated_kind: ClassVar[Any]
    learned_kind: ClassVar[Any]

    prior: Prior
    exact: Target
    modes: Modes
    snr: float
    checks: list[Check] = field(default_factory=list)
    goals: list[Check] = field(default_factory=list)
    breadth: float = 1.0
    improves: bool = True
    unverified: str = ""
    better_network: str = "Raise [training] simulations, or use --likelihood exact."

    @abstractmethod
    def first_set(self, count: int, width: float, rng: np.random.Generator) -> Simulated:
        """At most `count` simulations to train on, over `width` times the modes' own widths."""

    @abstractmethod
    def simulate(self, positions: Float[Host, "rows n"], training: bool) -> Simulated:
        """For `learn` if they are for `training`, and otherwise to reweight by."""

    @abstractmethod
    def learn(
        self,
        simulated: Simulated,
        weights: Float[Host, " rows"],
        architecture: Architecture,
        rng: np.random.Generator,
    ) -> tuple[Learned, History]:
        """A neural likelihood of the data."""

    @abstractmethod
    def reach(self, target: Learned, simulated: Simulated) -> Float[Host, " rows"]:
        """Distances from the centre of the training region, over its radius."""

    @abstractmethod
    def reference(self, target: Target, simulated: Simulated) -> Float[Host, " rows"] | None:
        """The log-likelihood that a target stands in for, if there is one."""

    @abstractmethod
    def describe(self, simulated: Simulated) -> Draws:
        """The draws as a result reports them."""

    @abstractmethod
    def verify(self, target: Target, draws: Draws, steps: Steps) -> list[Check]:
        """The checks that only this model has."""


def take[Rows](simulated: Rows, rows: Host) -> Rows:
    return jax.tree.map(lambda column: column[rows], simulated)
