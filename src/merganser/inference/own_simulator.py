"""A user's NumPy simulator in the place of the built-in one, which still gives the coordinates."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.data.recording import Recording
from merganser.data.segment import Segment
from merganser.errors import InputError
from merganser.likelihood.simulator import Simulated, Simulator
from merganser.likelihood.whitened_basis import WhitenedBasis
from merganser.lisa.source import Source
from merganser.maximize.multistart import Fit, refit
from merganser.parallel import Spread, gathered, in_turn
from merganser.parameters.prior import Prior

CALLS_AT_ONCE = 64
#: The best fit follows the simulator until its signal moves by less than this SNR².
SETTLED, MOST_STEPS = 0.5, 6


@dataclass(frozen=True)
class OwnSimulator:
    """`function(parameters, times)` gives A and E, as an array of shape (2, len(times)).

    The parameters are a dictionary of floats in the LDC's conventions, and the times are
    mission times (s). A `noisy` function gives signal plus noise, and takes a NumPy `Generator`
    as its third argument.

    >>> merganser.infer("sangria.h5", "runs/own", simulator=OwnSimulator(my_tdi))
    """

    function: Callable[..., Host]
    noisy: bool = False


@dataclass
class Calls:
    """How many calls were made, and what each failed one said."""

    count: int = 0
    failures: list[str] = field(default_factory=list)


class _Output(NamedTuple):
    """One call in the basis of the nodes, with its dense log-likelihood. NaN if it failed."""

    coordinates: Float[Host, " size"]
    log_likelihood: float
    failure: str = ""


class OwnCalls:
    """The built-in simulator's results, with the signal and the likelihood of the user's.

    Of a noisy simulator only the data are taken. Masses and spins outside the prior are not tried.
    """

    def __init__(
        self,
        built_in: Simulator,
        own: OwnSimulator,
        segment: Segment,
        basis: WhitenedBasis,
        record: Calls,
        rng: np.random.Generator,
        spread: Spread = in_turn,
    ) -> None:
        self._built_in, self._run = built_in, partial(_run, own, segment, basis)
        self._noisy, self._record, self._rng, self._spread = own.noisy, record, rng, spread

    def __call__(self, positions: Float[Host, "rows n"], factors: bool = False) -> Simulated:
        fit, prior = self._built_in(positions, factors), self._built_in.coordinates.prior
        rows = np.flatnonzero(prior.intrinsic_excess(fit.excess) == 0)
        sources = map(Source._make, np.column_stack(fit.located.source)[rows].tolist())
        calls = list(zip(sources, self._rng.integers(2**63, size=len(rows)), strict=True))
        batches = [calls[i : i + CALLS_AT_ONCE] for i in range(0, len(calls), CALLS_AT_ONCE)]
        outputs = [x for batch in gathered(self._spread, self._run, batches) for x in batch]
        self._record.count += len(outputs)
        self._record.failures += [output.failure for output in outputs if output.failure]

        series, log_likelihood = np.full_like(fit.signal, np.nan), np.full(len(positions), np.nan)
        for row, output in zip(rows, outputs, strict=True):
            series[row], log_likelihood[row], _ = output
        if self._noisy:
            return fit._replace(data=series, log_likelihood=fit.log_likelihood + 0 * log_likelihood)
        return fit._replace(signal=series, log_likelihood=log_likelihood)


def follow(
    own: OwnSimulator, segment: Segment, fit: Fit, prior: Prior, record: Calls
) -> tuple[Segment, Fit]:
    """The data less what the simulator's best fit has beyond the built-in signal, and their fit.

    In those data the built-in model peaks where the user's does in the real ones.
    """
    for _ in range(MOST_STEPS):
        binary = fit.source.binary._asdict().items()
        inside = {name: float(np.clip(x, prior[name].low, prior[name].high)) for name, x in binary}
        source = fit.source._replace(**inside)
        record.count += 1
        try:
            signal = _call(own, source, segment, 0)
        except Exception as error:
            raise InputError(
                f"The simulator failed at the best fit, {source}: {error!r}"
            ) from error
        defect = np.zeros_like(segment.recording.channels)
        defect[:2] = signal - segment.signal(source, fit.waveform)
        shifted = segment.plus(Recording(segment.span, -defect, segment.instrument))
        before, fit = fit, refit(shifted, fit)
        if (segment.whiten(fit.signal(segment) - before.signal(segment)) ** 2).sum() < SETTLED:
            break
    return shifted, fit


def _run(
    own: OwnSimulator, segment: Segment, basis: WhitenedBasis, calls: list[tuple[Source, int]]
) -> list[_Output]:
    outputs = []
    for source, seed in calls:
        try:
            white = segment.whiten(_call(own, source, segment, seed))
        except Exception as error:  # A user's code may fail in any way, and the run goes on.
            outputs.append(_Output(np.full(1, np.nan), np.nan, repr(error)))
        else:
            log_likelihood = float(((segment.white - white / 2) * white).sum())
            outputs.append(_Output(basis.coordinates(white), log_likelihood))
    return outputs


def _call(own: OwnSimulator, source: Source, segment: Segment, seed: int) -> Float[Host, "2 size"]:
    extra = [np.random.default_rng(seed)] * own.noisy
    series = np.asarray(own.function(source._asdict(), segment.span.times, *extra))
    if series.shape != (shape := (2, segment.span.size)) or series.dtype.kind != "f":
        raise ValueError(
            f"A and E must be floats of shape {shape}, not {series.dtype} {series.shape}"
        )
    if not np.isfinite(series).all():
        raise ValueError("A or E is not finite")
    return series
