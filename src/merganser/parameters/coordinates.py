"""Observed coordinates: what the detector measures, so that the posterior is close to Gaussian.

A position holds, in order:

- log chirp mass, the mass difference δ = (m₁ − m₂)/M, the spin combination χ_PN that leads in the
  phase, and χ_a = (χ₁ − χ₂)/2. The chirp mass and χ_PN are sheared by a function of δ and
  χ_a. If either spin is fixed, χ₁ and χ₂ stand here themselves;
- when the pivot frequency arrives, in seconds after the `epoch`;
- the longitude and the Mercator latitude in the local frame, which is the constellation's;
- the log of the (2,2) amplitude in noise units, log tan(ι/2), the polarisation angle
  in the local frame, and the orbital phase at the pivot.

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
from merganser.parameters.mass_spin_shear import MassSpinShear
from merganser.parameters.prior import Prior
from merganser.sampling.target import restrict

DIMENSIONS = 11
TIME, LONGITUDE, LATITUDE, SIZE, TILT, POLARIZATION, PHASE = range(4, DIMENSIONS)

type Position = Float[Array, " 11"]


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
    `row` moves the first five coordinates as far along it as one radian of orbital phase does.
    """

    prior: Prior
    shear: MassSpinShear
    epoch: Float[Array, ""]
    axes: Float[Array, "3 3"]
    origin: Float[Array, " 3"]
    pivot_frequency: Float[Array, ""]
    snr: Float[Array, ""]
    centre: Position
    row: Float[Array, " 5"] = eqx.field(default_factory=lambda: np.zeros(LONGITUDE))
    velocity: Float[Array, " 3"] = eqx.field(default_factory=lambda: np.zeros(3))

    @property
    def idle(self) -> Bool[Host, " 11"]:
        """The coordinates that are standard normals."""
        marginals = *self.prior[:4], self.prior.coalescence_time, self.prior.luminosity_distance
        fixed = [marginal.fixed for marginal in marginals]
        return np.array([*fixed[:5], False, False, fixed[5], False, False, False])

    def under(self, prior: Prior) -> Self:
        fixed_sky = prior.ecliptic_longitude.fixed or prior.ecliptic_latitude.fixed
        return replace(self, prior=prior, axes=np.eye(3) if fixed_sky else self.axes)

    def intrinsic(self, position: Position) -> Float[Array, " 4"]:
        """All that the binary depends on."""
        return position[:TIME] * ~self.idle[:TIME]

    def binary(self, position: Position) -> Binary:
        log_mass, delta, *spins = self.shear.bend(self.intrinsic(position))
        ratio = self.prior.mass_ratio.unless_fixed((1 - delta) / (1 + delta))
        if self._combines_spins:
            delta, (leading, antisymmetric) = _mass_difference(ratio), spins
            symmetric = (leading - delta * antisymmetric) / _spin_weight(delta)
            spins = [symmetric + antisymmetric, symmetric - antisymmetric]
        values = zip(self.prior, (jnp.exp(log_mass), ratio, *spins), strict=False)
        return Binary(*(marginal.unless_fixed(value) for marginal, value in values))

    def sky(self, position: Position) -> tuple[Values, Values]:
        """The longitude and latitude in the local frame."""
        return (
            self.prior.ecliptic_longitude.unless_fixed(position[LONGITUDE]),
            self.prior.ecliptic_latitude.unless_fixed(jnp.arctan(jnp.sinh(position[LATITUDE]))),
        )

    def locate(self, position: Position, pivot: Pivot) -> Located:
        prior, sky = self.prior, self.sky(position)
        ecliptic = rotate(Angles(*sky, 0.0), self.axes.T)
        local = position[POLARIZATION]
        if prior.polarization.fixed:
            local = prior.polarization.low - ecliptic.polarization

        (travel, drift), lag = self._travel(*sky), position[TIME] - pivot.time
        if prior.coalescence_time.fixed:
            lag = (prior.coalescence_time.low - self.epoch + travel) / (1 - drift)
        advance = self._advance(pivot, lag)
        phase = prior.phase.low + advance if prior.phase.fixed else position[PHASE]

        inclination = prior.inclination.unless_fixed(2 * jnp.arctan(jnp.exp(position[TILT])))
        at_1_mpc = jnp.exp(pivot.log_snr)
        distance = at_1_mpc * _projection(inclination) * jnp.exp(-position[SIZE])
        values = (
            *self.binary(position),
            distance,
            inclination,
            (local + ecliptic.polarization) % np.pi,
            (phase - advance) % (2 * np.pi),
            *ecliptic[:2],
            self.epoch + (lag * (1 - drift) - travel),
        )
        source = Source(*(each.unless_fixed(x) for each, x in zip(prior, values, strict=True)))
        scale = at_1_mpc / source.luminosity_distance
        return Located(
            source, self.epoch + lag, lag + pivot.time, Angles(*sky, local), scale, phase
        )

    def place(self, source: Source, pivot: Pivot = NO_PIVOT) -> Position:
        """The inverse of `locate`. The first four coordinates need no pivot."""
        delta, spins = _mass_difference(source.mass_ratio), (source.chi_1, source.chi_2)
        if self._combines_spins:
            antisymmetric = (spins[0] - spins[1]) / 2
            spins = sum(spins) / 2 * _spin_weight(delta) + delta * antisymmetric, antisymmetric
        bent = jnp.array([jnp.log(source.chirp_mass), delta, *spins]) * ~self.idle[:TIME]
        ecliptic = Angles(source.ecliptic_longitude, source.ecliptic_latitude, source.polarization)
        local = rotate(ecliptic, self.axes)
        travel, drift = self._travel(*local[:2])
        lag = (source.coalescence_time - self.epoch + travel) / (1 - drift)
        size = _projection(source.inclination) / source.luminosity_distance
        others = [
            lag + pivot.time,
            local.longitude,
            jnp.arcsinh(jnp.tan(local.latitude)),
            jnp.log(size) + pivot.log_snr,
            jnp.log(jnp.tan(source.inclination / 2)),
            local.polarization,
            (source.phase + self._advance(pivot, lag)) % (2 * np.pi),
        ]
        return jnp.append(self.shear.unbend(bent), jnp.array(others)) * ~self.idle

    def log_prior(self, position: Position, source: Source) -> Float[Array, ""]:
        """The normalised prior density of the position, Jacobian included."""
        spins = 2 / _spin_weight(_mass_difference(source.mass_ratio)) if self._combines_spins else 1
        binary = source.chirp_mass, (1 + source.mass_ratio) ** 2 / 2, spins, 1, 1, 1, 1
        slopes = jnp.array([*binary, source.luminosity_distance, 1, 1, 1])
        isotropy = 16 * np.pi**3 * (jnp.cosh(position[LATITUDE]) * jnp.cosh(position[TILT])) ** 2
        value = jnp.log(slopes[~self.idle].prod() / isotropy) + self.prior.log_density(source)
        value += norm.logpdf(position[self.idle]).sum()
        return restrict(value, jnp.all(self.prior.excess(source) == 0))

    @property
    def _combines_spins(self) -> bool:
        return not (self.prior.chi_1.fixed or self.prior.chi_2.fixed)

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
