"""What an analysis found, and the verdict that follows."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from merganser.inference.checks import Check, failures
from merganser.inference.own_simulator import Calls
from merganser.inference.posterior import Posterior
from merganser.maximize.multistart import Fit
from merganser.surrogate.model import Model

type Verdict = Literal["passed", "failed", "unverified", "no_source"]

NO_SOURCE = (
    "No merger stands out of the noise and the glitches, at the times asked for. "
    "`merganser search` lists what the whole file holds; check --time and [data] band."
)


class Applied(NamedTuple):
    """A remedy, and the check or goal that called for it."""

    remedy: str
    check: Check


class Weighed(NamedTuple):
    """A family's weight, and its evidence: "sampled", or from its "peaks" or "best_fit"."""

    name: str
    weight: float
    log_bayes_factor: float
    method: str


@dataclass(frozen=True)
class Findings:
    """There are no checks without a source, and no posterior if it lies far outside the prior.

    `stopped_by` names what ended the refinement, and `stop_note` says it in words. `unverified` is
    the reason why nothing could verify the posterior, if that is so. `fit` and `model` are those of
    the family with the most weight. `widening` is what waveform error does to each variable,
    and `error_probability` its weight, where it was allowed for.
    """

    checks: list[Check]
    posterior: Posterior | None = None
    unverified: str = ""
    simulator_calls: int = 0
    rounds: int = 0
    remedies: tuple[Applied, ...] = ()
    stopped_by: str = "no_source"
    stop_note: str = ""
    model: Model | None = None
    own_calls: Calls | None = None
    fit: Fit | None = None
    waveforms: tuple[Weighed, ...] = ()
    error_probability: float | None = None
    widening: dict[str, float] = field(default_factory=dict)

    @property
    def verdict(self) -> Verdict:
        if failures(self.checks):
            return "failed"
        return "no_source" if not self.posterior else "unverified" if self.unverified else "passed"

    @property
    def reasons(self) -> list[str]:
        reasons = {
            "failed": [*(check.advice for check in failures(self.checks)), self.stop_note],
            "no_source": [NO_SOURCE],
            "unverified": [self.unverified],
        }
        return list(dict.fromkeys(filter(None, reasons.get(self.verdict, []))))
