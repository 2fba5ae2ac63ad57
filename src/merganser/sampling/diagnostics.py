"""Convergence of independent chains, by rank-normalised split statistics (arXiv:1903.08008)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.diagnostics import effective_sample_size, potential_scale_reduction
from jaxtyping import Float
from scipy import special

from merganser.arrays import Array, Host
from merganser.parallel import on_threads


class Convergence(NamedTuple):
    """The bulk effective sample size and R-hat of each variable."""

    effective_sample_size: Float[Array, " n"]
    r_hat: Float[Array, " n"]


def convergence(draws: Float[Host, "chains draws n"]) -> Convergence:
    """BlackJAX's `ess_bulk` and `rhat`, but ranked by NumPy, whose sort is far faster."""
    half = draws.shape[1] // 2

    def of_variable(rows: Host) -> tuple[Array, Array]:
        split = np.concatenate([rows[:, :half], rows[:, half : 2 * half]])
        return _statistics(_normal_scores(split), _normal_scores(np.abs(split - np.median(split))))

    each = on_threads(of_variable, np.moveaxis(draws, 2, 0))
    return Convergence(*np.array(jax.device_get(each)).T)


def _normal_scores(draws: Float[Host, "chains draws"]) -> Float[Host, "chains draws"]:
    """Equal draws share their mean rank, and NaN stays NaN."""
    _, inverse, counts = np.unique(draws, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return special.ndtri((ranks - 3 / 8) / (draws.size + 1 / 4))[inverse] + 0 * draws


@jax.jit
def _statistics(bulk: Array, tail: Array) -> tuple[Array, Array]:
    r_hat = jnp.maximum(potential_scale_reduction(bulk), potential_scale_reduction(tail))
    return effective_sample_size(bulk), r_hat
