"""The size of a waveform's error near one fit, where the signal is linear in its parameters."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy import special

from merganser.arrays import Host
from merganser.likelihood.simulator import CountingSimulator
from merganser.likelihood.waveform_error import LOG_PRIOR, SCALES, WaveformError
from merganser.maximize.levenberg_marquardt import Tangent

#: A scale with less weight is dropped. It would only make the training sets wide.
LEAST_WEIGHT = 1e-3


class ErrorScale(NamedTuple):
    """Each scale's log evidence over the waveform's alone, times its prior, and its Gaussian."""

    tangent: Tangent
    prior: WaveformError
    log_evidence: Float[Host, " scales"]
    mean: Float[Host, "scales n"]
    covariance: Float[Host, "scales n n"]

    @classmethod
    def at(cls, simulate: CountingSimulator, position: Float[Host, " n"]) -> Self:
        tangent, simulator = Tangent.at(simulate, position), simulate.simulator
        error = simulator.waveform_error(tangent.around)
        slopes, signal = tangent.slopes, tangent.around.signal[0]
        shared = slopes @ error.axes
        taken = shared * error.absorbed[:, None]
        precision = slopes @ slopes.T + np.eye(len(slopes)) - taken @ shared.T
        pull = slopes @ (simulator.data - signal) - taken @ error.along(signal)
        covariance = np.linalg.inv(precision)
        mean = np.matvec(covariance, pull)
        volume = np.linalg.slogdet(precision).logabsdet
        terms = error.terms(signal) + (np.vecdot(mean, pull) - volume) / 2
        return cls(tangent, error, terms - terms[0] + LOG_PRIOR[0], mean, covariance)

    @property
    def weights(self) -> Float[Host, " scales"]:
        return special.softmax(self.log_evidence)

    @property
    def typical(self) -> float:
        """The posterior mean of the scale."""
        return float(self.weights @ SCALES)

    @property
    def gain(self) -> float:
        """What allowing for the error adds to the log evidence."""
        return float(special.logsumexp(self.log_evidence))

    @property
    def posterior(self) -> WaveformError:
        """The error at the scales that have a chance."""
        log_weight = np.where(self.weights > LEAST_WEIGHT, self.prior.log_weight, -np.inf)
        mean_absorbed = self.weights @ self.prior.absorbed
        return replace(self.prior, log_weight=log_weight, mean_absorbed=mean_absorbed)

    def widening(self, values: Float[Host, " rows"]) -> float:
        """A quantity's width over that with no error, from its values around the fit."""
        slope = (values[1:] - values[0]) / self.tangent.step[:, 0]
        mean, variance = self.mean @ slope, self.covariance @ slope @ slope
        total = self.weights @ (variance + (mean - self.weights @ mean) ** 2)
        return float(np.sqrt(total / variance[0])) if variance[0] > 0 else 1.0
