"""The size of a waveform's error near one fit, where the signal is linear in its parameters."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy import special

from merganser.arrays import Host
from merganser.likelihood.simulator import CountingSimulator
from merganser.likelihood.waveform_error import WaveformError
from merganser.lisa.error_shapes import MIMICRY, SCALES
from merganser.maximize.levenberg_marquardt import Tangent

#: A scale with less weight is dropped. It would only make the training sets wide.
LEAST_WEIGHT = 0.003


class ErrorScale(NamedTuple):
    """Each scale's prior times its evidence, over the evidence with no error, and its Gaussian."""

    tangent: Tangent
    data: Float[Host, " size"]
    shapes: Float[Host, "shapes size"]
    prior: WaveformError
    log_evidence: Float[Host, " scales"]
    mean: Float[Host, "scales n"]
    covariance: Float[Host, "scales n n"]
    exact_covariance: Float[Host, "n n"]

    @classmethod
    def at(cls, simulate: CountingSimulator, position: Float[Host, " n"]) -> Self:
        tangent, simulator = Tangent.at(simulate, position), simulate.simulator
        return cls._of(tangent, np.asarray(simulator.data), simulator.error_shapes(tangent.around))

    @classmethod
    def _of(cls, tangent: Tangent, data: Host, shapes: Host) -> Self:
        error, slopes, signal = (
            WaveformError.of(shapes, data),
            tangent.slopes,
            tangent.around.signal[0],
        )
        shared = slopes @ error.axes
        # The first row is that of no error.
        taken = shared * np.pad(error.absorbed, [(1, 0), (0, 0)])[:, None]
        precision = slopes @ slopes.T + np.eye(len(slopes)) - taken @ shared.T
        pull = slopes @ (data - signal) - taken @ error.along(signal)
        covariance = np.linalg.inv(precision)
        mean = np.matvec(covariance, pull)
        fitted = (np.vecdot(mean, pull) - np.linalg.slogdet(precision).logabsdet) / 2
        log_evidence = error.terms(signal) + fitted[1:] - fitted[0]
        return cls(
            tangent, data, shapes, error, log_evidence, mean[1:], covariance[1:], covariance[0]
        )

    @property
    def weights(self) -> Float[Host, " scales"]:
        return special.softmax(self.log_evidence)

    @property
    def typical(self) -> float:
        """The posterior mean of the scale."""
        return float(self.weights @ SCALES)

    @property
    def log_odds(self) -> float:
        """The log Bayes factor of an error against none."""
        return float(special.logsumexp(self.log_evidence))

    def with_mimicry(self) -> Self:
        """With the part of an error that looks like a change of parameters, which no data show."""
        added = np.tensordot(self.weights, self.covariance, 1) - self.exact_covariance
        variance, axes = np.linalg.eigh(MIMICRY * added / (self.weights @ SCALES**2))
        shapes = (axes * np.sqrt(variance.clip(0))).T @ self.tangent.slopes
        return self._of(self.tangent, self.data, np.vstack([self.shapes, shapes]))

    @property
    def posterior(self) -> WaveformError:
        """The error at the scales that have a chance."""
        log_weight = np.where(self.weights > LEAST_WEIGHT, self.prior.log_weight, -np.inf)
        mean_absorbed = self.weights @ self.prior.absorbed
        return replace(self.prior, log_weight=log_weight, mean_absorbed=mean_absorbed)

    def widening(self, values: Float[Host, " rows"]) -> float:
        """A quantity's width over that with no error, from its values around the fit."""
        slope = (values[1:] - values[0]) / self.tangent.step[:, 0]
        mean, exact = self.mean @ slope, self.exact_covariance @ slope @ slope
        total = self.weights @ (self.covariance @ slope @ slope + (mean - self.weights @ mean) ** 2)
        return float(np.sqrt(total / exact)) if exact > 0 else 1.0
