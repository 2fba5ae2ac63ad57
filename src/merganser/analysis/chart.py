"""Observed coordinates: what the detector measures, so that the posterior is close to Gaussian.

A position holds, in order:

- log chirp mass, the mass difference δ = (m₁ − m₂)/M, the spin combination χ_PN that leads in the
  phase, and χ_a = (χ₁ − χ₂)/2;
- when the pivot frequency arrives, in seconds after the chart's epoch;
- the longitude and the Mercator latitude in the constellation's frame at that epoch;
- the two complex amplitudes z± that the constellation's plane sees at the pivot, in noise units.

The chirp mass and χ_PN are counted from a ridge that follows δ and χ_a.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Complex, Float, Int

from merganser.analysis.prior import Prior
from merganser.analysis.ridge import Ridge
from merganser.arrays import Array, Host, Key
from merganser.lisa.frames import Angles, rotate, wave_basis
from merganser.lisa.source import Binary, Source
from merganser.lisa.waveform import Strain
from merganser.sampling.target import restrict

DIMENSIONS = 11
TIME, LONGITUDE, LATITUDE, AMPLITUDES = 4, 5, 6, slice(7, 11)
#: The amplitude, in noise units, below which the prior's face-on spike is smoothed away.
SOFTENING = 2.0

Position = Float[Array, " 11"]


class Pivot(NamedTuple):
    """All that the prior needs of the waveform at the pivot frequency."""

    log_amplitude: Float[Array, "*rows"]
    time: Float[Array, "*rows"]


class Chart(eqx.Module):
    """The map from observed coordinates to sources, with the prior that it induces.

    `axes` and `origin` are the constellation's at `epoch`. `gain` turns strain into noise units.
    Longitudes cover the turn that starts an eighth of a turn before `longitude`.
    """

    prior: Prior
    ridge: Ridge
    epoch: Float[Array, ""]
    axes: Float[Array, "3 3"]
    origin: Float[Array, " 3"]
    pivot_frequency: Float[Array, ""]
    gain: Float[Array, ""]
    snr: Float[Array, ""]
    longitude: Float[Array, ""]

    def binary(self, position: Position) -> Binary:
        log_mass, delta, leading, antisymmetric = self.ridge.bend(position)
        symmetric = (leading - delta * antisymmetric) / _spin_weight(delta)
        ratio = (1 - delta) / (1 + delta)
        return Binary(
            jnp.exp(log_mass), ratio, symmetric + antisymmetric, symmetric - antisymmetric
        )

    def source(self, position: Position, strain: Strain) -> Source:
        """The source, given its strain at the pivot. (ψ, φ) is one of four equal choices."""
        pivot = Pivot(jnp.log(strain.amplitude), strain.time)
        circular, root, _ = self._polarisations(position)
        distance, time = self._distance_and_time(position, root, pivot)
        shift = 2 * np.pi * self.pivot_frequency * (position[TIME] - strain.time)
        left, right = jnp.angle(circular) + strain.phase + shift
        local = Angles(position[LONGITUDE], latitude(position), (right - left) / 4)
        sky = rotate(local, self.axes.T)
        return Source(
            *self.binary(position),
            luminosity_distance=distance,
            inclination=2 * jnp.arctan(jnp.sqrt(root[0] / root[1])),
            polarization=sky.polarization,
            phase=-(left + right) / 4,
            ecliptic_longitude=sky.longitude,
            ecliptic_latitude=sky.latitude,
            coalescence_time=time,
        )

    def arrival(self, position: Position, pivot: Pivot) -> Float[Array, ""]:
        """When the merger reaches `origin`."""
        return self.epoch + position[TIME] - pivot.time

    def excess(self, position: Position, pivot: Pivot) -> Float[Array, " 6"]:
        """How far the source lies outside each of the prior's ranges."""
        root = self._polarisations(position)[1]
        return self.prior.excess(
            self.binary(position), *self._distance_and_time(position, root, pivot)
        )

    def log_prior(self, position: Position, pivot: Pivot) -> Float[Array, ""]:
        """The normalised prior density of the position, Jacobian included."""
        delta, sine = position[1], jnp.tanh(position[LATITUDE])
        _, root, log_jacobian = self._polarisations(position)
        masses_and_spins = 4 / ((1 + delta) ** 2 * _spin_weight(delta))
        sky = (1 - sine**2) / (4 * np.pi)
        orientation = 2 * self.gain / (root.sum() ** 4 * (4 * np.pi) ** 2)
        value = jnp.log(masses_and_spins * sky * orientation) + pivot.log_amplitude + log_jacobian
        turn = (position[LONGITUDE] - self.longitude + np.pi / 4) / (2 * np.pi)
        inside = (self.excess(position, pivot) == 0).all() & (turn >= 0) & (turn < 1)
        return restrict(value + self.prior.log_density(), inside)

    def features(self, position: Position) -> Float[Array, " 19"]:
        """The network's inputs. They are smooth over the whole sky and the signal is almost linear
        in them: the last ten are the wave's strain tensor in the constellation's frame."""
        (left, right), _, _ = self._polarisations(position)
        sine = jnp.tanh(position[LATITUDE])
        cosine, up, down = 1 / jnp.cosh(position[LATITUDE]), 1 + sine, 1 - sine
        turn = jnp.exp(1j * position[LONGITUDE])
        tensor = jnp.array(
            [
                turn**2 * (left * up**2 + right * down**2),
                turn * cosine * (left * up - right * down),
                cosine**2 * (left + right),
                turn.conj() * cosine * (left * down - right * up),
                turn.conj() ** 2 * (left * down**2 + right * up**2),
            ]
        )
        others = jnp.array([position[1] ** 2, cosine * turn.real, cosine * turn.imag, sine])
        return jnp.concatenate([position[: TIME + 1], others, tensor.real, tensor.imag])

    def random_image(self, key: Key, position: Position) -> Position:
        """The position in one of the seven other sky modes."""
        return self.image(position, jax.random.randint(key, (), 1, 8))

    def image(self, position: Position, mode: Array) -> Position:
        """The position `mode % 4` quarter turns on, and mirrored in the plane if `mode` ≥ 4."""
        start = self.longitude - np.pi / 4
        longitude = start + (position[LONGITUDE] - start + mode * np.pi / 2) % (2 * np.pi)
        sky = jnp.array([longitude, position[LATITUDE] * (1 - 2 * (mode // 4))])
        return jnp.concatenate([position[:LONGITUDE], sky, position[AMPLITUDES]])

    def _polarisations(
        self, position: Position
    ) -> tuple[Complex[Array, " 2"], Float[Array, " 2"], Float[Array, ""]]:
        """The circular amplitudes a, their √|a|, and log(|∂a/∂z| Π|a|^(−3/2)).

        z± = exp(±2iλ) [a₁(1 ± sin β)² + a₂(1 ∓ sin β)²] / 4, except within the noise of the plane,
        where that map is singular, and of a = 0, where the prior is.
        """
        sine = jnp.tanh(position[LATITUDE])
        turn = jnp.exp(2j * position[LONGITUDE])
        plus = jax.lax.complex(position[7], position[8]) * turn.conj()
        minus = jax.lax.complex(position[9], position[10]) * turn
        even = 2 / (1 + sine**2)
        odd = jnp.where(sine < 0, -1, 1) / jnp.sqrt(sine**2 + self.snr**-2)
        raw = (even * (plus + minus) + np.array([1, -1]) * odd * (plus - minus)) / 2
        square = raw.real**2 + raw.imag**2
        radius = jnp.sqrt(square + SOFTENING**2)
        share = square / radius**2
        jacobian = (even * odd) ** 2 * jnp.prod((4 - 3 * share) / (radius * jnp.sqrt(radius)))
        return raw * (share * jnp.sqrt(share)), share * jnp.sqrt(radius), jnp.log(jacobian)

    def _distance_and_time(
        self, position: Position, root: Float[Array, " 2"], pivot: Pivot
    ) -> tuple[Float[Array, ""], Float[Array, ""]]:
        k = wave_basis(position[LONGITUDE], latitude(position))[0]
        time = self.arrival(position, pivot) - k @ (self.axes @ self.origin)
        return self.gain * jnp.exp(pivot.log_amplitude) / root.sum() ** 2, time


def binary_coordinates(binaries: Binary) -> Float[Host, "rows 4"]:
    """The first four coordinates, where the ridge is flat."""
    mass, ratio, chi_1, chi_2 = map(np.asarray, binaries)
    delta, antisymmetric = (1 - ratio) / (1 + ratio), (chi_1 - chi_2) / 2
    leading = (chi_1 + chi_2) / 2 * _spin_weight(delta) + delta * antisymmetric
    return np.stack([np.log(mass), delta, leading, antisymmetric], axis=1)


def sky_mode(positions: Float[Host, "rows 11"], reference: Position) -> Int[Host, " rows"]:
    """Quarter turns from the reference, plus 4 on the other side of the constellation's plane."""
    quarter = np.round((positions[:, LONGITUDE] - reference[LONGITUDE]) / (np.pi / 2)) % 4
    return np.asarray(quarter + 4 * (positions[:, LATITUDE] * reference[LATITUDE] < 0), int)


def latitude(position: Position) -> Float[Array, ""]:
    return jnp.arctan(jnp.sinh(position[LATITUDE]))


def _spin_weight(delta: Float[Array, "*rows"]) -> Float[Array, "*rows"]:
    """1 − 76η/113."""
    return 1 - 19 / 113 * (1 - delta**2)
