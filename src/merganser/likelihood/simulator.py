"""The fast exact simulator: the waveform and the response at the nodes alone."""

from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Complex, Float

from merganser.arrays import Array, Host
from merganser.data.segment import Segment
from merganser.likelihood.relative_binning import Binning
from merganser.likelihood.waveform_error import WaveformError
from merganser.likelihood.whitened_basis import WhitenedBasis
from merganser.lisa.error_shapes import KINDS, error_shapes
from merganser.lisa.orbits import Orbit
from merganser.lisa.phenom import ringdown
from merganser.lisa.response import tdi_spectrum
from merganser.lisa.source import Binary, Source, Values, phasor
from merganser.lisa.waveform import BATCH, Strain, Waveform
from merganser.parameters.coordinates import Coordinates, Located, Pivot, Position
from merganser.parameters.reparameterizations import Reparameterizations
from merganser.runtime import in_batches

#: Spins may pass 1 a little, so that a peak which noise has pushed there still has slopes.
WAVEFORM_LIMITS = {
    "chirp_mass": (3e3, 3e8),
    "mass_ratio": (0.02, 1 + 1e-9),
    "chi_1": (-1.02, 1.02),
    "chi_2": (-1.02, 1.02),
}


class Factors(NamedTuple):
    """A signal at the nodes is response × amplitude × exp(−i (phase + rate × delay)).

    The amplitude, over the SNR, and the phase, from the pivot's, depend on the binary alone. The
    response depends on the sky, and is linear in each mode's circular polarisations.
    """

    response: Complex[Array, "*rows channels nodes"]
    amplitude: Complex[Array, "*rows nodes"]
    phase: Float[Array, "*rows nodes"]


class Simulated(NamedTuple):
    """Everything that follows from a position, for one or for each row.

    Only a simulator that adds its own noise gives `data`.
    """

    position: Float[Array, "*rows n"]
    signal: Float[Array, "*rows size"]
    log_likelihood: Float[Array, "*rows"]
    log_prior: Float[Array, "*rows"]
    excess: Float[Array, "*rows parameters"]
    pivot: Pivot
    located: Located
    factors: Factors | None
    data: Float[Array, "*rows size"] | None = None


