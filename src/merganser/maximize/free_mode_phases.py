"""Looser models of the higher modes, whose likelihoods are smooth enough to maximise.

The phases between IMRPhenomHM's modes turn quickly with the masses and spins, so its likelihood is
a row of narrow peaks. Freeing those phases gives the peaks' envelope, whose top leads to them.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy import signal

from merganser.arrays import Host
from merganser.likelihood.simulator import CountingSimulator, Simulated, Simulator
from merganser.maximize.levenberg_marquardt import Maxima, maximize
from merganser.parameters.aligned_spin import IN_PHASING, LATITUDE, OBSERVED, PHASING, TILT, TIME
from merganser.sampling.atlas import enter, leave

#: A free amplitude is held to about this many times what the position gives it.
MOST_GAIN = 10.0
#: The mass ratios of binaries with strong higher modes.
UNEQUAL = np.array([0.14, 0.25])
MOST_PEAKS = 12
#: Beyond this |log tan(ι/2)| the higher modes change too fast in the linear parameterization.
FACE_ON = 1.2
#: Peaks lie within 4σ of each other if the best turn changes by this much over 1σ (rad).
LEAST_SLOPE = np.pi / 8
TURNS = np.linspace(0, 2 * np.pi, 48, endpoint=False)

#: Each mode's signal, and that of i times it.
type Modes = Float[Host, "channels rows parts size"]


def with_free_amplitudes(simulate: CountingSimulator, starts: Float[Host, "starts n"]) -> Maxima:
    """Maximise with any amplitude for each mode in each channel. The starts keep their angles."""
    oblique = starts.copy()
    oblique[:, [LATITUDE, TILT]] = 0.7, -0.5  # No mode vanishes here.
    maxima = maximize(_Loose(simulate, _best_amplitudes), oblique)
    maxima.position[:, ~IN_PHASING] = starts[0, ~IN_PHASING]
    return maxima


def with_free_turn(simulate: CountingSimulator, starts: Float[Host, "starts n"]) -> Maxima:
    """Maximise with each mode times exp(i(2 − m)β), for any β. The sheets are its quarter turns."""
    loose, starts = _Loose(simulate, _best_turn), starts.copy()
    if (face_on := np.abs(starts[:, TILT]) > FACE_ON).any():
        starts[face_on] = maximize(loose, starts[face_on], parameterization=1).position
    return maximize(loose, starts)


def row_of_peaks(simulate: CountingSimulator, maxima: Maxima) -> Float[Host, "peaks n"]:
    """Starts for the highest maximum's neighbours, each on one of its sheets."""
    atlas = simulate.simulator.atlas
    top, turns, sigma = _envelope(simulate, maxima)
    line = top + np.outer(np.linspace(-4.5, 4.5, 128), sigma)
    sheets = np.tile(turns + np.arange(atlas.sheets) / atlas.sheets, len(line))
    fits = simulate(leave(atlas, np.repeat(line, atlas.sheets, axis=0), sheets)[0])
    height = np.nan_to_num(fits.log_likelihood, nan=-np.inf).reshape(len(line), -1)
    rows = signal.argrelmax(height.max(axis=1), mode="wrap")[0]
    rows = rows[np.argsort(-height[rows].max(axis=1))[:MOST_PEAKS]]
    return np.asarray(fits.position)[atlas.sheets * rows + height[rows].argmax(axis=1)]


def row_direction(simulate: CountingSimulator, maxima: Maxima) -> Float[Host, " phasing"]:
    """`Coordinates.row`. It is zero if the next peak lies too far out to matter."""
    top, turns, sigma = _envelope(simulate, maxima)
    sigma[~IN_PHASING] = 0
    line = top + np.outer(steps := np.linspace(-1, 1, 33), sigma)
    positions = leave(simulate.simulator.atlas, line, np.repeat(turns, len(line)))[0]
    turn = _turn(simulate.simulator, _modes(simulate, positions)[1])
    slope = np.median(np.diff(np.unwrap(turn, period=np.pi)) / np.diff(steps))
    return sigma[PHASING] / slope if abs(slope) > LEAST_SLOPE else np.zeros_like(sigma[PHASING])


