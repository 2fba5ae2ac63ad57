"""A model for NumPyro.

>>> kernel = NUTS(posterior(model), init_strategy=start(model, rng), dense_mass=True)
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import numpyro
from numpyro import distributions
from numpyro.infer import init_to_value

from merganser.surrogate.model import Model


def posterior(model: Model) -> Callable[[], None]:
    """A NumPyro model with one site for each free parameter."""

    def sites() -> None:
        parameters = {}
        for name in model.free:
            marginal = model.prior[name]
            support = distributions.constraints.interval(marginal.low, marginal.high)
            parameters[name] = numpyro.sample(name, distributions.ImproperUniform(support, (), ()))
        numpyro.factor("prior", model.log_prior(parameters))
        numpyro.factor("likelihood", model.log_likelihood(parameters))

    return sites


def start(model: Model, rng: np.random.Generator) -> Any:
    """An `init_strategy` near the peak, for the model covers little of a wide prior."""
    return init_to_value(values={name: x[0] for name, x in model.draw(16, rng).items()})
