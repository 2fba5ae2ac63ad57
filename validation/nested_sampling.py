"""nautilus (arXiv:2306.16923) on the exact likelihood of Mojito's source 16, from the prior.

It shares the waveform, the response and the frequency nodes with the main job, and nothing else: it
samples the physical parameters, with the time taken at the constellation.
"""

import jax
import jax.numpy as jnp
import numpy as np
from nautilus import Sampler

from merganser.likelihood.relative_binning import Nodes, Reference
from merganser.likelihood.whitened_basis import WhitenedBasis
from merganser.lisa.frames import wave_basis
from merganser.lisa.response import tdi_spectrum
from merganser.lisa.source import Source
from merganser.lisa.waveform import BATCH
from merganser.output.summary import prior_from
from merganser.runtime import computing, in_batches
from tests import support

TIME = 107_352_990.0
CONFIG = {
    "noise": {"model": "analytic"},
    "prior": {
        "chirp_mass": [3e6, 5e6],
        "luminosity_distance": [2e5, 1.2e6],
        "coalescence_time": [TIME - 1500, TIME + 1500],
    },
}
PERIODIC = "polarization", "phase", "ecliptic_longitude"


def likelihood_of(segment, reference):
    nodes = Nodes.place(segment, reference, 1e-3)
    basis, binning, span = WhitenedBasis.build(segment, nodes), nodes.binning, segment.span
    data, orbit = (
        basis.coordinates(segment.white),
        segment.instrument.orbit(span.start - 1e6, span.end),
    )
    carrier, second = nodes.carrier, segment.instrument.second_generation

    @jax.jit
    @jax.vmap
    def log_likelihood(source, strain):
        pairs = binning.waveform.polarizations(source, source.polarization, source.phase)
        circular = np.repeat(np.eye(len(binning.counts)), binning.counts, axis=1)
        circular = pairs @ circular / source.luminosity_distance
        xyz = tdi_spectrum(source, strain, circular, nodes.frequency, orbit, second, span.start)
        ratio = segment.mixing @ xyz / carrier
        signal = jnp.vecmat(jnp.hstack([ratio.real, ratio.imag]), basis.matrix).ravel()
        return (data - signal / 2) @ signal

    def batch(sources):
        return log_likelihood(sources, binning.strains(sources.binary, nodes.frequency))

    return lambda sources: np.nan_to_num(in_batches(batch, sources, size=BATCH), nan=-np.inf)


def sample(data, result, waveform, checkpoint):
    """Equally weighted draws, with the evidence. A `result` gives the window and the nodes."""
    prior, draws = prior_from(result.summary), result.to_dataframe()
    best = Source.of(draws.loc[draws["log_likelihood_ratio"].idxmax()])
    start, end = result.summary["window"]
    segment = support.segment_of(support.read_recording(data).between(start - 1, end - 1))
    centre = segment.instrument.orbits.at(np.array([TIME]))[0][0].mean(axis=0)
    times, direction = prior["coalescence_time"], jax.jit(jax.vmap(wave_basis))

    def sources(unit):
        """Turning the time's range round by the travel time keeps the prior uniform."""
        values = {
            name: np.asarray(prior[name].quantile(x))
            for name, x in zip(Source._fields, unit.T, strict=True)
        }
        sky = values["ecliptic_longitude"], values["ecliptic_latitude"]
        travel = in_batches(direction, *sky, size=BATCH)[:, 0] @ centre
        time = (values["coalescence_time"] - travel - times.low) % (times.high - times.low)
        return Source.of(values | {"coalescence_time": times.low + time})

    with computing():
        reference = Reference(waveform, best.binary, result.summary["time"], result.summary["snr"])
        log_likelihood = likelihood_of(segment, reference)
        sampler = Sampler(
            lambda unit: unit,
            lambda unit: log_likelihood(sources(unit)),
            n_dim=len(Source._fields),
            n_live=3000,
            n_networks=2,
            n_batch=512,
            periodic=np.array([Source._fields.index(name) for name in PERIODIC]),
            vectorized=True,
            seed=0,
            filepath=checkpoint,
        )
        sampler.run(n_eff=10_000, discard_exploration=True)
        unit, log_weight, _ = sampler.posterior()
        weight = np.exp(log_weight - log_weight.max())
        rows = np.random.default_rng(0).choice(len(unit), 100_000, p=weight / weight.sum())
        found = sources(unit[rows])._asdict()
    return found | {"log_bayes_factor": sampler.log_z, "effective_sample_size": sampler.n_eff}
