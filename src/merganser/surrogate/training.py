"""From simulations to a neural likelihood."""

from functools import partial

import jax
import numpy as np
from jaxtyping import Float

from merganser.arrays import Array, Host
from merganser.likelihood.simulator import Simulated, Simulator
from merganser.neural.location import SCHEDULE, Examples, Regression
from merganser.neural.pca import principal_components
from merganser.neural.surrogate import (
    Architecture,
    History,
    NoiseDraws,
    fit_plain_surrogate,
    fit_surrogate,
)
from merganser.parameters.coordinates import Coordinates
from merganser.runtime import in_batches
from merganser.surrogate.mean_model import MeanModel
from merganser.surrogate.neural_likelihood import NeuralTarget, contexts, summarise_data

#: The PCA's rank is this, doubled for higher modes and as needed. Each component costs a plain flow
#: some accuracy.
RANK_STEP, PLAIN_RANK_STEP = 48, 6
#: Another simulator differs little from the built-in one, so a low degree follows the difference.
CORRECTION_DEGREE, CORRECTION_TOLERANCE = 2, 0.1


def learn(
    simulator: Simulator,
    simulated: Simulated,
    weights: Float[Host, " rows"],
    architecture: Architecture,
    noise: NoiseDraws | None,
    rng: np.random.Generator,
) -> tuple[NeuralTarget, History]:
    """PCA, then the mean summary, then the flow for its errors and the noise.

    A plain flow gets no mean. It still needs the mean model, for the prior of a position.
    """
    coordinates, design, signals = (
        simulator.coordinates,
        architecture.design,
        np.asarray(simulated.signal),
    )
    usual = RANK_STEP * (1 + bool(simulator.waveform.higher_modes))
    step = usual if design == "located" else PLAIN_RANK_STEP
    compress, variance = principal_components(
        signals, weights, architecture.pca_tolerance, step, noise and noise.training
    )
    mean_model, location_losses = MeanModel.fit(
        simulator, simulated, weights, compress, architecture, rng
    )
    inputs, correction = contexts(design, mean_model, coordinates, simulated), None
    if design == "located":
        means = in_batches(partial(_means, mean_model, coordinates), simulated.position, size=512)
        errors = np.asarray(compress(signals) - means)
        if architecture.corrected:
            observed = contexts("observed", mean_model, coordinates, simulated)
            sizes = CORRECTION_DEGREE, architecture.location_width, architecture.depth
            schedule = architecture.schedule(SCHEDULE, "correction")
            correction, _ = Regression.fit(
                Examples(observed, errors, weights), sizes, CORRECTION_TOLERANCE, schedule, rng
            )
            errors -= in_batches(partial(_corrections, correction), observed, size=512)
        surrogate, flow_losses = fit_surrogate(
            compress, inputs, errors, weights, architecture, rng, noise
        )
    else:
        noisy = simulated.data is not None
        summaries = np.asarray(compress(signals if simulated.data is None else simulated.data))
        surrogate, flow_losses = fit_plain_surrogate(
            compress, inputs, summaries, noisy, weights, architecture, rng
        )
    summary, offset = summarise_data(compress, simulator.data)
    target = NeuralTarget(
        coordinates,
        mean_model,
        surrogate,
        summary,
        offset,
        np.array(bool(noise)),
        design,
        correction,
        error=simulator.error and simulator.error.of_summaries(compress.mean, compress.matrix),
    )
    return target, History(variance, location_losses, flow_losses)


@jax.jit
def _means(mean_model: MeanModel, coordinates: Coordinates, positions: Array) -> Array:
    return jax.vmap(mean_model, (None, 0))(coordinates, positions)[0][:, 0]


_corrections = jax.jit(jax.vmap(Regression.__call__, (None, 0)))
