"""The neural likelihood under bilby and NumPyro, beside merganser's own posterior.

These samplers move in physical parameters, where all 11 lie on a thin curved sheet with several
sky modes. So the example frees four, as for a source whose host galaxy and spins are known.
"""

from pathlib import Path

import bilby
import jax
import numpy as np
from numpyro.infer import MCMC, NUTS

import merganser
from merganser.adapters import bilby as for_bilby
from merganser.adapters import numpyro as for_numpyro

OUT = Path("runs/other-samplers")
KNOWN = {
    "chi_1": 0.3,
    "chi_2": -0.2,
    "inclination": 1.1,
    "polarization": 0.4,
    "phase": 2.0,
    "ecliptic_longitude": 3.5,
    "ecliptic_latitude": 0.3,
}
FREE = {"chirp_mass": 2e6, "mass_ratio": 0.5, "luminosity_distance": 2e5, "coalescence_time": 8e4}
RANGES = {
    "chirp_mass": [1.98e6, 2.02e6],
    "mass_ratio": [0.45, 0.55],
    "luminosity_distance": [1.9e5, 2.1e5],
    "coalescence_time": [79_995, 80_005],
}


def with_bilby(model, rng):
    bilby.core.utils.random.seed(int(rng.integers(2**31)))
    likelihood, priors = for_bilby.Likelihood(model), for_bilby.priors(model)
    options = {"nlive": 500, "sample": "unif", "bound": "multi", "check_point": False}
    result = bilby.run_sampler(
        likelihood, priors, outdir=OUT / "bilby", resume=False, clean=True, save=False, **options
    )
    difference = result.log_evidence - ours.summary["log_bayes_factor"]
    print(f"with_bilby: the log Bayes factor differs by {difference:+.2f}")
    assert abs(difference) < 4 * result.log_evidence_err
    return result.posterior


def with_numpyro(model, rng):
    start = for_numpyro.start(model, rng)
    kernel = NUTS(for_numpyro.posterior(model), init_strategy=start, dense_mass=True)
    chain = MCMC(kernel, num_warmup=1000, num_samples=4000, progress_bar=False)
    chain.run(jax.random.key(rng.integers(2**31)))
    return chain.get_samples()


recipe = {"simulation": {"duration": 90_000, "sources": [KNOWN | FREE]}}
data = merganser.simulate(OUT / "data.h5", config=recipe, force=True)
ours = merganser.infer(
    data, OUT, config={"prior": KNOWN | RANGES}, waveform="IMRPhenomD", force=True
)
model = merganser.load_model(OUT / "model.h5")

for sample in (with_bilby, with_numpyro):
    draws = sample(model, np.random.default_rng(0))
    for name in model.free:
        expected, found = ours.posterior[name].values, np.asarray(draws[name])
        shift, width = (
            (found.mean() - expected.mean()) / expected.std(),
            found.std() / expected.std(),
        )
        print(f"{sample.__name__}, {name}: shifted by {shift:+.2f} σ, {width:.2f} times as wide")
        assert abs(shift) < 0.15
        assert abs(width - 1) < 0.1
