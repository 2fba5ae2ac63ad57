"""Observed coordinates: what the detector measures, so that the posterior is close to Gaussian.

A position is an array of the coordinates in `OBSERVED`. The pivot is the frequency at which its
time and its phase are counted.

A fixed parameter's coordinate stays, and has no effect on the source. It keeps its isotropic prior
if it is an angle, and is a standard normal otherwise, so the evidence does not change.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from jaxtyping import Bool, Float

from merganser.arrays import Array, Host
from merganser.lisa.frames import Angles, rotate, wave_basis
from merganser.lisa.source import Binary, Source, Values
from merganser.parameters.aligned_spin import (
    IN_PHASING,
    INTRINSIC,
    LATITUDE,
    LONGITUDE,
    MASSES_AND_SPINS,
    OBSERVED,
    PHASE,
    POLARIZATION,
    SIZE,
    TILT,
    TIME,
)
from merganser.parameters.mass_spin_shear import MassSpinShear
from merganser.parameters.prior import Prior
from merganser.sampling.target import restrict

#: The coordinates that become standard normals if these parameters are fixed.
IDLE_WITHOUT = {
    "log_chirp_mass": "chirp_mass",
    "delta": "mass_ratio",
    "chi_pn": "chi_1",
    "chi_a": "chi_2",
    "time": "coalescence_time",
    "size": "luminosity_distance",
}

type Position = Float[Array, " n"]


class Pivot(NamedTuple):
    """The (2,2) mode's rough SNR, face-on at 1 Mpc, and its phase and time at the pivot."""

    log_snr: Float[Array, "*rows"]
    phase: Float[Array, "*rows"]
    time: Float[Array, "*rows"]


NO_PIVOT = Pivot(*np.zeros(3))


class Located(NamedTuple):
    """The source at a position, and how the detector sees it.

    `arrival` is when the merger reaches the local origin, and `delay` when the pivot does, after
    the epoch. `scale` is the rough SNR that the source would have face-on.
    """

    source: Source
    arrival: Values
    delay: Values
    local: Angles
    scale: Values
    pivot_phase: Values


