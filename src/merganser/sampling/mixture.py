"""A Gaussian mixture that follows the posterior. It gives local metrics and proposes jumps."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float
from scipy import special

from merganser.arrays import Array, Host

#: Each update keeps this many points' worth of a component's old shape.
MEMORY = 12.0
#: The share of the weight that is spread evenly, so that no mode is ever out of reach.
FLOOR = 0.05


class Mixture(eqx.Module):
    """Σ_k w_k N(mean_k, factor_k factor_kᵀ). Its densities work in NumPy and in JAX."""

    log_weight: Float[Array, " k"]
    mean: Float[Array, "k n"]
    factor: Float[Array, "k n n"]
    whitener: Float[Array, "k n n"]
    log_height: Float[Array, " k"]

    @classmethod
    def build(
        cls, weight: Float[Array, " k"], mean: Float[Array, "k n"], factor: Float[Array, "k n n"]
    ) -> Self:
        log_weight = np.log(weight / weight.sum())
        log_volume = np.linalg.slogdet(np.sqrt(2 * np.pi) * factor).logabsdet
        return cls(log_weight, mean, factor, np.linalg.inv(factor), log_weight - log_volume)

    def log_terms(self, x: Float[Array, "*rows n"]) -> Float[Array, "*rows k"]:
        """The log of each weighted component."""
        k, n = self.mean.shape
        origin = self.mean[0]
        shift = (self.whitener * (self.mean - origin)[:, None]).sum(-1)
        white = ((x - origin) @ self.whitener.reshape(k * n, n).T).reshape(*x.shape[:-1], k, n)
        return self.log_height - 0.5 * ((white - shift) ** 2).sum(-1)

    def log_prob(self, x: Float[Host, "rows n"]) -> Float[Host, " rows"]:
        return special.logsumexp(self.each_term(x), axis=1)

    def each_term(self, x: Float[Host, "rows n"]) -> Float[Host, "rows k"]:
        """`log_terms`, a few rows at a time, so that its products stay in the cache."""
        return np.vstack([self.log_terms(rows) for rows in np.array_split(x, 1 + len(x) // 256)])

    def draw(self, count: int, rng: np.random.Generator) -> Float[Host, "count n"]:
        which = rng.choice(len(self.mean), count, p=np.exp(self.log_weight))
        noise = rng.standard_normal((count, self.mean.shape[1]))
        return np.asarray(self.mean[which] + np.einsum("rij,rj->ri", self.factor[which], noise))

    def widened(self, by: float) -> Self:
        return self.build(np.exp(self.log_weight), self.mean, self.factor * by)

    def marginal(self, columns: Bool[Host, " n"]) -> Self:
        factor = np.linalg.qr(self.factor[:, columns].mT).R.mT
        return self.build(np.exp(self.log_weight), self.mean[:, columns], factor)

    def padded(self, columns: Bool[Host, " n"]) -> Self:
        """As a mixture over `columns` of a larger space, that ignores the others."""
        place = np.eye(len(columns))[columns]
        factor, whitener = (place.T @ matrix @ place for matrix in (self.factor, self.whitener))
        return replace(self, mean=self.mean @ place, factor=factor, whitener=whitener)

    def refit(self, points: Float[Host, "rows n"], anchors: int, rng: np.random.Generator) -> Self:
        """Improve the fit by expectation maximisation.

        Idle components first move to random points. The first `anchors` stay, to guard their modes.
        """
        share = special.softmax(self.each_term(points), axis=1)
        idle = np.flatnonzero(share.sum(0)[anchors:] < 2 * MEMORY) + anchors
        seeds = rng.choice(len(points), len(idle))
        weight, mean, factor = np.exp(self.log_weight), np.array(self.mean), np.array(self.factor)
        weight[idle], mean[idle] = weight.mean(), points[seeds]
        factor[idle] = 0.8 * factor[share[seeds].argmax(1)]
        return self.build(weight, mean, factor)._maximise(points)

    def _maximise(self, points: Float[Host, "rows n"], iterations: int = 6) -> Self:
        # Both steps are products with the points' moments, whitened by the first component.
        origin, to_white, from_white = self.mean[0], self.whitener[0], self.factor[0]
        x = np.pad((points - origin) @ to_white.T, [(0, 0), (0, 1)], constant_values=1)
        moments = (x[:, :, None] * x[:, None]).reshape(len(x), -1)
        weight, mean = np.exp(self.log_weight), (self.mean - origin) @ to_white.T
        factor, old_mean = to_white @ self.factor, mean
        old = factor @ factor.mT + mean[:, :, None] * mean[:, None]
        for _ in range(iterations):
            white = self.build(weight, mean, factor)
            affine = np.concatenate([white.whitener, -white.whitener @ mean[..., None]], axis=2)
            form = (affine.mT @ affine).reshape(len(mean), -1)
            share = special.softmax(white.log_height[:, None] - 0.5 * form @ moments.T, axis=0)
            sums = (share @ moments).reshape(len(mean), x.shape[1], x.shape[1])
            count = sums[:, -1, -1]
            mean = (sums[:, -1, :-1] + MEMORY * old_mean) / (count + MEMORY)[:, None]
            second = (sums[:, :-1, :-1] + MEMORY * old) / (count + MEMORY)[:, None, None]
            factor = np.linalg.cholesky(second - mean[:, :, None] * mean[:, None])
            weight = (1 - FLOOR) * count / len(x) + FLOOR / len(count)
        return self.build(weight, origin + mean @ from_white.T, from_white @ factor)
