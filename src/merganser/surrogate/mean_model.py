"""The mean summary m(θ), learned factor by factor.

A signal oscillates with the masses and spins, but its amplitude and phase at each node do not. The
location layer learns those. The response is linear in the wave's circular polarisations, and is
learned as a series in spin-weighted harmonics of the sky. The mean model multiplies the two.
"""

from dataclasses import replace
from functools import partial, reduce
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Complex, Float, Int

from merganser.arrays import Array, Host
from merganser.likelihood.relative_binning import Binning
from merganser.likelihood.simulator import Simulated, Simulator, waveform_binary
from merganser.lisa.phenom import ringdown
from merganser.lisa.source import cosine_and_sine
from merganser.lisa.waveform import Waveform
from merganser.neural.layers import Dense
from merganser.neural.location import SCHEDULE, Examples, Location, Regression
from merganser.neural.pca import Projection, principal_axes
from merganser.neural.surrogate import Architecture
from merganser.neural.training import Losses
from merganser.parameters.aligned_spin import MASSES_AND_SPINS
from merganser.parameters.coordinates import Coordinates, Located, Pivot, Position
from merganser.parameters.reparameterizations import Reparameterizations
from merganser.runtime import in_batches
from merganser.surrogate.response_expansion import drift_of, fit_series, held_still, terms

#: The amplitudes and phases pass through this many principal components, and more for each mode.
COMPONENTS, COMPONENTS_PER_MODE = 21, 8
#: The perceptron is trained if least squares alone leaves more than this, in noise units.
TOLERANCE = 0.25
#: The pivot is learned in these units, so that it weighs little beside the signal.
PIVOT_UNIT = np.array([0.1, 1e3, 1e6])
PIVOT_RANGE = np.array([8, np.inf, np.inf])