def heavier_starts(simulate: CountingSimulator, best: Float[Host, " n"]) -> Float[Host, "4 n"]:
    """Binaries whose (3,3) or (4,4) mode rings down where this one's (2,2) does, and as late."""
    seen = simulate(best[None]).located
    binary = seen.source.take(0).binary
    total = (binary.mass_1 + binary.mass_2) * np.array([[1.5], [2.0]])
    heavier = {
        "log_chirp_mass": np.log(total * UNEQUAL**0.6 / (1 + UNEQUAL) ** 1.2),
        "delta": (1 - UNEQUAL) / (1 + UNEQUAL),
        "chi_pn": 0.0,
        "chi_a": 0.0,
    }
    starts = OBSERVED.pack(OBSERVED.unpack(best) | heavier).reshape(-1, len(best))
    starts[:, TIME] += seen.arrival - simulate(starts).located.arrival
    return starts


def _envelope(simulate: CountingSimulator, maxima: Maxima) -> tuple[Host, Host, Host]:
    """The top under a free turn, its turns, and 1σ where that turn widens the peak most."""
    envelope = with_free_turn(simulate, maxima.position[:1])
    narrowest = np.linalg.svd(np.linalg.solve(envelope.factor[0], maxima.factor[0]))[0][:, -1]
    return *enter(simulate.simulator.atlas, envelope.position), envelope.factor[0] @ narrowest


class _Loose(CountingSimulator):
    """Its signal is the sum of the position's modes, under the weights that fit the data best."""

    def __init__(self, simulate: CountingSimulator, weigh: Callable[[Simulator, Modes], Host]):
        self.simulator, self.on_device = simulate.simulator, simulate.on_device
        self.rough, self.stiffness = simulate.rough, simulate.stiffness
        self._simulate, self._weigh = simulate, weigh

    def __call__(self, positions: Float[Host, "rows n"], factors: bool = False) -> Simulated:
        fit, modes = _modes(self._simulate, positions)
        channels = np.vecmat(self._weigh(self.simulator, modes), modes)
        return fit._replace(signal=np.hstack(list(channels)))


def _modes(
    simulate: CountingSimulator, positions: Float[Host, "rows n"]
) -> tuple[Simulated, Modes]:
    fit, simulator = simulate(positions, factors=True), simulate.simulator
    ratio, by_mode = simulator.ratios(fit), simulator.binning.by_mode
    real, imaginary = (by_mode(x, axis=1) for x in np.split(simulator.matrix, 2, 1))
    pieces = zip(by_mode(ratio.swapaxes(0, 1)), real, imaginary, strict=True)
    parts = [x.real @ a + x.imag @ b for mode, a, b in pieces for x in (mode, 1j * mode)]
    return fit, np.nan_to_num(np.stack(parts, axis=2))


def _products(simulator: Simulator, modes: Modes) -> tuple[Host, Host]:
    """(h|h) and (d|h) of the parts, in each channel."""
    return modes @ modes.mT, np.matvec(modes, np.reshape(simulator.data, (len(modes), 1, -1)))


def _best_amplitudes(simulator: Simulator, modes: Modes) -> Float[Host, "channels rows parts"]:
    gram, overlap = _products(simulator, modes)
    return np.matvec(np.linalg.inv(gram + np.eye(gram.shape[-1]) / MOST_GAIN**2), overlap)


def _best_turn(simulator: Simulator, modes: Modes) -> Float[Host, "rows parts"]:
    return _turned(simulator, _turn(simulator, modes))


def _turned(simulator: Simulator, turn: Float[Host, "*rows"]) -> Float[Host, "*rows parts"]:
    winding = np.array([2 - m for _, m in simulator.waveform.modes])
    return np.exp(1j * turn[..., None] * winding).view(float)


def _turn(simulator: Simulator, modes: Modes) -> Float[Host, " rows"]:
    """The β that fits best: from a grid, then from two parabolas."""
    gram, overlap = (x.sum(axis=0) for x in _products(simulator, modes))

    def log_likelihood(turns: Float[Host, "*rows trials"]) -> Float[Host, "rows trials"]:
        weights = _turned(simulator, turns)
        return np.vecdot(weights, overlap[:, None] - weights @ gram / 2)

    turn = TURNS[log_likelihood(TURNS).argmax(axis=1)]
    for step in TURNS[1], TURNS[1] / 30:
        before, at, after = log_likelihood(turn[:, None] + step * np.array([-1, 0, 1])).T
        bend = np.maximum(4 * at - 2 * (before + after), 1e-9)
        turn += step * np.clip((after - before) / bend, -1, 1)
    return turn
