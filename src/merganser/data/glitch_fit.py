"""The best gate and the best glitch model for a burst, and how much of it each explains."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float
from scipy import fft, linalg, optimize

from merganser.arrays import Host
from merganser.data.bursts import Burst
from merganser.data.conditioning import with_stop_band
from merganser.data.mitigation import ORDERS, Gate, GlitchModel, kick_response, profiles
from merganser.data.segment import Segment

#: The SNR² that each degree of freedom must earn. Noise gives 1.
PRICE = 2.0
GATE_LENGTHS = 60.0 * np.sqrt(2) ** np.arange(14)  # s
DECAYS = np.geomspace(4, 8192, 12)  # s; the band cannot tell longer ones apart


class Explanation(NamedTuple):
    """SNR² explained, less `PRICE` for each degree of freedom.

    A glitch starts at one place in the instrument, so it has one shape in A and E. `coherent` is
    the score under that constraint, to set against a merger's; `total` is without it.
    """

    total: float
    coherent: float


class GlitchFits(NamedTuple):
    """A burst, with its best gate and model and what each explains."""

    burst: Burst
    gate: Gate
    gated: Explanation
    model: GlitchModel
    modelled: Explanation

    @property
    def single(self) -> bool:
        """Whether what the gate holds has one shape in A and E."""
        return self.gated.total < 1.03 * self.gated.coherent + 15

    @property
    def coherent(self) -> float:
        """The most that one glitch explains. A gate would also take a merger beside the glitch."""
        return max(self.gated.coherent * (1 if self.single else 0.7), self.modelled.coherent)


def fit_glitch(segment: Segment, burst: Burst) -> GlitchFits:
    return GlitchFits(burst, *fit_gate(segment, burst), *fit_model(segment, burst))


def fit_gate(segment: Segment, burst: Burst) -> tuple[Gate, Explanation]:
    """Grow a gate, twice as fast after the burst as before, while that removes more than noise."""
    span, dual = segment.span, segment.dual(segment.white)[:2]
    length = segment.fourier_length
    near = span.rows(burst.time - GATE_LENGTHS[-1] / 3, burst.time + 2 * GATE_LENGTHS[-1] / 3)
    rows = np.arange(near.start, near.stop)
    offset = span.start + rows * span.cadence - burst.time
    reach = np.where(offset < 0, -3 * offset, 1.5 * offset)
    rows, reach = rows[np.argsort(reach)], np.sort(reach)

    # One Cholesky factor serves every gate, since each is a leading block of the next.
    removed = []
    for gain, series in zip(segment.gain[:2], dual, strict=True):
        precision = fft.irfft(with_stop_band(gain) ** 2, length)[rows[:, None] - rows]
        factor = linalg.cholesky(precision, lower=True, check_finite=False)
        removed.append(linalg.solve_triangular(factor, series[rows], lower=True))
    counts = np.searchsorted(reach, GATE_LENGTHS)
    freedom = counts * np.mean(segment.gain[0] > 0) + 3
    scores = [
        _explain(np.array(removed)[:, :n], dof) for n, dof in zip(counts, freedom, strict=True)
    ]
    total = np.array([score.total for score in scores])
    # Stopping at the first lull keeps the gate from running on into a merger.
    lull = (np.diff(total, append=-np.inf) < 3e-3 * total) & (total > burst.power / 2)
    best = lull.argmax() if lull.any() else total.argmax()
    size = 1.25 * GATE_LENGTHS[best] + 60
    snr = np.sqrt(max(total[best] + 2 * (PRICE - 1) * freedom[best], 0))
    return Gate(burst.time - size / 3 - 60, burst.time + 2 * size / 3 + 30, float(snr)), scores[
        best
    ]


def fit_model(segment: Segment, burst: Burst) -> tuple[GlitchModel, Explanation]:
    """Scan onsets and decay times, then refine the best."""
    used = segment.gain[0] > 0
    frequency, data = segment.frequency[used], segment.fourier(segment.white)[:2, used]
    response = kick_response(segment.instrument, frequency) * segment.gain[:2, used]
    start, cadence, length = segment.span.start, segment.span.cadence, segment.fourier_length

    def scan(decay: float) -> tuple[float, float, float]:
        output = np.zeros((2, 2, len(used)), complex)
        shapes = _orthonormal(response[:, None] * profiles(frequency, 0.0, decay)[:2])
        output[..., used] = data[:, None] * shapes.conj()
        lead, lag = burst.resolution + 3 * decay + 100, burst.resolution + 100
        lags = np.arange(*((burst.time - start + np.array([-lead, lag])) / cadence).astype(int))
        power = (fft.irfft(output, length)[..., lags % length] ** 2).sum(axis=(0, 1))
        return power.max(), lags[power.argmax()] * cadence, decay

    _, onset, decay = max(map(scan, DECAYS))
    step = min(decay, 300.0) / 4

    def explain(x: Float[Host, " 2"]) -> list[Explanation]:
        profile = profiles(frequency, onset + step * x[0], decay * np.exp(0.3 * x[1]))
        shapes = _orthonormal(response[:, None] * profile)
        amplitudes = (shapes.conj() * data[:, None]).real.sum(axis=2)
        return [_explain(amplitudes[:, :n], n) for n in range(1, len(ORDERS) + 1)]

    best = optimize.minimize(
        lambda x: -max(score.total for score in explain(x)),
        np.zeros(2),
        method="Nelder-Mead",
        bounds=[(None, None), (-5, min(3, np.log(DECAYS[-1] / decay) / 0.3 + 0.5))],
        options={"initial_simplex": -np.eye(3, 2), "fatol": 0.3, "xatol": 0.3, "maxfev": 100},
    ).x
    score = Explanation(*np.max(explain(best), axis=0))
    snr = float(np.sqrt(max(score.total, 0)))
    return GlitchModel(start + onset + step * best[0], decay * np.exp(0.3 * best[1]), snr), score


def _explain(amplitudes: Float[Host, "2 n"], freedom: float) -> Explanation:
    lesser, greater = np.linalg.eigvalsh(amplitudes @ amplitudes.T)
    return Explanation(lesser + greater - 2 * PRICE * freedom, greater - PRICE * freedom)


def _orthonormal(shapes: Complex[Host, "2 n bins"]) -> Complex[Host, "2 n bins"]:
    """Gram–Schmidt in order, for the real inner product of spectra."""
    real = np.ascontiguousarray(shapes).view(float)
    real = real / np.linalg.norm(real, axis=2, keepdims=True)
    factor = np.linalg.cholesky(real @ real.mT + 1e-13 * np.eye(real.shape[1]))
    return (np.linalg.inv(factor) @ real).view(complex)
