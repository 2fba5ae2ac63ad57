"""Two parameterizations of distance, inclination, polarisation and phase, for chains and fits.

The first, linear one holds the complex amplitudes z± that the constellation's plane sees at the
pivot. The (2,2) signal is linear in them, so it suits a wide sky. The second, polar one keeps the
size and the tilt, and holds the phases of the wave's two circular polarisations. The prior is
smooth there, so it suits face-on sources, the constellation's plane, and higher modes.

Neither sees a quarter turn of both the polarisation angle and the orbital phase, which changes only
the higher modes. Those are the four sheets. The orbital phase, in turns, picks one.

Where the modes' phases turn with the spins, the next sheet fits at the next peak of a row. So
chains count the masses and spins from where the orbital phase puts those peaks: the polar
parameterization's own phase, or what the sky adds to that of z±.
"""

from dataclasses import replace
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Complex, Float

from merganser.arrays import Array, Host
from merganser.lisa.source import Source, phasor
from merganser.lisa.waveform import Waveform
from merganser.parameters.aligned_spin import (
    AMPLITUDES,
    IN_PHASING,
    LATITUDE,
    LONGITUDE,
    OBSERVED,
    PHASE,
    PHASING,
    POLARIZATION,
    SIZE,
    SKY,
    TILT,
)
from merganser.parameters.coordinates import Coordinates, Position
from merganser.sampling.atlas import APERIODIC, Atlas

#: The amplitude, in noise units, below which z± smooth the prior's face-on spike.
SOFTENING = 2.0
SKY_IMAGES = 8
#: How many peaks along the row the other images lie.
ROW_STEPS = np.array([1, -1, 1, -1, 1, -1, 2, -2])
SIGNS = np.array([-1, 1])
#: In the polar parameterization these hold the phases of the circular polarisations.
ANGLES = OBSERVED.span("polarization", "phase")

type Four = Float[Array, " 4"]


