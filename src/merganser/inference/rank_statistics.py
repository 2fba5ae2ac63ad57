"""Where true values fall in their posteriors, and whether that is uniform over many sources."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from merganser.data.segment import Segment
from merganser.inference.problem import Draws
from merganser.lisa.approximants import waveform_named
from merganser.lisa.source import Source
from merganser.lisa.waveform import Waveform
from merganser.parameters.prior import Prior


def truth_ranks(
    truth: Source, draws: Draws, prior: Prior, segment: Segment, waveform: Waveform
) -> dict[str, float]:
    """The share of draws below the truth, in each free parameter and in the log-likelihood.

    `waveform` is the truth's.
    """
    true = prior.in_range(truth._asdict())
    ranks = {name: float(np.mean(draws.variables[name] < true[name])) for name in prior.free}
    if np.isnan(float(truth.phase)):
        return ranks | {"phase": np.nan, "log_likelihood": np.nan}
    # Counting from one draw takes out any constant between the dense and the fast likelihood.
    first, fast = Source.of(draws.variables).take(0), draws.statistics["log_likelihood_ratio"]
    family = waveform_named(draws.statistics["waveform"][0])
    above_first = segment.log_likelihood(truth, waveform) - segment.log_likelihood(first, family)
    return ranks | {"log_likelihood": float(np.mean(fast - fast[0] < above_first))}


def p_values(ranks: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """Kolmogorov–Smirnov tests of uniformity."""
    return {name: float(stats.kstest(values, "uniform").pvalue) for name, values in ranks.items()}


def combined_p_value(each: Mapping[str, float]) -> float:
    """The smallest times their number, which holds however the ranks are correlated."""
    return min(1.0, len(each) * min(each.values()))
