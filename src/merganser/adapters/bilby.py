"""A model, or a result, for bilby.

>>> result = bilby.run_sampler(Likelihood(model), priors(model), sampler="dynesty")
"""

import bilby
import jax
import numpy as np
from bilby.core import prior as shapes

from merganser.output.result import Result
from merganser.output.summary import prior_from
from merganser.parameters.prior import Marginal, Prior
from merganser.surrogate.model import Model, Parameters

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
    return _priors(model.prior)


def to_result(result: Result) -> bilby.result.Result:
    """Under merganser's names. Likelihoods and the evidence are ratios to noise alone."""
    summary = result.summary
    draws = result.to_dataframe().rename(columns={"log_likelihood_ratio": "log_likelihood"})
    prior = prior_from(summary)
    draws = draws.assign(**prior.in_range({name: draws[name].to_numpy() for name in prior.free}))
    free = [name for name in prior.free if np.ptp(draws[name])]
    return bilby.result.Result(
        label="merganser",
        outdir=str(result.folder),
        sampler="merganser",
        search_parameter_keys=free,
        fixed_parameter_keys=[name for name in prior.space.names if name not in free],
        parameter_labels=free,
        parameter_labels_with_unit=free,
        priors=_priors(prior),
        posterior=draws,
        log_evidence=summary["log_bayes_factor"],
        log_evidence_err=summary["log_bayes_factor_error"],
        log_noise_evidence=0.0,
        log_bayes_factor=summary["log_bayes_factor"],
        use_ratio=True,
        meta_data={"merganser": {key: summary[key] for key in ("verdict", "reasons", "versions")}},
    )


def _priors(prior: Prior) -> shapes.PriorDict:
    return shapes.PriorDict({name: _prior(name, marginal) for name, marginal in prior.items()})


def _prior(name: str, marginal: Marginal) -> shapes.Prior:
    low, high = float(marginal.low), float(marginal.high)
    if marginal.fixed:
        return shapes.DeltaFunction(low, name)
    if marginal.shape not in _SHAPES:
        values = np.geomspace(low, high, 4096)
        return shapes.Interped(values, np.exp(marginal.log_density(values)), low, high, name)
    boundary = "periodic" if marginal.period and marginal.isotropic else None
    return _SHAPES[marginal.shape](minimum=low, maximum=high, name=name, boundary=boundary)
