"""The mean summary m(θ), learned factor by factor.

A signal oscillates with the masses and spins, but its amplitude and phase at each node do not. The
location layer learns those. The response is linear in the wave's circular polarisations, and is
learned as a series in spin-weighted harmonics of the sky. The emulator multiplies the two.
"""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Complex, Float

from merganser.analysis.chart import Chart, Located, Pivot, Position
from merganser.analysis.simulator import Simulated, Simulator
from merganser.analysis.views import Views
from merganser.arrays import Array, Host
from merganser.lisa.frames import Angles
from merganser.lisa.source import circular_amplitudes, phasor
from merganser.lisa.waveform import Waveform
from merganser.neural.layers import Dense
from merganser.neural.location import SCHEDULE, Examples, Location, Regression, least_squares
from merganser.neural.pca import Projection, principal_axes
from merganser.neural.surrogate import Architecture
from merganser.neural.training import Losses
from merganser.runtime import in_batches

#: The response's harmonics go up to this l. The long-wavelength limit has l = 2 alone.
HIGHEST_HARMONIC = 4
#: Each harmonic is exp(imλ) (1 + sin β)^(i/2) (1 − sin β)^(j/2), or the same with β reversed.
_M, _I, _J = np.array(
    [
        (m, abs(2 + m) + 2 * n, abs(2 - m) + 2 * (HIGHEST_HARMONIC - max(abs(m), 2) - n))
        for m in range(-HIGHEST_HARMONIC, HIGHEST_HARMONIC + 1)
        for n in range(HIGHEST_HARMONIC - max(abs(m), 2) + 1)
    ],
    np.float32,
).T
#: The amplitudes and phases pass through this many principal components, and more for each mode.
COMPONENTS, COMPONENTS_PER_MODE = 21, 8
#: The perceptron is trained if least squares alone leaves more than this, in noise units.
TOLERANCE = 0.25
#: The pivot is learned in these units, so that it weighs little beside the signal.
PIVOT_UNIT = np.array([0.1, 1e3, 1e6])
PIVOT_RANGE = np.array([8, np.inf, np.inf])


class Emulator(eqx.Module):
    """From a position to its source and each sheet's mean summary, with no waveform call."""

    waveform: Waveform = eqx.field(static=True)
    standardise: Projection
    location: Location
    pivot_mean: Float[Array, " 3"]
    expand: Dense
    responses: tuple[Float[Array, "features outputs"], ...]
    rate: Float[Array, " nodes"]
    delay: Float[Array, ""]
    projections: tuple[Float[Array, "parts ranks"], ...]
    offset: Float[Array, " rank"]

    def __call__(
        self, chart: Chart, position: Position
    ) -> tuple[Float[Array, "sheets rank"], Located]:
        (ratios, located), mean = self.ratios(chart, position), self.offset
        factors = Views(chart).sheet_factors(self.waveform).T.astype(np.complex64)
        for ratio, projection, factor in zip(ratios, self.projections, factors, strict=True):
            summaries = jnp.append(ratio.real, ratio.imag) @ projection
            for part, summary in zip(
                (factor.real, factor.imag), summaries.reshape(-1, len(self.offset)), strict=False
            ):
                mean = mean + part[:, None] * summary
        return mean, located

    def ratios(
        self, chart: Chart, position: Position
    ) -> tuple[list[Complex[Array, "channels _nodes"]], Located]:
        """Each mode's signal over its carrier, at its nodes."""
        pivot, components = self._predict(chart, position)
        located = chart.locate(position, pivot)
        real, imaginary, phase = jnp.split(self.expand(components), 3)
        angle = phase + self.rate * (located.delay - self.delay).astype(jnp.float32)
        wave = jax.lax.complex(real, imaginary) * phasor(-angle)
        ratios: list[Array] = []
        for features, own, response in zip(
            _response_features(self.waveform, located),
            jnp.split(wave, np.cumsum(self.waveform.counts)[:-1]),
            self.responses,
            strict=True,
        ):
            gain = (jnp.append(features.real, features.imag) @ response).reshape(2, -1, len(own))
            ratios.append(jax.lax.complex(*gain) * own)
        return ratios, located

    def pivot(self, chart: Chart, position: Position) -> Pivot:
        return self._predict(chart, position)[0]

    def onto(self, simulator: Simulator, compress: Projection) -> Self:
        """The same signals, under this simulator's conditioning and on these components."""
        offset = (-compress.mean @ compress.matrix).astype(np.float32)
        return replace(self, projections=_projections(simulator, compress), offset=offset)

    def _predict(self, chart: Chart, position: Position) -> tuple[Pivot, Array]:
        outputs = Regression(self.standardise, self.location)(chart.intrinsic(position))
        change = jnp.clip(outputs[:3] * PIVOT_UNIT, -PIVOT_RANGE, PIVOT_RANGE)
        return Pivot(*(self.pivot_mean + change)), outputs[3:]

    @classmethod
    def fit(
        cls,
        simulator: Simulator,
        simulated: Simulated,
        weights: Float[Host, " rows"],
        compress: Projection,
        architecture: Architecture,
        rng: np.random.Generator,
    ) -> tuple[Self, Losses]:
        assert simulated.factors
        waveform, weights = simulator.waveform, weights / weights.sum()
        response, amplitude, phase = map(np.asarray, simulated.factors)
        delay, mean_phase = weights @ simulated.located.delay, weights @ phase
        response = response * np.exp(-1j * (mean_phase + simulator.rate * delay))

        # Each column is scaled to the signal, in noise units, that a unit change in it would move.
        power = np.tensordot(weights, np.abs(response) ** 2, 1) * simulator.loudness
        size = np.sqrt(power.sum(axis=0))
        scale = np.r_[size, size, size * np.sqrt(weights @ np.abs(amplitude) ** 2)] + 1e-12
        columns = np.hstack([amplitude.real, amplitude.imag, phase - mean_phase]) * scale
        mean, _, axes = principal_axes(columns, weights)
        axes = axes[
            :, : (COMPONENTS + COMPONENTS_PER_MODE * len(waveform.modes)) * waveform.fineness
        ]

        inputs = np.asarray(simulated.position)[:, :4] * ~simulator.chart.idle[:4]
        pivot = np.stack(simulated.pivot, axis=1)
        target = np.hstack([(pivot - weights @ pivot) / PIVOT_UNIT, (columns - mean) @ axes])
        sizes = architecture.location_degree, architecture.location_width, architecture.depth
        schedule = architecture.schedule(SCHEDULE, "location")
        regression, losses = Regression.fit(
            Examples(inputs, target, weights), sizes, TOLERANCE, schedule, rng
        )
        emulator = cls(
            waveform=waveform,
            standardise=regression.standardise,
            location=regression.location,
            pivot_mean=weights @ pivot,
            expand=Dense(*((x / scale).astype(np.float32) for x in (axes.T, mean))),
            responses=_fit_responses(waveform, simulated.located, response, weights),
            rate=simulator.rate.astype(np.float32),
            delay=np.array(delay),
            projections=(),
            offset=np.zeros(0),
        )
        return emulator.onto(simulator, compress), losses


