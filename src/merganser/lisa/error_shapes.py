"""How good waveform models differ from each other, as a Gaussian process.

The difference is a sum of Gaussian bumps, of three widths in u = ln(2f / m f_ring), times a mode.
Each has a standard normal coefficient. The sizes are fitted in validation/waveform_error_fit.py.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float, Int
from scipy import special

from merganser.arrays import Host
from merganser.lisa.source import Mode

#: The orbit's phase, which all modes share; the (2,2) log amplitude; each higher mode's own phase
#: and log amplitude; and the (2,2) in one channel alone, where a missing (3,2) mode would show.
KINDS = "orbit", "amplitude", "higher phase", "higher amplitude", "one channel"
#: The width of each set of bumps, and its first centre.
WIDTHS = (0.1, -0.9), (0.3, -3.0), (1.0, -6.0)
LAST_CENTRE, SPACING = 0.5, 1.15
#: For each kind and width: the log of a bump's height at u = 0, and that log's slope in u.
SIZES = np.array(
    [
        [[-5.2, 10.8], [-3.5, 0.1], [-1.0, 0.4]],
        [[-4.1, 8.3], [-2.8, 1.2], [-3.5, 0.7]],
        [[-3.3, 7.4], [-2.3, 1.2], [-1.9, 0.4]],
        [[-2.9, 5.7], [-5.3, -1.0], [-4.3, 3.1]],
        [[-8.2, 15.8], [-5.8, 4.8], [-5.1, 0.8]],
    ]
)
#: All heights share one scale, which is log-normal. It differs this much between binaries.
SCALES = np.geomspace(0.15, 10, 11)
SCALE_PRIOR = special.softmax(-(np.log(SCALES) ** 2) / 2)
#: Real errors look like a change of parameters more often than these shapes do. So there is such a
#: change too, with this many times the variance that the shapes add to the parameters.
MIMICRY = 3.0


class Shapes(NamedTuple):
    """Relative changes of a signal, and for each its kind, the number of its width, and its u."""

    factors: Complex[Host, "shapes channels nodes"]
    kind: Int[Host, " shapes"]
    width: Int[Host, " shapes"]
    centre: Float[Host, " shapes"]

    def heights(self, sizes: Float[Host, "kinds widths 2"] = SIZES) -> Float[Host, " shapes"]:
        at_ringdown, slope = sizes[self.kind, self.width].T
        return np.exp(at_ringdown + slope * self.centre)


def error_shapes(
    signal: Complex[Host, "channels nodes"],
    modes: Sequence[Mode],
    mode: Int[Host, " nodes"],
    frequency: Float[Host, " nodes"],
) -> Shapes:
    """Each node has the number of its `mode`, and a `frequency` in units of the ringdown's."""
    half = np.array([m / 2 for _, m in modes])[mode]
    u, rows = np.log(frequency / half), []
    for kind, pattern in _patterns(signal, half, mode):
        for number, (width, first) in enumerate(WIDTHS):
            for centre in np.arange(LAST_CENTRE, first, -SPACING * width):
                bump = np.exp(-(((u - centre) / width) ** 2) / 2)
                rows.append((pattern * bump, KINDS.index(kind), number, centre))
    return Shapes(*map(np.array, zip(*rows, strict=True)))


def _patterns(signal: Host, half: Host, mode: Host) -> Iterator[tuple[str, Host]]:
    dominant = signal * (mode == 0)
    yield "orbit", 1j * half * signal
    yield "amplitude", dominant
    for number in range(1, mode.max() + 1):
        yield "higher phase", 1j * signal * (mode == number)
        yield "higher amplitude", signal * (mode == number)
    loudest = dominant[np.abs(dominant).sum(axis=1).argmax()]
    for channel in np.eye(2, len(signal)):
        yield from (("one channel", np.outer(channel, turn * loudest)) for turn in (1, 1j))
