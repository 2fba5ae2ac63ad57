"""Principal components: a basis for signals, and whitening for a network's inputs."""

import math
from typing import Self

import equinox as eqx
import numpy as np
from jaxtyping import Float

from merganser.arrays import Array, Host


class Projection(eqx.Module):
    """The affine map x ↦ (x − mean) @ matrix."""

    mean: Float[Array, " inputs"]
    matrix: Float[Array, "inputs outputs"]

    def __call__(self, x: Float[Array, "*rows inputs"]) -> Float[Array, "*rows outputs"]:
        return (x - self.mean) @ self.matrix

    @classmethod
    def whitening(cls, x: Float[Host, "rows inputs"], weights: Float[Host, " rows"]) -> Self:
        """Give `x` zero mean and unit covariance. Directions that do not vary map to zero."""
        mean = np.average(x, axis=0, weights=weights)
        spread = np.sqrt(np.average((x - mean) ** 2, axis=0, weights=weights))
        spread[spread <= 1e-13 * np.abs(mean)] = np.inf
        _, variance, axes = principal_axes((x - mean) / spread, weights)
        return cls(mean, axes / spread[:, None] / np.sqrt(variance + 1e-11))

    @classmethod
    def boxing(cls, x: Float[Host, "rows inputs"]) -> Self:
        """Put `x` just within ±1, each column less what follows linearly from the earlier ones."""
        mean, varies = x.mean(axis=0), np.ptp(x, axis=0) > 0
        covariance = np.cov((x - mean).T) + np.diag(~varies)
        covariance += 1e-10 * np.diag(np.diag(covariance))
        matrix = np.linalg.inv(np.linalg.cholesky(covariance)).T
        low, high = np.quantile((x - mean) @ matrix, [0, 1], axis=0)
        middle = np.linalg.solve(matrix.T, (low + high) / 2)
        # A column that follows from the others has no spread of its own, and stays small.
        return cls(mean + middle, matrix * 1.98 / np.maximum(high - low, 1))


def principal_components(
    signals: Float[Host, "rows size"],
    weights: Float[Host, " rows"],
    tolerance: float,
    step: int,
    noise: Float[Host, "draws size"] | None = None,
) -> tuple[Projection, Float[Host, " size"]]:
    """An orthonormal basis for whitened signals, and the variance along every principal axis.

    The rank is `step`, doubled until it leaves a root-mean-square residual below
    `tolerance`, in noise units. Few distinct ranks mean few distinct programs to compile.
    With `noise`, at least half a step more goes to its own main axes, which show a flow when that
    noise is present.
    """
    mean, variance, axes = principal_axes(signals, weights)
    needed = np.count_nonzero(np.cumsum(variance[::-1]) > tolerance**2)
    if noise is not None and needed < len(axes):
        rest = axes[:, needed:]
        rest = rest @ principal_axes(noise @ rest, np.ones(len(noise)))[2]
        axes, needed = np.hstack([axes[:, :needed], rest]), needed + step // 2
    rank = step * 2 ** math.ceil(math.log2(max(needed / step, 1)))
    return Projection(mean, np.ascontiguousarray(axes[:, :rank])), variance


def principal_axes(
    x: Float[Host, "rows size"], weights: Float[Host, " rows"]
) -> tuple[Float[Host, " size"], Float[Host, " size"], Float[Host, "size size"]]:
    """The mean, then the variances and their axes, largest first."""
    mean = np.average(x, axis=0, weights=weights)
    scaled = (x - mean) * np.sqrt(weights / weights.sum())[:, None]
    variance, axes = np.linalg.eigh(scaled.T @ scaled)
    return mean, np.maximum(variance[::-1], 0), axes[:, ::-1]
