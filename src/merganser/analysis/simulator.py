"""The fast exact simulator: the waveform and the response at the nodes alone."""

from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Complex, Float

from merganser.analysis.chart import Chart, Pivot, Position
from merganser.analysis.nodes import NodeBasis
from merganser.arrays import Array, Host
from merganser.data.segment import Segment
from merganser.lisa.orbits import Orbit
from merganser.lisa.response import tdi_spectrum
from merganser.lisa.source import Binary, Source
from merganser.lisa.waveform import BATCH, Strain, strain_batch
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
    mixing: Float[Array, "channels 3"]
    matrix: Float[Array, "channels parts parts"]
    data: Float[Array, " size"]

    @classmethod
    def build(cls, segment: Segment, chart: Chart, basis: NodeBasis) -> Self:
        span = segment.span
        return cls(
            chart=chart,
            orbit=segment.instrument.orbit(span.start - basis.grid.lead, span.end + 1e4),
            second_generation=segment.instrument.second_generation,
            start=np.array(span.start),
            frequency=np.append(basis.nodes, chart.pivot_frequency),
            inverse_carrier=1 / basis.carrier,
            mixing=segment.mixing,
            matrix=basis.matrix,
            data=basis.coordinates(segment.white),
        )

    def observe(self, position: Position, strain: Strain) -> Simulated:
        """One position, given the strain of its `waveform_binary` at `frequency`."""
        at_nodes, at_pivot = (Strain(*(x[part] for x in strain)) for part in (slice(-1), -1))
        binary = waveform_binary(self.chart, position)._asdict()
        source = self.chart.source(position, at_pivot)._replace(**binary)
        xyz = tdi_spectrum(
            source, at_nodes, self.frequency[:-1], self.orbit, self.second_generation, self.start
        )
        ratio = (self.mixing[..., None] * xyz).sum(axis=1) * self.inverse_carrier
        parts = jnp.concatenate([ratio.real, ratio.imag], axis=1)
        signal = jnp.concatenate([x @ matrix for x, matrix in zip(parts, self.matrix, strict=True)])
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
    spins = [jnp.clip(chi, -1, 1) for chi in spins]
    return Binary(jnp.clip(mass, 3e3, 3e8), jnp.clip(ratio, 0.02, 1 + 1e-9), *spins)


binary_batch = jax.jit(jax.vmap(waveform_binary, in_axes=(None, 0)))
_observe_batch = jax.jit(jax.vmap(Simulator.observe, in_axes=(None, 0, 0)))