class MeanModel(eqx.Module):
    """From a position to its source and each sheet's mean summary, with no waveform call.

    One that was trained under another `Simulator.sensitivity` holds the present one.
    """

    binning: Binning = eqx.field(static=True)
    standardise: Projection
    location: Location
    pivot_mean: Float[Array, " 3"]
    expand: Dense
    responses: tuple[Float[Array, "features outputs"], ...]
    rate: Float[Array, " nodes"]
    delay: Float[Array, ""]
    projections: tuple[Float[Array, "parts ranks"], ...]
    offset: Float[Array, " rank"]
    drift: Projection | None = None
    sensitivity: Float[Array, " dominant_nodes"] | None = None

    @property
    def waveform(self) -> Waveform:
        return self.binning.waveform

    def __call__(
        self, coordinates: Coordinates, position: Position, sheets: int = Reparameterizations.sheets
    ) -> tuple[Float[Array, "sheets rank"], Located]:
        """On the first `sheets`, of those that differ."""
        (ratios, located), mean = self.ratios(coordinates, position), self.offset
        factors = (
            Reparameterizations(coordinates)
            .sheet_factors(self.waveform)[:sheets]
            .T.astype(np.complex64)
        )
        for ratio, projection, factor in zip(ratios, self.projections, factors, strict=True):
            parts = [factor.real, factor.imag][: 1 + factor.imag.any()]
            blocks = jnp.split(projection[:, : len(parts) * len(self.offset)], len(ratio))
            summaries = reduce(jnp.add, map(jnp.matmul, ratio, blocks, strict=True))
            for part, summary in zip(parts, summaries.reshape(len(parts), -1), strict=True):
                mean = mean + part[:, None] * summary
        return mean, located

    def ratios(
        self, coordinates: Coordinates, position: Position
    ) -> tuple[list[list[Float[Array, " _nodes"]]], Located]:
        """Each mode's signal over its carrier: its real part in each channel, then its imaginary.

        XLA is several times slower on complex or stacked arrays, so the parts are kept apart.
        """
        pivot, (real, imaginary, phase) = self._predict(coordinates, position)
        located = coordinates.locate(position, pivot)
        angle = phase + self.rate * (located.delay - self.delay).astype(jnp.float32)
        cosine, sine = cosine_and_sine(angle)
        wave = real * cosine + imaginary * sine, imaginary * cosine - real * sine
        ratios = []
        for features, response, x, y in zip(
            terms(self.waveform, self.drift, located),
            self.responses,
            *map(self.binning.by_mode, wave),
            strict=True,
        ):
            gains = jnp.split(features @ response, response.shape[1] // len(x))
            pairs = list(zip(gains, gains[len(gains) // 2 :], strict=False))
            ratios.append([u * x - v * y for u, v in pairs] + [u * y + v * x for u, v in pairs])
        return ratios, located

    def pivot(self, coordinates: Coordinates, position: Position) -> Pivot:
        return self._predict(coordinates, position)[0]

    def onto(self, simulator: Simulator, compress: Projection) -> Self:
        """The same signals, under this simulator's conditioning and on these components."""
        offset = (-compress.mean @ compress.matrix).astype(np.float32)
        return replace(self, projections=_projections(simulator, compress), offset=offset)

    def narrowed(
        self,
        simulator: Simulator,
        nodes: Int[Host, " kept"],
        factor: Complex[Host, " kept"],
        centre: Located,
    ) -> Self:
        """Near one source, for a simulator on some of the nodes, with ratios times a factor."""
        assert self.drift
        starts, edges = (np.cumsum([0, *x.binning.counts]) for x in (self, simulator))
        responses = (
            held_still(series, self.drift, centre, own - start, gain, len(simulator.mixing))
            for series, start, own, gain in zip(
                self.responses,
                starts,
                *(np.split(x, edges[1:-1]) for x in (nodes, factor)),
                strict=False,
            )
        )
        columns = (nodes + starts[-1] * np.arange(3)[:, None]).ravel()
        weight, bias = (x[..., columns] for x in (self.expand.weight, self.expand.bias))
        return replace(
            self,
            binning=simulator.binning,
            expand=Dense(weight, bias),
            responses=tuple(responses),
            rate=self.rate[nodes],
            drift=None,
            sensitivity=simulator.sensitivity,
        )

    def _predict(
        self, coordinates: Coordinates, position: Position
    ) -> tuple[Pivot, list[jax.Array]]:
        """The pivot, then the amplitude's two parts and the phase at each node."""
        inputs = _inputs(self.location.sweeps, coordinates, position)
        outputs = Regression(self.standardise, self.location)(inputs)
        change = jnp.clip(outputs[:3] * PIVOT_UNIT, -PIVOT_RANGE, PIVOT_RANGE)
        pivot, columns = Pivot(*(self.pivot_mean + change)), jnp.split(self.expand(outputs[3:]), 3)
        if self.sensitivity is None:
            return pivot, columns
        size = jnp.sqrt(columns[0][: len(self.sensitivity)].astype(float) ** 2 @ self.sensitivity)
        columns[:2] = (x / size.astype(jnp.float32) for x in columns[:2])
        return pivot._replace(log_snr=pivot.log_snr + jnp.log(size)), columns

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
        binning, weights = simulator.binning, weights / weights.sum()
        response, amplitude, phase = map(np.asarray, simulated.factors)
        delay, mean_phase = weights @ simulated.located.delay, weights @ phase
        response = response * np.exp(-1j * (mean_phase + simulator.rate * delay))

        # Each column is scaled to the signal, in noise units, that a unit change in it would move.
        power = np.tensordot(weights, np.abs(response) ** 2, 1) * simulator.loudness
        size = np.sqrt(power.sum(axis=0))
        scale = np.r_[size, size, size * np.sqrt(weights @ np.abs(amplitude) ** 2)] + 1e-12
        columns = np.hstack([amplitude.real, amplitude.imag, phase - mean_phase]) * scale
        mean, _, axes = principal_axes(columns, weights)
        components = COMPONENTS + COMPONENTS_PER_MODE * len(binning.counts)
        axes = axes[:, : components * binning.fineness]

        batch = partial(_inputs_batch, simulator.sweeps, simulator.coordinates)
        inputs = in_batches(batch, simulated.position, size=1024)
        pivot = np.stack(simulated.pivot, axis=1)
        target = np.hstack([(pivot - weights @ pivot) / PIVOT_UNIT, (columns - mean) @ axes])
        sizes = architecture.location_degree, architecture.location_width, architecture.depth
        schedule = architecture.schedule(SCHEDULE, "location")
        regression, losses = Regression.fit(
            Examples(inputs, target, weights), sizes, TOLERANCE, schedule, rng, simulator.sweeps
        )
        drift = drift_of(simulated.located, weights) if architecture.whole_prior else None
        mean_model = cls(
            binning=binning,
            standardise=regression.standardise,
            location=regression.location,
            pivot_mean=weights @ pivot,
            expand=Dense(*((x / scale).astype(np.float32) for x in (axes.T, mean))),
            responses=fit_series(binning, drift, simulated.located, response, weights),
            rate=simulator.rate.astype(np.float32),
            delay=np.array(delay),
            projections=(),
            offset=np.zeros(0),
            drift=drift,
        )
        return mean_model.onto(simulator, compress), losses


def _projections(simulator: Simulator, compress: Projection) -> tuple[Host, ...]:
    """From each mode's nodes to the summary, and for odd m also to the summary of i times them."""
    waveform, matrix = simulator.waveform, np.asarray(simulator.matrix)
    whole = matrix @ compress.matrix.reshape(*matrix.shape[:2], -1)
    halves = np.stack(np.split(whole, 2, axis=1))
    parts = simulator.binning.by_mode(halves, axis=2)
    matrices = []
    for (_, m), part in zip(waveform.modes, parts, strict=True):
        real, imaginary = part.reshape(2, -1, part.shape[-1])
        blocks = [[real, imaginary], [imaginary, -real]] if m % 2 else [[real], [imaginary]]
        matrices.append(np.block(blocks).astype(np.float32))
    return tuple(matrices)


def _inputs(
    sweeps: bool, coordinates: Coordinates, position: Position
) -> Float[Array, " intrinsic"]:
    """A waveform changes fastest with where its ringdown lies, so a sweep runs along that."""
    intrinsic = coordinates.intrinsic(position)
    if not sweeps:
        return intrinsic
    binary = waveform_binary(coordinates, position)
    log_frequency, damping = ringdown(binary)
    delta = MASSES_AND_SPINS.unpack(intrinsic)["delta"]
    return jnp.array([log_frequency, delta, damping, binary.chi_1 - binary.chi_2])


_inputs_batch = jax.jit(jax.vmap(_inputs, (None, None, 0)), static_argnums=0)
