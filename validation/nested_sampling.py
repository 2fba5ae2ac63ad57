"""nautilus (arXiv:2306.16923) on the exact likelihood of Mojito's source 16, from the prior.

It shares the waveform, the response and the frequency nodes with the main job, and nothing else: it
samples the physical parameters. The sky position is fixed, which makes it five times as quick.
"""

import jax
import jax.numpy as jnp
import numpy as np
from nautilus import Sampler

from merganser.likelihood.relative_binning import Nodes, Reference
from merganser.likelihood.whitened_basis import WhitenedBasis
from merganser.lisa.ephemeris import FROM_ICRS
from merganser.lisa.frames import Angles, rotate
from merganser.lisa.response import tdi_spectrum
from merganser.lisa.source import Source
from merganser.lisa.waveform import BATCH
from merganser.output.summary import prior_from
from merganser.runtime import computing, in_batches
from tests import support

TIME, SKY = 107_352_990.0, rotate(Angles(4.681323, -1.279463, 0.0), FROM_ICRS)
CONFIG = {
    "noise": {"model": "analytic"},
    "prior": {
        "chirp_mass": [3.4e6, 4.6e6],
        "ecliptic_longitude": float(SKY.longitude),
        "ecliptic_latitude": float(SKY.latitude),
        "luminosity_distance": [2e5, 1.2e6],
        "coalescence_time": [TIME - 500, TIME + 1000],
    },
}
PERIODIC = "polarization", "phase"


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

    def sources(unit):
        values = {name: np.full(len(unit), each.low) for name, each in prior.items()}
        free = zip(prior.free, unit.T, strict=True)
        return Source.of(values | {name: np.asarray(prior[name].quantile(x)) for name, x in free})

    with computing():
        reference = Reference(waveform, best.binary, result.summary["time"], result.summary["snr"])
        log_likelihood = likelihood_of(segment, reference)
        sampler = Sampler(
            lambda unit: unit,
            lambda unit: log_likelihood(sources(unit)),
            n_dim=len(prior.free),
            n_live=1500,
            n_networks=1,
            n_batch=512,
            periodic=np.array([prior.free.index(name) for name in PERIODIC]),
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
