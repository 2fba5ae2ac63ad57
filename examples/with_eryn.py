"""The neural likelihood under Eryn, beside merganser's own posterior, with three parameters free.

Eryn needs NumPy below 2.4, so give it an environment of its own: `pip install 'merganser[eryn]'`.
"""

from pathlib import Path

import numpy as np

import merganser
from merganser.adapters import eryn

OUT = Path("runs/eryn")
SOURCE = {
    "chirp_mass": 2e6,
    "mass_ratio": 0.5,
    "chi_1": 0.3,
    "chi_2": -0.2,
    "luminosity_distance": 2e5,
    "inclination": 1.1,
    "polarization": 0.4,
    "phase": 0.0,
    "ecliptic_longitude": 3.5,
    "ecliptic_latitude": 0.3,
    "coalescence_time": 8e4,
}
FREE = {"chirp_mass": [1.98e6, 2.02e6], "luminosity_distance": [1.9e5, 2.1e5], "phase": [-0.5, 0.5]}

recipe = {"simulation": {"duration": 90_000, "sources": [SOURCE]}}
data = merganser.simulate(OUT / "data.h5", config=recipe, force=True)
ours = merganser.infer(
    data, OUT, config={"prior": SOURCE | FREE}, waveform="IMRPhenomD", force=True
)
model = merganser.load_model(OUT / "model.h5")

np.random.seed(0)  # noqa: NPY002 - Eryn takes its randomness from there
ensemble = eryn.sampler(model, walkers=32)
ensemble.run_mcmc(eryn.start(model, 32, np.random.default_rng(0)), 3000, burn=500)
chain = ensemble.get_chain()["model_0"].reshape(-1, len(model.free))

for name, found in zip(model.free, chain.T, strict=True):
    expected = ours.posterior[name].values
    shift, width = (found.mean() - expected.mean()) / expected.std(), found.std() / expected.std()
    print(f"{name}: shifted by {shift:+.2f} σ, {width:.2f} times as wide")
    assert abs(shift) < 0.15
    assert abs(width - 1) < 0.1
