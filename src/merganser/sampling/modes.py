"""A rough first picture of a posterior: a Gaussian on each of its modes."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import special

from merganser.arrays import Host
from merganser.sampling.atlas import Atlas, enter, leave
from merganser.sampling.mixture import Mixture

#: The share of draws that take a random sheet, and not that of their peak.
NEW_SHEET_SHARE = 0.25


class Modes(NamedTuple):
    """A mixture in the first parameterization, best mode first, and the turns of each peak.

    `spread` is a factor of the covariance of what lies beyond a Gaussian's reach, in a curved tail.
    """

    mixture: Mixture
    turns: Float[Host, " k"]
    spread: Float[Host, "n n"]

    def peaks(self, atlas: Atlas) -> Float[Host, "k n"]:
        return leave(atlas.plain, np.asarray(self.mixture.mean), self.turns)[0]

    def draw(
        self, atlas: Atlas, count: int, width: float, rng: np.random.Generator
    ) -> tuple[Float[Host, "count n"], Float[Host, " count"]]:
        """Positions from the widened mixture, half with the spread, and their rough log-density."""
        narrow = self.mixture.widened(width)
        rows = np.concatenate(np.broadcast_arrays(narrow.factor.mT, width * self.spread.T), axis=1)
        factor = np.concatenate([narrow.factor, np.linalg.qr(rows).R.mT])
        weight, mean = np.exp(narrow.log_weight), narrow.mean
        mixture = Mixture.build(np.tile(weight, 2), np.tile(mean, (2, 1)), factor)
        points = mixture.draw(count, rng)
        terms = mixture.each_term(points)
        turns = self.turns[terms.argmax(axis=1) % len(mean)]
        turns = np.where(rng.random(count) < NEW_SHEET_SHARE, rng.random(count), turns)
        positions, log_volume = leave(atlas.plain, points, turns)
        return positions, special.logsumexp(terms, axis=1) - log_volume

    def seen_in(self, atlas: Atlas, parameterization: int, rng: np.random.Generator) -> Mixture:
        """The same Gaussians in any parameterization, from how it maps a cloud around each."""
        mean, size, count = np.asarray(self.mixture.mean), 0.3, 256
        noise = rng.standard_normal((len(mean), count, mean.shape[1]))
        cloud = (mean[:, None] + size * noise @ self.mixture.factor.mT).reshape(-1, mean.shape[1])
        points = enter(
            atlas, leave(atlas.plain, cloud, np.repeat(self.turns, count))[0], parameterization
        )[0]
        centres = enter(atlas, self.peaks(atlas), parameterization)[0]
        offsets = points.reshape(noise.shape) - centres[:, None]
        period = np.asarray(atlas.torus(np.array(parameterization))[1])
        offsets -= period * np.round(offsets / period)
        factor = np.linalg.qr(offsets).R.mT / (size * np.sqrt(count))
        return Mixture.build(np.exp(self.mixture.log_weight), centres, factor)
