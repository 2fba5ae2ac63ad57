"""A waveform's error, marginalised in closed form.

The signal is h + s B c, with standard normal c. For one scale s that is more Gaussian noise, along
the principal axes of B. So the likelihood is the plain one times a mixture over s.
"""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float
from scipy import special

from merganser.arrays import Array, Host
from merganser.lisa.error_shapes import SCALE_PRIOR, SCALES

RANK = 96


class WaveformError(eqx.Module):
    """`data` are on the error's `axes`, along which it takes a share of the residual.

    That share is `absorbed`, for each scale. A scale that has no chance gets a
    `log_weight` of −∞. Fits use the `mean_absorbed` over the scales' posterior.
    """

    axes: Float[Array, "size rank"]
    data: Float[Array, " rank"]
    absorbed: Float[Array, "scales rank"]
    log_weight: Float[Array, " scales"]
    mean_absorbed: Float[Array, " rank"]

    @classmethod
    def of(cls, shapes: Float[Host, "shapes size"], data: Float[Host, " size"]) -> Self:
        """The prior of an error that is a sum of whitened shapes, at a scale of 1."""
        variance, mixing = (x[..., : -RANK - 1 : -1] for x in np.linalg.eigh(shapes @ shapes.T))
        used = variance > 1e-12 * variance[0]
        axes = shapes.T @ mixing * used / np.sqrt(np.where(used, variance, 1))
        ratio = np.outer(SCALES**2, variance * used)
        log_weight = np.log(SCALE_PRIOR) - np.log1p(ratio).sum(axis=1) / 2
        return cls(axes, data @ axes, ratio / (1 + ratio), log_weight, np.zeros(RANK))

    def along(self, signal: Float[Array, "*rows size"]) -> Float[Array, "*rows rank"]:
        """The residual on the axes."""
        return self.data - signal @ self.axes

    def terms(self, signal: Float[Array, "*rows size"]) -> Float[Array, "*rows scales"]:
        """The log of each scale's prior times its likelihood, over the plain likelihood."""
        return self.log_weight + self.along(signal) ** 2 @ self.absorbed.T / 2

    def gain(self, signal: Float[Array, "*rows size"]) -> Float[Array, "*rows"]:
        """What the error adds to the log-likelihood, in JAX or in NumPy."""
        total = jax.nn.logsumexp if isinstance(signal, jax.Array) else special.logsumexp
        return total(self.terms(signal), axis=-1)

    def fitted(self, signal: Float[Host, " size"]) -> Float[Host, " size"]:
        """The error's posterior mean."""
        share = special.softmax(self.terms(signal)) @ self.absorbed
        return np.asarray(self.axes @ (share * self.along(signal)))

    def draw(
        self, signals: Float[Host, "rows size"], rng: np.random.Generator
    ) -> Float[Host, "rows size"]:
        """An error for each signal, from its posterior."""
        terms = self.terms(signals)
        share = self.absorbed[np.argmax(terms + rng.gumbel(size=terms.shape), axis=1)]
        on_axes = share * self.along(signals) + np.sqrt(share) * rng.standard_normal(share.shape)
        return np.asarray(on_axes @ self.axes.T)

    def soften(self, residual: Float[Host, "*rows size"]) -> Float[Host, "*rows size"]:
        """Whitened for the noise and the error together."""
        axes, lost = self.axes, 1 - np.sqrt(1 - self.mean_absorbed)
        return np.asarray(residual - (residual @ axes * lost) @ axes.T)

    def of_summaries(self, mean: Float[Array, " size"], axes: Float[Array, "size n"]) -> Self:
        """The same, for signals that are given by their coordinates from a mean, in float32."""
        summarised = replace(self, axes=axes.T @ self.axes, data=self.along(mean))
        return jax.tree.map(lambda x: x.astype(np.float32), summarised)
