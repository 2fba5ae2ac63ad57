"""Glitches: kicks of one test mass, or jumps in one link's readout."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Complex, Float
from scipy import fft
from scipy.constants import c as SPEED_OF_LIGHT

from merganser.arrays import Host
from merganser.lisa.ephemeris import LINK_NAMES, LINKS
from merganser.lisa.instrument import Instrument
from merganser.lisa.response import michelson
from merganser.lisa.signal import FourierGrid, Span

TEST_MASSES = [f"tm_{name}" for name in LINK_NAMES]
POINTS = [*TEST_MASSES, *(f"readout_{name}" for name in LINK_NAMES)]


@dataclass(frozen=True)
class Glitch:
    """A step of `level` that starts at `time`. Its rate is a difference of two exponentials.

    The step is in velocity (m/s) for a test mass, and in displacement (m) for a readout.
    """

    point: str
    time: float
    rise: float
    fall: float
    level: float


def glitch_response(
    instrument: Instrument, point: str, frequency: Float[Host, " n"]
) -> Complex[Host, "3 n"]:
    """X, Y, Z for a unit step at one of `POINTS` at time 0, with equal arms."""
    delay = np.exp(-1j * instrument.arm_phase(frequency))
    receiver, sender = LINKS[POINTS.index(point) % len(LINKS)]
    link = dict.fromkeys(LINKS, 0 * delay)
    if point in TEST_MASSES:
        link[receiver, sender] = 1 / (2j * np.pi * frequency)
        link[sender, receiver] = delay * link[receiver, sender]
    else:
        link[receiver, sender] = np.ones_like(delay)
    delays = dict.fromkeys(LINKS, delay)
    return np.array(michelson(link, delays, instrument.second_generation)) / SPEED_OF_LIGHT


def glitch_grid(span: Span, onset: float, decay: float) -> FourierGrid:
    """A grid on which a glitch dies away before it can wrap around onto the span."""
    duration = max(span.end, onset + 25 * decay) - min(span.start, onset) + 1000
    return FourierGrid(span, 0.0, fft.next_fast_len(int(duration / span.cadence), real=True))


def add_glitch(
    xyz: Float[Host, "3 size"], glitch: Glitch, instrument: Instrument, span: Span
) -> None:
    """Add a glitch to X, Y, Z in place."""
    decay = max(glitch.rise, glitch.fall)
    rows = span.rows(glitch.time - 500, glitch.time + 25 * decay + 500)
    if rows.stop > rows.start:
        grid = glitch_grid(span.part(rows), glitch.time, decay)
        s = 2j * np.pi * (frequency := grid.frequency(np.inf))
        delay = np.exp(s * (grid.span.start - glitch.time))
        profile = glitch.level * delay / ((1 + s * glitch.rise) * (1 + s * glitch.fall))
        series = grid.to_time(profile * glitch_response(instrument, glitch.point, frequency))
        xyz[:, rows] += series * instrument.arm_gains(np.array([glitch.time]))