class Simulator(eqx.Module):
    """`frequency` holds the nodes, the first of which is the pivot. `data` is in their basis.

    `sensitivity` turns squared (2,2) amplitudes into a rough SNR². Where a prior `sweeps` the
    ringdown past the pivot, the pivot's phase and time are rough, so the peak's stand in for them.
    A call's likelihood marginalises any `error`, and that of `observe` does not.
    """

    binning: Binning = eqx.field(static=True)
    coordinates: Coordinates
    orbit: Orbit
    second_generation: Bool[Array, ""]
    start: Float[Array, ""]
    frequency: Float[Array, " nodes"]
    inverse_carrier: Complex[Array, " nodes"]
    sensitivity: Float[Array, " dominant_nodes"]
    mixing: Float[Array, "channels 3"]
    matrix: Float[Array, "channels parts parts"]
    data: Float[Array, " size"]
    sweeps: bool = eqx.field(static=True, default=False)
    error: WaveformError | None = None

    @classmethod
    def build(cls, segment: Segment, coordinates: Coordinates, basis: WhitenedBasis) -> Self:
        span, nodes = segment.span, basis.nodes
        grid, binning = nodes.grid, nodes.binning
        end = span.start + 2 * grid.length * span.cadence  # past a merger after the window
        # A face-on source overhead gives |A| = |E| = 3√2 |h · transfer|, times 4 in TDI 2.
        gain = 3 * np.sqrt(2) * 4.0**segment.instrument.second_generation
        overhead = gain * segment.instrument.transfer(nodes.frequency)
        loudness = _share(basis.matrix, binning.counts[0])[:2].sum(axis=0)
        return cls(
            binning=binning,
            coordinates=coordinates,
            orbit=segment.instrument.orbit(span.start - grid.lead, end),
            second_generation=segment.instrument.second_generation,
            start=np.array(span.start),
            frequency=nodes.frequency,
            inverse_carrier=1 / nodes.carrier,
            sensitivity=loudness * np.abs(overhead / nodes.carrier)[: len(loudness)] ** 2,
            mixing=segment.mixing,
            matrix=basis.matrix,
            data=basis.coordinates(segment.white),
        )

    @property
    def waveform(self) -> Waveform:
        return self.binning.waveform

    @property
    def atlas(self) -> Reparameterizations:
        return Reparameterizations(self.coordinates)

    @property
    def rate(self) -> Float[Array, " nodes"]:
        """How each node's phase grows with the pivot's delay (rad/s)."""
        return np.pi * (2 * self.frequency - self.binning.harmonics * self.frequency[0])

    @property
    def loudness(self) -> Float[Array, "channels nodes"]:
        """The SNR² of a unit ratio at each node alone."""
        return (self.matrix[:, : len(self.frequency)] ** 2).sum(axis=2)

    @property
    def share(self) -> Float[Host, "channels dominant_nodes"]:
        return _share(self.matrix, self.binning.counts[0])

    def observe(self, position: Position, strain: Strain) -> Simulated:
        """One position, given the strain of its `waveform_binary` at `frequency`."""
        coordinates, binning = self.coordinates, self.binning
        size = jnp.sqrt(strain.amplitude[: binning.counts[0]].real ** 2 @ self.sensitivity)
        pivot = Pivot(jnp.log(size), strain.phase[0], strain.time[0].real)
        if self.sweeps:
            pivot = Pivot(pivot.log_snr, jnp.zeros(()), jnp.zeros(()))
        located = coordinates.locate(position, pivot)
        source = located.source
        circular = located.scale * self.waveform.polarizations(
            source, source.polarization, located.pivot_phase
        )
        lag = 2 * np.pi * self.frequency * (located.arrival - coordinates.epoch)
        xyz = tdi_spectrum(
            source,
            Strain(self.inverse_carrier, -lag, strain.time),
            # `jnp.repeat` would gather, which keeps XLA from vectorising the response.
            circular @ np.repeat(np.eye(len(binning.counts)), binning.counts, axis=1),
            self.frequency,
            self.orbit,
            self.second_generation,
            self.start,
        )
        factors = Factors(
            # As a reduction, XLA would compute the whole response again for each term.
            reduce(jnp.add, map(jnp.outer, self.mixing.T, xyz, strict=True)),
            (strain.amplitude / size).astype(complex),
            strain.phase - binning.harmonics / 2 * pivot.phase - self.rate * pivot.time,
        )
        signal = self.project(factors, located.delay)
        return Simulated(
            position=position,
            signal=signal,
            log_likelihood=self.log_likelihood(signal),
            log_prior=coordinates.log_prior(position, source),
            excess=coordinates.prior.excess(source._asdict()),
            pivot=pivot,
            located=located,
            factors=factors,
        )

    def project(
        self, factors: Factors | None, delay: Values, turn: Complex[Host, " nodes"] | float = 1.0
    ) -> Float[Array, " size"]:
        """The signal in the nodes' basis, with each node times its `turn`."""
        assert factors
        wave = factors.amplitude * phasor(-factors.phase - self.rate * delay)
        ratio = factors.response * (wave * turn)
        parts = jnp.concatenate([ratio.real, ratio.imag], axis=1)
        return jnp.concatenate([x @ matrix for x, matrix in zip(parts, self.matrix, strict=True)])

    def log_likelihood(self, signal: Float[Array, " size"]) -> Float[Array, ""]:
        return (self.data - signal / 2) @ signal

    def __call__(self, positions: Float[Host, "rows n"], factors: bool = False) -> Simulated:
        """Many positions. The factors are large, so they are kept only on request."""
        simulator = jax.device_put(replace(self, error=None))

        def batch(rows: Host) -> Simulated:
            strain = self.binning.strains(binary_batch(simulator.coordinates, rows), self.frequency)
            simulated = _observe_batch(simulator, rows, strain)
            return simulated if factors else simulated._replace(factors=None)

        simulated = in_batches(batch, positions, size=BATCH)
        return simulated._replace(
            log_likelihood=simulated.log_likelihood + self.gain(simulated.signal)
        )

    def gain(self, signal: Float[Array, "*rows size"]) -> Values:
        """What marginalising the waveform's error adds to the log-likelihood."""
        return self.error.gain(signal) if self.error else 0.0

    def residual(self, signal: Float[Array, "*rows size"]) -> Float[Host, "*rows size"]:
        """What a fit makes least."""
        residual = np.asarray(signal - self.data)
        return self.error.soften(residual) if self.error else residual

    def ratios(self, simulated: Simulated) -> Complex[Host, "rows channels nodes"]:
        """The signals over their carriers, from simulations that have their factors."""
        assert simulated.factors
        response, amplitude, phase = simulated.factors
        angle = phase + np.outer(simulated.located.delay, self.rate)
        return np.asarray(response * (amplitude * np.exp(-1j * angle))[:, None])

    def error_shapes(self, simulated: Simulated) -> Float[Host, "shapes size"]:
        """Those of the waveform, around the first of some simulations that have their factors."""
        binary, modes = simulated.located.source.take(0).binary, self.waveform.modes
        mode = np.repeat(np.arange(len(modes)), self.binning.counts)
        frequency = self.frequency / np.exp(float(_ringdown(binary)[0]))
        ratio = self.ratios(simulated)[0]
        shapes = error_shapes(ratio, modes, mode, np.asarray(frequency))
        turns = 1j * ratio * np.array([self.binning.harmonics, frequency])[:, None]
        factors = np.vstack([turns, shapes.factors * shapes.heights()[:, None, None]])
        parts = np.dstack([factors.real, factors.imag]).swapaxes(0, 1)
        free, white = np.split(np.hstack(list(parts @ self.matrix)), [len(turns)])
        # Time and phase are free already. An error that traded with them would be far from linear.
        axes, orbit = np.linalg.qr(free.T).Q, shapes.kind == KINDS.index("orbit")
        white[orbit] -= white[orbit] @ axes @ axes.T
        return white

    def place(self, sources: Source) -> Float[Host, "rows n"]:
        """The positions of many sources. Each costs a waveform, for its pivot."""
        sources = Source(*np.broadcast_arrays(*sources))
        zero, batch = np.zeros_like(sources.chirp_mass), partial(_place_batch, self.coordinates)
        rough = in_batches(batch, sources, Pivot(zero, zero, zero), size=BATCH)
        return in_batches(batch, sources, self(rough).pivot, size=BATCH)


