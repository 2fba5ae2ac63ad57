"""A trained likelihood, as functions of the physical parameters."""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from merganser.arrays import Array, Host, Scalar
from merganser.errors import InputError
from merganser.likelihood.relative_binning import Nodes
from merganser.likelihood.simulator import Simulator
from merganser.lisa.source import Source
from merganser.neural.surrogate import History
from merganser.parameters.coordinates import Position
from merganser.parameters.prior import Prior
from merganser.sampling.modes import Modes
from merganser.sampling.target import restrict
from merganser.surrogate.neural_likelihood import OVERREACH, NeuralTarget

#: Values by the names of `Source`. Those that the prior fixes may be left out.
type Parameters = Mapping[str, Scalar]
#: In units of SNR². A signal like the true one, but opposite in sign, reaches −1.5.
FLOOR = 2.0


class Model(NamedTuple):
    """A trained likelihood, the simulator behind it, its peaks, its training record and its nodes.

    A model from `train` has seen no data, and so has no peaks. If its prior is wide, its signals
    are not `resolved` until it is fitted to one merger.

    >>> model = merganser.load_model("runs/first/model.h5")
    >>> value, gradient = jax.jit(jax.value_and_grad(model.log_likelihood))(parameters)
    """

    likelihood: NeuralTarget
    simulator: Simulator
    history: History
    modes: Modes | None
    nodes: Nodes
    resolved: bool = True

    @property
    def prior(self) -> Prior:
        return self.likelihood.coordinates.prior

    @property
    def free(self) -> list[str]:
        """The names of the parameters that the prior does not fix."""
        return self.prior.free

    def log_likelihood(self, parameters: Parameters) -> Float[Array, ""]:
        """(d|h) − (h|h)/2 of one source, in pure JAX. It is −∞ outside the prior.

        Beyond the training region it is a floor that slopes toward the region, far below any fit.
        A nested sampler can then count that part of the prior.
        """
        if self.modes is None:
            raise InputError(
                "A model from `train` has no data. Load the model.h5 of `infer --model` instead."
            )
        value, reach, in_prior = self._evaluate(parameters)
        floor = -FLOOR * self.likelihood.coordinates.snr**2 * (1 + jnp.log1p(reach))
        return restrict(jnp.where(reach < OVERREACH, value, floor), in_prior)

    def log_likelihood_of_array(self, values: Float[Array, " free"]) -> Float[Array, ""]:
        """The same, from the `free` parameters in their order."""
        return self.log_likelihood(dict(zip(self.free, values, strict=True)))

    def log_prior(self, parameters: Parameters) -> Float[Array, ""]:
        """The normalised density of the free parameters, in pure JAX."""
        values = self.source(parameters)._asdict()
        return sum((self.prior[name].log_prob(values[name]) for name in self.free), jnp.zeros(()))

    def covers(self, parameters: Parameters) -> Bool[Array, ""]:
        """Whether a source lies in the prior and in the training region."""
        _, reach, in_prior = self._evaluate(parameters)
        return (reach < OVERREACH) & in_prior

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, Float[Host, " count"]]:
        """Free parameters that the model covers: from around its peaks, or else from its prior."""
        if self.modes is None:
            values = self.prior.draws(count, rng)
        else:
            tried = self.simulator(self.modes.draw(self.likelihood.atlas, 16 * count, 1.0, rng)[0])
            usable = (self.likelihood.reach(tried) < 1) & (tried.log_prior > -np.inf)
            height = np.where(usable, tried.log_likelihood + rng.gumbel(size=len(usable)), -np.inf)
            values = tried.located.source.take(np.argsort(-height)[:count])._asdict()
        return self.prior.in_range({name: values[name] for name in self.free})

    def source(self, parameters: Parameters) -> Source:
        """Every parameter, with the fixed ones from the prior."""
        if missing := [name for name in self.free if name not in parameters]:
            raise InputError(f"The parameters lack {', '.join(missing)}. Give each of {self.free}.")
        values = {name: x.low if x.fixed else parameters[name] for name, x in self.prior.items()}
        return Source(**{name: jnp.asarray(value, float) for name, value in values.items()})

    def position(self, parameters: Parameters) -> Position:
        """The observed coordinates that merganser's own chains move in."""
        target, source = self.likelihood, self.source(parameters)
        pivot = target.mean_model.pivot(*target.at_home(target.coordinates.place(source)))
        return target.coordinates.place(source, pivot)

    def _evaluate(self, parameters: Parameters) -> tuple[Array, Array, Array]:
        """The network's value, the distance into its training region, and whether in the prior."""
        values, prior = self.source(parameters)._asdict(), self.prior
        inside = {name: x.holds(values[name]) for name, x in prior.items()}
        # Beyond its range a parameter may have no waveform, and then there would be no gradient.
        values = {
            name: jnp.where(inside[name], values[name], x.nearest(values[name]))
            for name, x in prior.items()
        }
        value, reach, _ = self.likelihood.log_likelihoods(self.position(values), sheets=1)
        return value[0], jnp.ravel(reach)[0], jnp.array(list(inside.values())).all()
