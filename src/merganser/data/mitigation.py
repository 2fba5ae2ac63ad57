"""The two ways to take a glitch out of the likelihood."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Complex, Float

from merganser.arrays import Host
from merganser.lisa.glitch import glitch_grid, glitch_response
from merganser.lisa.instrument import Instrument
from merganser.lisa.signal import Span

#: The powers k of the model's shapes (1 + 2πif·decay)⁻ᵏ, the most useful first.
ORDERS = np.array([2, 3, 1, 4, 0, 5])


@dataclass(frozen=True)
class Gate:
    """The samples from `start` to `end` count as missing. `snr` is that of what they held."""

    start: float
    end: float
    snr: float


@dataclass(frozen=True)
class GlitchModel:
    """Test-mass kicks tᵏ⁻¹ exp(−t / decay) from `start`, of any amplitudes in each channel."""

    start: float
    decay: float
    snr: float

    @property
    def end(self) -> float:
        return self.start + 15 * self.decay + 100

    def shapes(self, instrument: Instrument, span: Span) -> Float[Host, "orders size"]:
        grid = glitch_grid(span, self.start, self.decay)
        frequency = grid.frequency(np.inf)
        response = kick_response(instrument, frequency)
        series = grid.to_time(response * profiles(frequency, self.start - span.start, self.decay))
        return series / np.linalg.norm(series, axis=1, keepdims=True)


type Mitigation = Gate | GlitchModel


def kick_response(instrument: Instrument, frequency: Float[Host, " n"]) -> Complex[Host, " n"]:
    """What a kick of any test mass has in common in every channel."""
    return glitch_response(instrument, "tm_12", frequency)[1]


def profiles(frequency: Float[Host, " n"], onset: float, decay: float) -> Complex[Host, "orders n"]:
    s = 2j * np.pi * frequency
    powers = np.cumprod([np.exp(-s * onset), *[1 / (1 + s * decay)] * ORDERS.max()], axis=0)
    return powers[ORDERS]