class CountingSimulator:
    """Runs a simulator and keeps count of the waveforms.

    A fit makes many small calls, so the simulator goes to the device once for all of them.
    `stiffness` multiplies what a fit pays for leaving the prior. A `rough` fit is only as exact as
    its misfit warrants, so that a poor one ends as soon as a good one does.
    """

    def __init__(self, simulator: Simulator, rough: bool = False) -> None:
        self.simulator, self.on_device, self.calls = simulator, jax.device_put(simulator), 0
        self.rough, self.stiffness = rough, 1.0

    def misfit(self, cost: Float[Host, "*rows"]) -> Float[Host, "*rows"]:
        """How far half a squared residual lies above that of noise (nat), if the fit is `rough`."""
        return np.maximum(cost - 0.6 * len(self.simulator.data), 0) * self.rough

    def move_to(self, coordinates: Coordinates) -> None:
        self.simulator = replace(self.simulator, coordinates=coordinates)
        self.on_device = replace(self.on_device, coordinates=jax.device_put(coordinates))

    def allow(self, error: WaveformError | None) -> None:
        self.simulator, self.on_device = (
            replace(x, error=error) for x in (self.simulator, self.on_device)
        )

    def __call__(self, positions: Float[Host, "rows n"], factors: bool = False) -> Simulated:
        self.calls += len(positions)
        return self.on_device(positions, factors)


def _share(
    matrix: Float[Array, "channels parts parts"], count: int
) -> Float[Host, "channels count"]:
    """Each (2,2) node's part of the SNR² of a unit ratio at all of them.

    One node's spline alone rings on past the edges of a gap, so its own SNR² would count a merger
    that nobody heard.
    """
    rows = np.asarray(matrix)[:, :count]
    return np.maximum(np.matvec(rows, rows.sum(axis=1)), 0)


def waveform_binary(coordinates: Coordinates, position: Position) -> Binary:
    """The position's binary, kept near the physical ones where that lies outside the prior."""
    values = coordinates.binary(position)._asdict()
    return Binary(**{name: jnp.clip(x, *WAVEFORM_LIMITS[name]) for name, x in values.items()})


_ringdown = jax.jit(ringdown)
binary_batch = jax.jit(jax.vmap(waveform_binary, in_axes=(None, 0)))
_place_batch = jax.jit(jax.vmap(Coordinates.place, in_axes=(None, 0, 0)))
_observe_batch = jax.jit(jax.vmap(Simulator.observe, in_axes=(None, 0, 0)))
