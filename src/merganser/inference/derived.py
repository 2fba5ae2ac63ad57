"""What a result reports of a merger's draws: its parameters, those derived, and its sky mode."""

from collections.abc import Mapping
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Int

from merganser.arrays import Host
from merganser.inference.problem import Draws
from merganser.likelihood.simulator import Simulated
from merganser.lisa.cosmology import redshift
from merganser.lisa.frames import Angles, to_constellation
from merganser.lisa.orbits import Orbit
from merganser.lisa.source import Source, Values
from merganser.parameters.prior import Prior
from merganser.parameters.space import Parameter, ParameterSpace
from merganser.runtime import in_batches

COMPONENT_MASSES = tuple(Parameter(name, "derived", "Msun") for name in ("mass_1", "mass_2"))
MASSES = "chirp_mass", "mass_1", "mass_2"
OTHERS = (
    Parameter("redshift", "derived"),
    *(Parameter(f"{name}_source", "derived", "Msun") for name in MASSES),
    Parameter("constellation_time", "derived", "s"),
    Parameter("constellation_longitude", "derived", "rad", period=2 * np.pi),
    Parameter("constellation_latitude", "derived", "rad"),
    Parameter("constellation_polarization", "derived", "rad", period=np.pi),
)


def reported_space(prior: Prior, dominant_only: bool) -> ParameterSpace:
    """Each variable, with the period after which its posterior repeats.

    A prior over part of a period leaves none. The (2,2) mode alone is the same for φ + π, and for
    ψ + π/2 with φ + π/2, so there the periods are shorter.
    """
    periods = {name: x.period if x.whole_period else None for name, x in prior.items()}
    if dominant_only and periods["phase"]:
        periods["phase"] = np.pi
        if periods["polarization"]:
            folded = "phase", "polarization", "constellation_polarization"
            periods |= dict.fromkeys(folded, np.pi / 2)
    parameters = []
    for parameter in (*prior.space, *OTHERS):
        parameters += [replace(parameter, period=periods.get(parameter.name, parameter.period))]
        parameters += COMPONENT_MASSES * (parameter.name == "chirp_mass")
    return ParameterSpace(tuple(parameters))


def describe(simulated: Simulated, prior: Prior, orbit: Orbit, dominant_only: bool) -> Draws:
    sources, space = simulated.located.source, reported_space(prior, dominant_only)
    time, angles = in_batches(lambda rows: _in_constellation(rows, orbit), sources, size=4096)
    z, binary = redshift(sources.luminosity_distance), sources.binary
    values = prior.in_range(sources._asdict()) | {"mass_1": binary.mass_1, "mass_2": binary.mass_2}
    values |= {"redshift": z} | {f"{name}_source": values[name] / (1 + z) for name in MASSES}
    values |= {
        f"constellation_{name}": x for name, x in (angles._asdict() | {"time": time}).items()
    }
    variables = {name: np.asarray(values[name]) for name in space.names}
    statistics = {
        "log_likelihood_ratio": np.asarray(simulated.log_likelihood),
        "snr": np.sqrt(np.vecdot(simulated.signal, simulated.signal)),
        "sky_mode": sky_modes(variables, int(simulated.log_likelihood.argmax())),
    }
    return Draws(space, variables, statistics)


def sky_modes(variables: Mapping[str, Host], reference: int) -> Int[Host, " rows"]:
    """Quarter turns from the reference row, plus 4 on the other side of the constellation."""
    longitude, latitude = variables["constellation_longitude"], variables["constellation_latitude"]
    quarter = np.round((longitude - longitude[reference]) / (np.pi / 2)) % 4
    return np.asarray(quarter + 4 * (latitude * latitude[reference] < 0), int)


@jax.jit
def _in_constellation(sources: Source, orbit: Orbit) -> tuple[Values, Angles]:
    return jax.vmap(to_constellation, (0, None))(sources, orbit)
