"""Fitting a stored model to one merger's data, spectrum and gaps, with no training.

A location layer in Gaussian noise is narrowed to the merger: it keeps the usual number of nodes,
and gets principal components of its own. Any other flow needs the summaries that it was trained on.
"""

from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.data.segment import Segment
from merganser.likelihood.relative_binning import Nodes, Reference
from merganser.likelihood.simulator import CountingSimulator, Simulated, Simulator
from merganser.likelihood.whitened_basis import WhitenedBasis
from merganser.maximize.multistart import Fit, Peaks, Start
from merganser.neural.pca import Projection, principal_components
from merganser.neural.surrogate import Architecture, Design, training_region
from merganser.parameters.prior import Prior
from merganser.surrogate.model import Model
from merganser.surrogate.neural_likelihood import NeuralTarget, summarise_data
from merganser.surrogate.training import RANK_STEP


def start_on_model(model: Model, segment: Segment, fit: Fit, prior: Prior) -> Start:
    """On the model's nodes and in its coordinates, under the segment's conditioning."""
    nodes, trained = replace(model.nodes, span=segment.span), model.simulator
    if _narrows(model):
        reference = Reference(fit.waveform, fit.source.binary, fit.arrival, fit.snr)
        own = Nodes.place(segment, reference, float(nodes.frequency[0]))
        nodes = replace(own, frequency=nodes.frequency[own.nearest(nodes)])
    basis = WhitenedBasis.build(segment, nodes)
    coordinates = replace(trained.coordinates, prior=prior, snr=fit.coordinates.snr)
    simulator = replace(Simulator.build(segment, coordinates, basis), sweeps=trained.sweeps)
    if not _narrows(model):
        simulator = replace(simulator, sensitivity=trained.sensitivity)
    start = simulator.place(jax.tree.map(np.atleast_1d, fit.source))[0]
    return Start(CountingSimulator(simulator), basis, start)


def adapted(
    model: Model,
    peaks: Peaks,
    near: Simulated,
    weights: Float[Host, " rows"],
    architecture: Architecture,
) -> NeuralTarget:
    """The model's likelihood of the peaks' data, around some weighted simulations."""
    simulator, target = peaks.simulator, model.likelihood
    target = replace(target, coordinates=simulator.coordinates, home=target.coordinates)
    mean_model, surrogate = target.mean_model, target.surrogate
    if _narrows(model):
        nodes, own = replace(model.nodes, span=peaks.basis.nodes.span), peaks.basis.nodes
        kept, best = own.nearest(nodes), simulator(np.asarray(simulator.coordinates.centre)[None])
        centre = jax.tree.map(lambda rows: rows[0], best.located)
        mean_model = mean_model.narrowed(simulator, kept, nodes.carrier[kept] / own.carrier, centre)
        signals, tolerance = np.asarray(near.signal), architecture.pca_tolerance
        compress = principal_components(signals, weights, tolerance, RANK_STEP)[0]
        standardise, radius = training_region(target.contexts(near), weights)
        surrogate = replace(surrogate, standardise=standardise, radius=radius, identity=True)
    else:
        compress = _rewhitened(model, simulator)
    summary, offset = summarise_data(compress, simulator.data)
    return replace(
        target,
        mean_model=mean_model.onto(simulator, compress),
        surrogate=replace(surrogate, compress=compress),
        summary=summary,
        offset=offset,
    )


def narrows(design: Design, learned_noise: bool) -> bool:
    """Whether a model is narrowed to each merger."""
    return design == "located" and not learned_noise


def _narrows(model: Model) -> bool:
    return narrows(model.likelihood.design, bool(model.likelihood.learned_noise))


def _rewhitened(model: Model, simulator: Simulator) -> Projection:
    """The model's components, whitened anew and made orthonormal again with the least turn.

    The best fit keeps its summary, for a plain flow has no other mean.
    """
    trained, old = model.simulator, model.likelihood.surrogate.compress
    best = np.asarray(simulator.coordinates.centre)[None]
    components = np.reshape(old.matrix, (*trained.matrix.shape[:2], -1))
    rewhitened = simulator.matrix.mT @ np.linalg.pinv(trained.matrix, 1e-12).mT @ components
    left, _, right = np.linalg.svd(rewhitened.reshape(old.matrix.shape), full_matrices=False)
    axes = left @ right
    here, there = (
        x(best).signal[0] for x in (simulator, replace(trained, coordinates=simulator.coordinates))
    )
    return Projection(here - axes @ old(there), axes)