def _projections(simulator: Simulator, compress: Projection) -> tuple[Host, ...]:
    """From each mode's nodes to the summary, and for odd m also to the summary of i times them."""
    waveform, matrix = simulator.waveform, np.asarray(simulator.matrix)
    whole = matrix @ compress.matrix.reshape(*matrix.shape[:2], -1)
    halves = np.stack(np.split(whole, 2, axis=1))
    parts = np.split(halves, np.cumsum(waveform.counts)[:-1], axis=2)
    matrices = []
    for (_, m), part in zip(waveform.modes, parts, strict=True):
        real, imaginary = part.reshape(2, -1, part.shape[-1])
        blocks = [[real, imaginary], [imaginary, -real]] if m % 2 else [[real], [imaginary]]
        matrices.append(np.block(blocks).astype(np.float32))
    return tuple(matrices)


def _fit_responses(
    waveform: Waveform,
    located: Located,
    response: Complex[Host, "rows channels nodes"],
    weights: Float[Host, " rows"],
) -> tuple[Host, ...]:
    """For each mode, the real matrix that acts as the complex regression."""
    features = in_batches(lambda rows: _feature_batch(waveform, rows), located, size=1024)
    matrices = []
    for mode, part in enumerate(np.split(response, np.cumsum(waveform.counts)[:-1], axis=2)):
        x = least_squares(features[:, mode].astype(complex), part.reshape(len(part), -1), weights)
        matrices.append(np.block([[x.real, x.imag], [-x.imag, x.real]]).astype(np.float32))
    return tuple(matrices)


def _response_features(waveform: Waveform, located: Located) -> Complex[Array, "modes features"]:
    circular = located.scale * circular_amplitudes(
        waveform.modes, located.source.inclination, located.local.polarization, located.pivot_phase
    )
    features = circular.T[..., None].astype(jnp.complex64) * _harmonics(located.local)
    return features.reshape(len(features), -1)


def _harmonics(sky: Angles) -> Complex[Array, "2 harmonics"]:
    halves = (jnp.log(1 + 1e-12 + np.array([1, -1]) * jnp.sin(sky.latitude)) / 2).astype(
        jnp.float32
    )
    size = jnp.exp(halves[:, None] * _I + halves[::-1, None] * _J)
    return phasor(_M * jnp.float32(sky.longitude), size)


_feature_batch = jax.jit(jax.vmap(_response_features, (None, 0)), static_argnums=0)
