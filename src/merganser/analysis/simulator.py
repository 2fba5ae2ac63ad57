"""The fast exact simulator: a few frequency nodes, and one matrix to the whitened signal.

Near a reference binary the ratio of two waveforms is smooth, so a spline through the nodes gives
the whole signal. The spline, the inverse Fourier transform and the conditioning are linear. They
fold into a matrix whose output is the signal in an orthonormal basis, where noise is white.
"""

from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Complex, Float
from scipy import linalg
from scipy.interpolate import CubicSpline

from merganser.analysis.chart import Chart, Pivot, Position
from merganser.analysis.segment import Segment
from merganser.arrays import Array, Host
from merganser.lisa.orbits import Orbit
from merganser.lisa.response import TO_AE, tdi_spectrum
from merganser.lisa.signal import CUTOFF_END, FourierGrid, fade_out, smooth_step
from merganser.lisa.source import Binary, Source
from merganser.lisa.waveform import (
    BATCH,
    NODES,
    Strain,
    cutoff_frequency,
    dense_strain,
    strain_batch,
)
from merganser.runtime import in_batches


class Simulated(NamedTuple):
    """Everything that follows from a position, for one or for each row."""

    signal: Float[Array, "*rows size"]
    log_likelihood: Float[Array, "*rows"]
    log_prior: Float[Array, "*rows"]
    excess: Float[Array, "*rows 6"]
    features: Float[Array, "*rows 19"]
    pivot: Pivot
    arrival: Float[Array, "*rows"]
    source: Source


class Simulator(eqx.Module):
    """`frequency` holds the nodes and then the pivot. `data` is in the signals' basis."""

    chart: Chart
    orbit: Orbit
    second_generation: Bool[Array, ""]
    start: Float[Array, ""]
    frequency: Float[Array, " nodes_and_pivot"]
    inverse_carrier: Complex[Array, " nodes"]
    matrix: Float[Array, "parts basis"]
    data: Float[Array, " size"]

    @classmethod
    def build(cls, segment: Segment, chart: Chart, reference: Binary, arrival: float) -> Self:
        """Centre the nodes on a binary whose merger reaches the constellation at `arrival`."""
        span, high = segment.span, segment.band[1]
        grid = FourierGrid.around(span, float(reference.chirp_mass), arrival)
        top = min(1.1 * high, CUTOFF_END * float(cutoff_frequency(reference)), 0.5 / span.cadence)
        dense = grid.frequency(top)

        def carrier(frequency: Host) -> tuple[Host, Host]:
            amplitude, phase, time = dense_strain(reference, frequency)
            turn = np.exp(-1j * (phase + 2 * np.pi * frequency * (arrival - span.start)))
            return amplitude * turn * segment.instrument.envelope(frequency), np.asarray(time)

        wave, time = carrier(dense)
        fade = grid.fade_in(arrival + time) * fade_out(reference, dense)
        fade *= smooth_step(dense, 1.1 * high, 1.02 * high)
        nodes = _place_nodes(dense[np.argmax(fade > 0.01)], dense[time.argmax()], top)
        splines = CubicSpline(np.log(nodes), np.eye(len(nodes)))(
            np.log(np.maximum(dense, nodes[0]))
        )
        spectra = splines.T * (wave * fade)
        white = segment.conditioning.whiten(grid.to_time(np.concatenate([spectra, 1j * spectra])))
        matrix, data = _orthonormalise(white, segment.white)
        return cls(
            chart=chart,
            orbit=segment.instrument.orbit(span.start - grid.lead, span.end + 1e4),
            second_generation=segment.instrument.second_generation,
            start=np.array(span.start),
            frequency=np.append(nodes, chart.pivot_frequency),
            inverse_carrier=1 / carrier(nodes)[0],
            matrix=matrix,
            data=data.ravel(),
        )

    def observe(self, position: Position, strain: Strain) -> Simulated:
        """One position, given the strain of its `waveform_binary` at `frequency`."""
        at_nodes, at_pivot = (Strain(*(x[part] for x in strain)) for part in (slice(-1), -1))
        source = self.chart.source(position, at_pivot)
        xyz = tdi_spectrum(
            source, at_nodes, self.frequency[:-1], self.orbit, self.second_generation, self.start
        )
        ratio = (TO_AE[..., None] * xyz).sum(axis=1) * self.inverse_carrier
        signal = (jnp.concatenate([ratio.real, ratio.imag], axis=1) @ self.matrix).ravel()
        pivot = Pivot(jnp.log(at_pivot.amplitude), at_pivot.time)
        return Simulated(
            signal=signal,
            log_likelihood=(self.data - signal / 2) @ signal,
            log_prior=self.chart.log_prior(position, pivot),
            excess=self.chart.excess(position, pivot),
            features=self.chart.features(position),
            pivot=pivot,
            arrival=self.chart.arrival(position, pivot),
            source=source,
        )

    def __call__(self, positions: Float[Host, "rows 11"]) -> Simulated:
        """Many positions."""
        simulator, frequency = jax.device_put((self, np.tile(self.frequency, (BATCH, 1))))

        def batch(rows: Host) -> Simulated:
            strain = strain_batch(binary_batch(simulator.chart, rows), frequency)
            return _observe_batch(simulator, rows, strain)

        return in_batches(batch, positions, size=BATCH)


class CountingSimulator:
    """Runs a simulator and keeps count of the waveforms."""

    def __init__(self, simulator: Simulator, calls: int = 0) -> None:
        self.simulator = simulator
        self.calls = calls

    def __call__(self, positions: Float[Host, "rows 11"]) -> Simulated:
        self.calls += len(positions)
        return self.simulator(positions)


def waveform_binary(chart: Chart, position: Position) -> Binary:
    """The position's binary, kept physical where a position outside the prior is not."""
    mass, ratio, *spins = chart.binary(position)
    return Binary(mass, jnp.maximum(ratio, 0.02), *(jnp.clip(chi, -1, 1) for chi in spins))


binary_batch = jax.jit(jax.vmap(waveform_binary, in_axes=(None, 0)))
_observe_batch = jax.jit(jax.vmap(Simulator.observe, in_axes=(None, 0, 0)))


def _place_nodes(low: float, ringdown: float, high: float) -> Float[Host, " nodes"]:
    """Even in log frequency, but four times as close at the ringdown, where ratios vary most."""
    x = np.linspace(np.log(low), np.log(high), 1000)
    count = np.cumsum(1 + 3 / (1 + ((x - np.log(ringdown)) / 0.35) ** 2))
    return np.exp(np.interp(np.linspace(count[0], count[-1], NODES - 1), count, x))


def _orthonormalise(
    vectors: Float[Host, "parts length"], data: Float[Host, "2 length"]
) -> tuple[Float[Host, "parts parts"], Float[Host, "2 parts"]]:
    """The vectors, and the data's part in their span, in an orthonormal basis of that span."""
    upper = linalg.qr(np.concatenate([vectors, data]).T, mode="raw", check_finite=False)[1]
    triangle = upper[: len(vectors)].T
    return np.ascontiguousarray(triangle[: len(vectors)]), triangle[len(vectors) :]