class Coordinates(eqx.Module):
    """The map from observed coordinates to sources, with the prior that it induces.

    `axes` and `origin` are the constellation's at `epoch`, but if a sky angle is fixed the axes
    must be the ecliptic's. Over a wide range of times the origin must move, with `velocity`.
    `centre` is near the best fit. Where higher modes make a row of peaks,
    `row` moves the coordinates in `PHASING` as far along it as one radian of orbital phase does.
    """

    prior: Prior
    shear: MassSpinShear
    epoch: Float[Array, ""]
    axes: Float[Array, "3 3"]
    origin: Float[Array, " 3"]
    pivot_frequency: Float[Array, ""]
    snr: Float[Array, ""]
    centre: Position
    row: Float[Array, " phasing"] = eqx.field(default_factory=lambda: np.zeros(IN_PHASING.sum()))
    velocity: Float[Array, " 3"] = eqx.field(default_factory=lambda: np.zeros(3))

    @property
    def idle(self) -> Bool[Host, " n"]:
        """The coordinates that are standard normals."""
        return OBSERVED.mask(*(x for x, name in IDLE_WITHOUT.items() if self.prior[name].fixed))

    def under(self, prior: Prior) -> Self:
        fixed_sky = prior["ecliptic_longitude"].fixed or prior["ecliptic_latitude"].fixed
        return replace(self, prior=prior, axes=np.eye(3) if fixed_sky else self.axes)

    def intrinsic(self, position: Position) -> Float[Array, " intrinsic"]:
        """All that the binary depends on."""
        return position[INTRINSIC] * ~self.idle[INTRINSIC]

    def binary(self, position: Position) -> Binary:
        x = MASSES_AND_SPINS.unpack(self.shear.bend(self.intrinsic(position)))
        ratio = self.prior["mass_ratio"].unless_fixed((1 - x["delta"]) / (1 + x["delta"]))
        chi_1, chi_2 = x["chi_pn"], x["chi_a"]
        if self._combines_spins:
            delta = _mass_difference(ratio)
            symmetric = (x["chi_pn"] - delta * x["chi_a"]) / _spin_weight(delta)
            chi_1, chi_2 = symmetric + x["chi_a"], symmetric - x["chi_a"]
        binary = Binary(jnp.exp(x["log_chirp_mass"]), ratio, chi_1, chi_2)
        return Binary(**self.prior.unless_fixed(binary._asdict()))

    def sky(self, position: Position) -> tuple[Values, Values]:
        """The longitude and latitude in the local frame."""
        return (
            self.prior["ecliptic_longitude"].unless_fixed(position[LONGITUDE]),
            self.prior["ecliptic_latitude"].unless_fixed(jnp.arctan(jnp.sinh(position[LATITUDE]))),
        )

    def locate(self, position: Position, pivot: Pivot) -> Located:
        prior, sky = self.prior, self.sky(position)
        ecliptic = rotate(Angles(*sky, 0.0), self.axes.T)
        local = position[POLARIZATION]
        if prior["polarization"].fixed:
            local = prior["polarization"].low - ecliptic.polarization

        (travel, drift), lag = self._travel(*sky), position[TIME] - pivot.time
        if prior["coalescence_time"].fixed:
            lag = (prior["coalescence_time"].low - self.epoch + travel) / (1 - drift)
        advance = self._advance(pivot, lag)
        phase = prior["phase"].low + advance if prior["phase"].fixed else position[PHASE]

        inclination = prior["inclination"].unless_fixed(2 * jnp.arctan(jnp.exp(position[TILT])))
        at_1_mpc = jnp.exp(pivot.log_snr)
        distance = at_1_mpc * _projection(inclination) * jnp.exp(-position[SIZE])
        values = self.binary(position)._asdict() | {
            "luminosity_distance": distance,
            "inclination": inclination,
            "polarization": (local + ecliptic.polarization) % np.pi,
            "phase": (phase - advance) % (2 * np.pi),
            "ecliptic_longitude": ecliptic.longitude,
            "ecliptic_latitude": ecliptic.latitude,
            "coalescence_time": self.epoch + (lag * (1 - drift) - travel),
        }
        source = Source(**prior.unless_fixed(values))
        scale = at_1_mpc / source.luminosity_distance
        return Located(
            source, self.epoch + lag, lag + pivot.time, Angles(*sky, local), scale, phase
        )

    def place(self, source: Source, pivot: Pivot = NO_PIVOT) -> Position:
        """The inverse of `locate`. The intrinsic coordinates need no pivot."""
        delta, chi_pn, chi_a = _mass_difference(source.mass_ratio), source.chi_1, source.chi_2
        if self._combines_spins:
            chi_a = (source.chi_1 - source.chi_2) / 2
            chi_pn = (source.chi_1 + source.chi_2) / 2 * _spin_weight(delta) + delta * chi_a
        log_mass = jnp.log(source.chirp_mass)
        bent = MASSES_AND_SPINS.pack(
            {"log_chirp_mass": log_mass, "delta": delta, "chi_pn": chi_pn, "chi_a": chi_a}
        )
        ecliptic = Angles(source.ecliptic_longitude, source.ecliptic_latitude, source.polarization)
        local = rotate(ecliptic, self.axes)
        travel, drift = self._travel(local.longitude, local.latitude)
        lag = (source.coalescence_time - self.epoch + travel) / (1 - drift)
        size = _projection(source.inclination) / source.luminosity_distance
        values = MASSES_AND_SPINS.unpack(self.shear.unbend(bent * ~self.idle[INTRINSIC])) | {
            "time": lag + pivot.time,
            "longitude": local.longitude,
            "latitude": jnp.arcsinh(jnp.tan(local.latitude)),
            "size": jnp.log(size) + pivot.log_snr,
            "tilt": jnp.log(jnp.tan(source.inclination / 2)),
            "polarization": local.polarization,
            "phase": (source.phase + self._advance(pivot, lag)) % (2 * np.pi),
        }
        return OBSERVED.pack(values) * ~self.idle

    def log_prior(self, position: Position, source: Source) -> Float[Array, ""]:
        """The normalised prior density of the position, Jacobian included."""
        spins = 2 / _spin_weight(_mass_difference(source.mass_ratio)) if self._combines_spins else 1
        slopes = {
            "log_chirp_mass": source.chirp_mass,
            "delta": (1 + source.mass_ratio) ** 2 / 2,
            "chi_pn": spins,
            "size": source.luminosity_distance,
        }
        volume, values = OBSERVED.pack(slopes, default=1.0)[~self.idle].prod(), source._asdict()
        isotropy = 16 * np.pi**3 * (jnp.cosh(position[LATITUDE]) * jnp.cosh(position[TILT])) ** 2
        value = jnp.log(volume / isotropy) + self.prior.log_density(values)
        value += norm.logpdf(position[self.idle]).sum()
        return restrict(value, jnp.all(self.prior.excess(values) == 0))

    @property
    def _combines_spins(self) -> bool:
        return not (self.prior["chi_1"].fixed or self.prior["chi_2"].fixed)

    def _travel(self, longitude: Values, latitude: Values) -> tuple[Values, Values]:
        """The time from the barycentre to the origin, and its rate of change."""
        k = wave_basis(longitude, latitude)[0]
        return (k * (self.axes @ self.origin)).sum(), (k * (self.axes @ self.velocity)).sum()

    def _advance(self, pivot: Pivot, lag: Values) -> Values:
        """The orbital phase at the pivot, less the source's, for a merger `lag` after the epoch."""
        return pivot.phase / 2 + np.pi * self.pivot_frequency * lag


place = jax.jit(Coordinates.place)


def _mass_difference(ratio: Values) -> Values:
    return (1 - ratio) / (1 + ratio)


def _spin_weight(delta: Values) -> Values:
    """1 − 76η/113."""
    return 1 - 19 / 113 * (1 - delta**2)


def _projection(inclination: Values) -> Values:
    """The (2,2) amplitude over a face-on source's."""
    square = jnp.cos(inclination) ** 2
    return jnp.sqrt((1 + 6 * square + square**2) / 8)
