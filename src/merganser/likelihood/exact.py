"""The exact posterior, as a sampler's target. Its log-likelihood is (d|h) − (h|h)/2."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from merganser.likelihood.simulator import Simulator, waveform_binary
from merganser.parameters.coordinates import Position
from merganser.parameters.reparameterizations import Reparameterizations
from merganser.sampling.target import Density, Target


class ExactTarget(Target):
    """The simulator's likelihood. Its gradient would take a minute to compile, so none is used."""

    differentiable: ClassVar[bool] = False
    simulator: Simulator

    @property
    def atlas(self) -> Reparameterizations:
        return self.simulator.atlas

    def __call__(self, position: Position) -> Density:
        return _exact(self.simulator, position)


# The sampler calls a target in several places; this is traced once for all of them.
@jax.jit
def _exact(simulator: Simulator, position: Position) -> Density:
    binary, atlas = waveform_binary(simulator.coordinates, position), simulator.atlas
    fit = simulator.observe(position, simulator.binning.traced(binary, simulator.frequency))
    turns = atlas.sheet_factors(simulator.waveform)
    others = [
        simulator.project(fit.factors, fit.located.delay, turn)
        for turn in np.repeat(turns[1:], simulator.binning.counts, axis=1)
        if (turns != 1).any()
    ]
    each = [simulator.log_likelihood(x) + simulator.gain(x) for x in (fit.signal, *others)]
    return Density(atlas.log_priors(position, fit.located.source), jnp.array(each))