class Reparameterizations(Atlas):
    """Where a parameter of the amplitudes is fixed, both parameterizations are the polar one."""

    images: ClassVar[int] = 2 * SKY_IMAGES
    sheets: ClassVar[int] = 4
    coordinates: Coordinates

    @property
    def has_amplitudes(self) -> bool:
        names = "luminosity_distance", "inclination", "polarization", "phase"
        return not any(self.coordinates.prior[name].fixed for name in names)

    @property
    def plain(self) -> Self:
        return type(self)(replace(self.coordinates, row=0 * self.coordinates.row))

    def enter(self, position: Position, parameterization: Array) -> tuple[Position, Array]:
        polar = _polar(position)
        last = jnp.where(self._linear(parameterization), self._amplitudes(position, polar), polar)
        point = self.fold(OBSERVED.assign(position, AMPLITUDES, last), parameterization)
        return point - self._row_offset(point, polar[2:].sum(), parameterization), position[
            PHASE
        ] / (2 * np.pi)

    def leave(
        self, point: Position, turns: Array, parameterization: Array
    ) -> tuple[Position, Array]:
        (size, tilt, left, right), log_volume = jax.lax.cond(
            self._linear(parameterization),
            lambda: self._from_amplitudes(point),
            lambda: (point[AMPLITUDES], jnp.zeros(())),
        )
        phase = -(left + right) / 4
        phase += np.pi / 2 * jnp.round(4 * turns - phase * (2 / np.pi))
        last = jnp.array([size, tilt, (right / 2 + phase) % np.pi, phase % (2 * np.pi)])
        moved = point + self._row_offset(point, left + right, parameterization)
        return OBSERVED.assign(moved, AMPLITUDES, last), log_volume - np.log(2)

    def turn(self, position: Position, count: Array) -> Position:
        angles = (position[ANGLES] + count * np.pi / 2) % np.array([np.pi, 2 * np.pi])
        return OBSERVED.assign(position, ANGLES, angles)

    def sheet_factors(self, waveform: Waveform) -> Complex[Host, "sheets modes"]:
        """What multiplies each mode on each sheet. Where the sheets are alike there is one row."""
        prior, m = self.coordinates.prior, np.array([m for _, m in waveform.modes])
        alike = (
            prior["polarization"].isotropic
            and prior["phase"].isotropic
            and not waveform.higher_modes
        )
        quarters = 2 * (not prior["polarization"].fixed) - m * (not prior["phase"].fixed)
        return np.array([1, 1j, -1, -1j])[np.outer(range(1 if alike else 4), quarters) % 4]

    def log_priors(self, position: Position, source: Source) -> Float[Array, " sheets"]:
        """The prior on each sheet, or once if they are alike."""
        prior = self.coordinates.prior
        quarters = np.arange(
            1 if prior["polarization"].isotropic and prior["phase"].isotropic else 4
        )
        turned = [
            source._replace(polarization=source.polarization + turn, phase=source.phase + turn)
            for turn in quarters * np.pi / 2
        ]
        return jnp.stack([self.coordinates.log_prior(position, each) for each in turned])

    def torus(self, parameterization: Array) -> tuple[Position, Position]:
        """The cuts lie midway between the best fit's sky images."""
        longitude, angles = OBSERVED.mask("longitude"), OBSERVED.mask("polarization", "phase")
        periodic = longitude | (angles & ~self._linear(parameterization))
        centre = self.coordinates.centre
        middle = OBSERVED.assign(centre, AMPLITUDES, _polar(centre))
        middle += np.where(longitude, 3 * np.pi / 4, np.pi / 2)
        return middle, jnp.where(periodic, 2 * np.pi, APERIODIC)

    def image(self, point: Position, parameterization: Array, index: Array) -> Position:
        """`index % 4` quarter turns on, and mirrored in the plane if `index` ≥ 4.

        From `SKY_IMAGES` on they are steps along the row of peaks, or without one the same again.
        """
        along_row = (index >= SKY_IMAGES) & self.coordinates.row.any()
        index %= SKY_IMAGES
        stepped = point + self._along_row(jnp.asarray(ROW_STEPS)[index] * np.pi / 2)
        side, (size, tilt, left, right) = 1 - 2 * (index // 4), point[AMPLITUDES]
        phases = jnp.where(side > 0, jnp.array([left, right]), jnp.array([right, left]))
        polar = jnp.append(jnp.array([size, side * tilt]), phases + index * np.pi)
        sky = jnp.array([point[LONGITUDE] + index * np.pi / 2, side * point[LATITUDE]])
        last = jnp.where(self._linear(parameterization), point[AMPLITUDES], polar)
        turned = OBSERVED.assign(OBSERVED.assign(point, SKY, sky), AMPLITUDES, last)
        turned = self.fold(turned, parameterization)
        before, after = (self._polar_offset(x, parameterization) for x in (point, turned))
        return jnp.where(along_row, stepped, turned + (before - after))

    def folded(self, position: Position, sheets_differ: bool) -> Float[Array, " inputs"]:
        """A network's inputs: the point with z±, in one sky mode, then its mode and sheet."""
        parameterization = np.array(0)
        point = self.plain.enter(position, parameterization)[0]
        quarters = jnp.round((point[LONGITUDE] - self.coordinates.centre[LONGITUDE]) * (2 / np.pi))
        below = point[LATITUDE] < 0
        image = self.image(point, parameterization, (-quarters % 4).astype(int) + 4 * below)
        turns = phasor(jnp.array([quarters * np.pi / 2, position[PHASE] * sheets_differ]))
        return jnp.concatenate(
            [image, jnp.round(turns.real, 12), jnp.round(turns.imag, 12), below[None]]
        )

    def blocks(self, parameterization: int) -> Bool[Host, "3 n"]:
        sky, intrinsic = OBSERVED.mask("longitude", "latitude"), OBSERVED.mask(role="intrinsic")
        if self._linear(np.array(parameterization)):
            return np.array([sky, ~sky, ~intrinsic])
        return np.array([~IN_PHASING, IN_PHASING, intrinsic])

    def _linear(self, parameterization: Array) -> Array:
        return (parameterization == 0) & self.has_amplitudes

    def _row_offset(self, point: Position, phases: Array, parameterization: Array) -> Position:
        """Given the sum of the polarisations' phases. No image changes the linear offset."""
        z = jax.lax.complex(point[AMPLITUDES][::2], point[AMPLITUDES][1::2])
        phase = jnp.angle(z[0] * z[1] * phasor(-phases) + 1e-30) / 4
        linear = self._along_row(jnp.where(self._linear(parameterization), phase, 0))
        return linear + self._polar_offset(point, parameterization)

    def _polar_offset(self, point: Position, parameterization: Array) -> Position:
        middle = self.torus(parameterization)[0]
        phase = -(point - middle)[ANGLES].sum() / 4
        return self._along_row(jnp.where((parameterization == 1) & self.has_amplitudes, phase, 0))

    def _along_row(self, phase: Array) -> Position:
        return OBSERVED.assign(np.zeros(len(OBSERVED)), PHASING, self.coordinates.row * phase)

    def _antenna(self, position: Position) -> tuple[Complex[Array, " 2"], Array, Array]:
        """z± = exp(±2iλ) [a₁(1 ± sin β)² + a₂(1 ∓ sin β)²] / 4, as a turn and two gains.

        Within the noise of the plane, where that map is singular, the odd gain is held up.
        """
        longitude, latitude = self.coordinates.sky(position)
        sine, turn = jnp.sin(latitude), phasor(2 * longitude)
        odd = jnp.where(sine < 0, -1, 1) * jnp.sqrt(sine**2 + self.coordinates.snr**-2)
        return jnp.array([turn, turn.conj()]), (1 + sine**2) / 2, odd

    def _amplitudes(self, position: Position, polar: Four) -> Four:
        goal = polar[0] - jax.nn.softplus(8 * SIGNS * polar[1]) / 2
        log_square = jnp.maximum(2 * goal, (goal + 3 * np.log(SOFTENING)) / 2)
        for _ in range(6):
            value, slope = _soften(jnp.exp(log_square))
            log_square -= (value - goal) / slope
        soft = phasor(polar[2:], jnp.exp(log_square / 2))
        turns, even, odd = self._antenna(position)
        z = turns * (even * soft.sum() - SIGNS * odd * (soft[0] - soft[1])) / 2
        return jnp.stack([z.real, z.imag], axis=1).ravel()

    def _from_amplitudes(self, point: Position) -> tuple[Four, Array]:
        turns, even, odd = self._antenna(point)
        z = jax.lax.complex(point[AMPLITUDES][::2], point[AMPLITUDES][1::2]) * turns.conj()
        soft = (z.sum() * (1 / even) - SIGNS * (z[0] - z[1]) * (1 / odd)) / 2
        square = soft.real**2 + soft.imag**2 + 1e-60
        (left, right), slope = _soften(square)
        sizes = jnp.array([jnp.logaddexp(2 * left, 2 * right) / 2, (left - right) / 4])
        volume = (slope / square).prod() / (even * odd) ** 2
        return jnp.append(sizes, jnp.angle(soft)), jnp.log(volume)


def _polar(position: Position) -> Four:
    phases = 2 * (SIGNS * position[POLARIZATION] - position[PHASE])
    return jnp.append(jnp.stack([position[SIZE], position[TILT]]), phases)


def _soften(square: Float[Array, " 2"]) -> tuple[Array, Array]:
    """log |a| = log(u² / (u + SOFTENING²)^(3/2)), and its slope in log u."""
    total = square + SOFTENING**2
    return jnp.log(square**2 / (total * jnp.sqrt(total))), 2 - 1.5 * square / total
