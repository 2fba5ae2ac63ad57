"""The contents of `posterior.nc`."""

import numpy as np
import xarray as xr

from merganser.arrays import Host
from merganser.inference.posterior import Posterior

FORMAT_VERSION = 1
#: The unit of every variable that is not an angle.
UNITS = {
    "chirp_mass": "Msun",
    "mass_1": "Msun",
    "mass_2": "Msun",
    "chirp_mass_source": "Msun",
    "mass_1_source": "Msun",
    "mass_2_source": "Msun",
    "redshift": "1",
    "mass_ratio": "1",
    "chi_1": "1",
    "chi_2": "1",
    "luminosity_distance": "Mpc",
    "coalescence_time": "s",
    "constellation_time": "s",
}


def as_tree(posterior: Posterior, verdict: str) -> xr.DataTree:
    """The groups `posterior` and `sample_stats`, as ArviZ lays them out."""

    def group(columns: dict[str, Host]) -> xr.Dataset:
        dataset = xr.Dataset(
            {
                name: (("chain", "draw"), x.reshape(posterior.chains, -1))
                for name, x in columns.items()
            },
            attrs={
                "format_version": FORMAT_VERSION,
                "inference_library": "merganser",
                "verdict": verdict,
            },
        )
        return dataset.assign_coords({name: range(size) for name, size in dataset.sizes.items()})

    parameters = group(posterior.variables)
    for name in posterior.variables:
        parameters[name].attrs["units"] = UNITS.get(name, "rad")
    statistics = {
        "log_likelihood_ratio": posterior.log_likelihood,
        "snr": posterior.snr,
        "sky_mode": posterior.sky_mode,
    }
    return xr.DataTree.from_dict({"posterior": parameters, "sample_stats": group(statistics)})


def unwrap(angles: Host, period: float) -> Host:
    """The same angles, cut opposite their mean direction, with the median in [0, period)."""
    start = (np.angle(np.exp(2j * np.pi * angles / period).mean()) / (2 * np.pi) - 0.5) * period
    angles = (angles - start) % period + start
    return angles - period * (np.median(angles) // period)
