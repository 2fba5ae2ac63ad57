"""A model for bilby.

>>> result = bilby.run_sampler(Likelihood(model), priors(model), sampler="dynesty")
"""

import bilby
import jax
import numpy as np
from bilby.core import prior as shapes

from merganser.analysis.model import Model, Parameters
from merganser.analysis.prior import Marginal

_SHAPES = {
    "uniform": shapes.Uniform,
    "log_uniform": shapes.LogUniform,
    "sine": shapes.Sine,
    "cosine": shapes.Cosine,
}


class Likelihood(bilby.Likelihood):
    """The ratio to noise alone, so that bilby's evidence is the Bayes factor."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._free, self._function = model.free, jax.jit(model.log_likelihood_of_array)

    def log_likelihood(self, parameters: Parameters) -> float:
        return float(self._function(np.array([parameters[name] for name in self._free])))

    def noise_log_likelihood(self) -> float:
        return 0.0


def priors(model: Model) -> shapes.PriorDict:
    """The model's own prior, under merganser's names."""
    return shapes.PriorDict({name: _prior(name, x) for name, x in model.prior._asdict().items()})


def _prior(name: str, marginal: Marginal) -> shapes.Prior:
    low, high = float(marginal.low), float(marginal.high)
    if marginal.fixed:
        return shapes.DeltaFunction(low, name)
    if marginal.shape not in _SHAPES:
        values = np.geomspace(low, high, 4096)
        return shapes.Interped(values, np.exp(marginal.log_density(values)), low, high, name)
    boundary = "periodic" if marginal.period and marginal.isotropic else None
    return _SHAPES[marginal.shape](minimum=low, maximum=high, name=name, boundary=boundary)
