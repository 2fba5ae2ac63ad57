"""Convergence of independent chains, by rank-normalised split statistics (arXiv:1903.08008)."""

from typing import NamedTuple

import blackjax
import jax
import numpy as np
from jaxtyping import Float

from merganser.arrays import Array, Host
from merganser.runtime import in_batches


class Convergence(NamedTuple):
    """The bulk effective sample size and R-hat of each variable."""

    effective_sample_size: Float[Array, " n"]
    r_hat: Float[Array, " n"]


def convergence(draws: Float[Host, "chains draws n"]) -> Convergence:
    return in_batches(_convergence, np.moveaxis(draws, 2, 0), size=1)


@jax.jit
@jax.vmap
def _convergence(draws: Float[Array, "chains draws"]) -> tuple[Array, Array]:
    return Convergence(blackjax.diagnostics.ess_bulk(draws), blackjax.diagnostics.rhat(draws))
