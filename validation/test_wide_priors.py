"""How wide a prior one stored model covers: the whole sky, all orientations, ratios and spins."""

import pytest

import merganser

#: The chirp masses, and the distances (Mpc) that set the SNR.
PRIORS = {
    "loud": ([1e6, 2e6], [4e4, 7.5e4]),
    "weak_and_light": ([1e5, 2e5], [1e5, 2e5]),
    "weak": ([1e6, 1e7], [6e5, 1.2e6]),
}
EFFORT = {"network": {"location_degree": 10}, "training": {"prior_simulations": 100_000}}


@pytest.mark.parametrize("name", PRIORS)
def test_a_wide_model_keeps_half_its_draws(name, keep):
    prior = dict(zip(("chirp_mass", "luminosity_distance"), PRIORS[name], strict=True))
    config = EFFORT | {"prior": prior | {"coalescence_time": [200_000, 201_000]}}
    if not (model := keep / f"{name}.h5").exists():
        print(merganser.train(model, config=config))
    summary = merganser.calibrate(keep / name, injections=10, model=model, seed=20270104)
    print({key: value for key, value in summary.items() if key not in ("ranks", "runs")})
    assert summary["median_efficiency"] >= 0.5
