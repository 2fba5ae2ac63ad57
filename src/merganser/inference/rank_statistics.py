"""Where true values fall in their posteriors, and whether that is uniform over many sources."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from merganser.data.segment import Segment
from merganser.inference.posterior import Posterior
from merganser.lisa.source import Source
from merganser.lisa.waveform import Waveform
from merganser.parameters.prior import Prior


def truth_ranks(
    truth: Source, posterior: Posterior, prior: Prior, segment: Segment, waveform: Waveform
) -> dict[str, float]:
    """The share of draws below the truth, in each free parameter and in the log-likelihood."""
    ranks = {
        name: float(np.mean(draws < value))
        for name, marginal, draws, value in zip(
            Source._fields, prior, posterior.sources, truth, strict=True
        )
        if not marginal.fixed
    }
    # Counting from one draw takes out any constant between the dense and the fast likelihood.
    true, first = (segment.log_likelihood(x, waveform) for x in (truth, posterior.sources.take(0)))
    above_first = posterior.log_likelihood - posterior.log_likelihood[0]
    return ranks | {"log_likelihood": float(np.mean(above_first < true - first))}


def p_values(ranks: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """Kolmogorov–Smirnov tests of uniformity."""
    return {name: float(stats.kstest(values, "uniform").pvalue) for name, values in ranks.items()}


def combined_p_value(each: Mapping[str, float]) -> float:
    """The smallest times their number, which holds however the ranks are correlated."""
    return min(1.0, len(each) * min(each.values()))
