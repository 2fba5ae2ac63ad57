"""What a result reports of a merger's draws: its parameters, those derived, and its sky mode."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import jax
import numpy as np
from jaxtyping import Int

from merganser.arrays import Host
from merganser.inference.problem import Draws, Signals
from merganser.likelihood.simulator import Simulated
from merganser.lisa.cosmology import redshift
from merganser.lisa.ephemeris import FROM_ICRS
from merganser.lisa.frames import Angles, rotate, to_constellation
from merganser.lisa.orbits import Orbit
from merganser.lisa.source import Source, Values
from merganser.parameters.prior import Prior
from merganser.parameters.space import Parameter, ParameterSpace
from merganser.runtime import in_batches

COMPONENT_MASSES = tuple(Parameter(name, "derived", "Msun") for name in ("mass_1", "mass_2"))
MASSES = "chirp_mass", "mass_1", "mass_2"
OTHERS = (
    Parameter("chi_eff", "derived"),
    Parameter("redshift", "derived"),
    *(Parameter(f"{name}_source", "derived", "Msun") for name in MASSES),
    Parameter("ra", "derived", "rad", period=2 * np.pi),
    Parameter("dec", "derived", "rad"),
    Parameter("icrs_polarization", "derived", "rad", period=np.pi),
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
            folded = "phase", "polarization", "icrs_polarization", "constellation_polarization"
            periods |= dict.fromkeys(folded, np.pi / 2)
    parameters = []
    for parameter in (*prior.space, *OTHERS):
        parameters += [replace(parameter, period=periods.get(parameter.name, parameter.period))]
        parameters += COMPONENT_MASSES * (parameter.name == "chirp_mass")
    return ParameterSpace(tuple(parameters))


def describe(simulated: Simulated, prior: Prior, orbit: Orbit, dominant_only: bool) -> Draws:
    sources, space = simulated.located.source, reported_space(prior, dominant_only)
    time, angles, icrs = in_batches(lambda rows: _in_other_frames(rows, orbit), sources, size=4096)
    z, binary = redshift(sources.luminosity_distance), sources.binary
    values = prior.in_range(sources._asdict()) | {"mass_1": binary.mass_1, "mass_2": binary.mass_2}
    values |= {"redshift": z} | {f"{name}_source": values[name] / (1 + z) for name in MASSES}
    values |= {
        f"constellation_{name}": x for name, x in (angles._asdict() | {"time": time}).items()
    }
    values |= dict(zip(("ra", "dec", "icrs_polarization"), icrs, strict=True))
    values["chi_eff"] = (binary.chi_1 + binary.mass_ratio * binary.chi_2) / (1 + binary.mass_ratio)
    variables = {name: np.asarray(values[name]) for name in space.names}
    statistics = {
        "log_likelihood_ratio": np.asarray(simulated.log_likelihood),
        "snr": np.sqrt(np.vecdot(simulated.signal, simulated.signal)),
        "sky_mode": sky_modes(variables, int(simulated.log_likelihood.argmax())),
    }
    return Draws(space, variables, statistics)


def mixed(parts: Sequence[tuple[str, Draws]], picks: Int[Host, " rows"]) -> Draws:
    """Each row from the waveform family that it picks, with that family's name."""
    names, each = zip(*parts, strict=True)
    absent = {name: np.zeros(len(picks)) for x in each for name in x.statistics}
    variables, statistics = jax.tree.map(
        lambda *columns: np.choose(picks, columns),
        *((x.variables, absent | x.statistics) for x in each),
    )
    space = max((each[i].space for i in np.unique(picks)), key=lambda x: x["phase"].period or 0)
    best = int(statistics["log_likelihood_ratio"].argmax())
    statistics |= {"sky_mode": sky_modes(variables, best), "waveform": np.array(names)[picks]}
    signals = None
    if every := [x.signals for x in each if x.signals]:
        weights = [x.weights * (picks == i)[:, None] for i, x in enumerate(every)]
        signals = Signals(np.hstack(weights), np.hstack([x.series for x in every]))
    return Draws(space, {name: variables[name] for name in space.names}, statistics, signals)


def sky_modes(variables: Mapping[str, Host], reference: int) -> Int[Host, " rows"]:
    """Quarter turns from the reference row, plus 4 on the other side of the constellation."""
    longitude, latitude = variables["constellation_longitude"], variables["constellation_latitude"]
    quarter = np.round((longitude - longitude[reference]) / (np.pi / 2)) % 4
    return np.asarray(quarter + 4 * (latitude * latitude[reference] < 0), int)


@jax.jit
@partial(jax.vmap, in_axes=(0, None))
def _in_other_frames(source: Source, orbit: Orbit) -> tuple[Values, Angles, Angles]:
    """The time and the angles at the constellation, and the angles on ICRS axes."""
    ecliptic = Angles(source.ecliptic_longitude, source.ecliptic_latitude, source.polarization)
    return *to_constellation(source, orbit), rotate(ecliptic, FROM_ICRS.T)
