"""A model for Eryn. Its coordinates are the model's `free` parameters, in that order.

>>> ensemble = sampler(model, walkers=32)
>>> ensemble.run_mcmc(start(model, 32, np.random.default_rng(0)), 2000, burn=500)
"""

from typing import Any

import jax
import numpy as np
from eryn.ensemble import EnsembleSampler
from eryn.prior import ProbDistContainer
from jaxtyping import Float

from merganser.arrays import Host
from merganser.parameters.prior import Marginal
from merganser.runtime import in_batches
from merganser.surrogate.model import Model


def sampler(model: Model, walkers: int, **options: Any) -> EnsembleSampler:
    """`options`, such as moves and tempering, go to `EnsembleSampler`."""
    batch = jax.jit(jax.vmap(model.log_likelihood_of_array))

    def log_likelihood(rows: Float[Host, "rows free"]) -> Float[Host, " rows"]:
        # Eryn leaves out the walkers beyond the prior, and wants a finite stand-in for −∞.
        return np.maximum(in_batches(batch, rows, size=walkers), -1e300)

    marginals = [_Marginal(model.prior[name]) for name in model.free]
    priors = ProbDistContainer(dict(enumerate(marginals)))
    return EnsembleSampler(
        walkers, len(marginals), log_likelihood, priors, vectorize=True, **options
    )


def start(
    model: Model, walkers: int, rng: np.random.Generator, temperatures: int = 1
) -> Float[Host, "temperatures walkers 1 free"]:
    """Walkers around the peaks."""
    draws = np.column_stack(list(model.draw(temperatures * walkers, rng).values()))
    return rng.permutation(draws).reshape(temperatures, walkers, 1, -1)


class _Marginal:
    """What Eryn asks of a distribution."""

    def __init__(self, marginal: Marginal) -> None:
        self._marginal, self._log_prob = marginal, jax.jit(lambda x: marginal.log_prob(x))

    def logpdf(self, values: Host) -> Host:
        return np.asarray(self._log_prob(values))

    def rvs(self, size: int | tuple[int, ...] = 1) -> Host:
        return self._marginal.quantile(np.random.random(size))  # noqa: NPY002 - as Eryn seeds it
