"""Fitting a stored model to one merger's data, spectrum and gaps, with no training.

A location layer in Gaussian noise is narrowed to the merger: it keeps the usual number of nodes,
and gets principal components of its own. Any other flow needs the summaries that it was trained on.
"""

from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Float

from merganser.analysis.basis import NodeBasis
from merganser.analysis.climb import Fit, Foothold, Peaks
from merganser.analysis.learning import RANK_STEP
from merganser.analysis.likelihoods import NeuralTarget, summarise_data
from merganser.analysis.model import Model
from merganser.analysis.nodes import Nodes, Reference
from merganser.analysis.prior import Prior
from merganser.analysis.simulator import CountingSimulator, Simulated, Simulator
from merganser.arrays import Host
from merganser.data.segment import Segment
from merganser.neural.pca import Projection, principal_components
from merganser.neural.surrogate import Architecture, Design, training_region


def foothold_on(model: Model, segment: Segment, fit: Fit, prior: Prior) -> Foothold:
    """On the model's nodes and in its coordinates, under the segment's conditioning."""
    assert model.nodes
    nodes, trained = replace(model.nodes, span=segment.span), model.simulator
    if _narrows(model):
        reference = Reference(fit.waveform, fit.source.binary, fit.arrival, fit.snr)
        own = Nodes.place(segment, reference, float(nodes.frequency[0]))
        nodes = replace(own, frequency=nodes.frequency[own.nearest(nodes)])
    basis = NodeBasis.build(segment, nodes)
    chart = replace(trained.chart, prior=prior, snr=fit.chart.snr)
    simulator = replace(Simulator.build(segment, chart, basis), sweeps=trained.sweeps)
    if not _narrows(model):
        simulator = replace(simulator, sensitivity=trained.sensitivity)
    start = simulator.place(jax.tree.map(np.atleast_1d, fit.source))[0]
    return Foothold(CountingSimulator(simulator), basis, start)


def fitted(
    model: Model,
    peaks: Peaks,
    near: Simulated,
    weights: Float[Host, " rows"],
    architecture: Architecture,
) -> NeuralTarget:
    """The model's likelihood of the peaks' data, around some weighted simulations."""
    simulator, target = peaks.simulator, model.likelihood
    target = replace(target, chart=simulator.chart, home=target.chart)
    emulator, surrogate = target.emulator, target.surrogate
    if _narrows(model):
        assert model.nodes
        nodes, own = replace(model.nodes, span=peaks.basis.nodes.span), peaks.basis.nodes
        kept, best = own.nearest(nodes), simulator(np.asarray(simulator.chart.centre)[None])
        centre = jax.tree.map(lambda rows: rows[0], best.located)
        emulator = emulator.narrowed(simulator, kept, nodes.carrier[kept] / own.carrier, centre)
        signals, tolerance = np.asarray(near.signal), architecture.pca_tolerance
        compress = principal_components(signals, weights, tolerance, RANK_STEP)[0]
        standardise, radius = training_region(target.contexts(near), weights)
        surrogate = replace(surrogate, standardise=standardise, radius=radius, identity=True)
    else:
        compress = _rewhitened(model, simulator)
    summary, offset = summarise_data(compress, simulator.data)
    return replace(
        target,
        emulator=emulator.onto(simulator, compress),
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
    best = np.asarray(simulator.chart.centre)[None]
    components = np.reshape(old.matrix, (*trained.matrix.shape[:2], -1))
    rewhitened = simulator.matrix.mT @ np.linalg.pinv(trained.matrix, 1e-12).mT @ components
    left, _, right = np.linalg.svd(rewhitened.reshape(old.matrix.shape), full_matrices=False)
    axes = left @ right
    here, there = (x(best).signal[0] for x in (simulator, replace(trained, chart=simulator.chart)))
    return Projection(here - axes @ old(there), axes)
