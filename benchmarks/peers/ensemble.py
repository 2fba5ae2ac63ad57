"""Eryn on BBHx's likelihood, with its stock moves and with moves tuned on a pilot run.

Walkers move in the constellation's frame, and in φ ± ψ, which hides the (2,2) mode's symmetries.
"""

import time
from typing import NamedTuple

import numpy as np
from bbhx.utils.transform import LISA_to_SSB, SSB_to_LISA
from blackjax.diagnostics import effective_sample_size
from eryn.ensemble import EnsembleSampler
from eryn.moves import MHMove, StretchMove
from eryn.prior import ProbDistContainer, uniform_dist
from scipy import special
from sklearn.mixture import GaussianMixture

from benchmarks.peers.classical import Classical, Source

TEMPERATURES, WALKERS, FREEDOM = 2, 48, 8
#: A pilot with stock moves runs to this many effective samples, or for this long (s).
PILOT, LONGEST = 500, 300.0
COSINE, SUM, DIFFERENCE, LONGITUDE, SINE, TIME = range(5, 11)
ANGLES, PERIODS = [SUM, DIFFERENCE, LONGITUDE], np.array([np.pi, np.pi, 2 * np.pi])


def chains(draws, effective_samples, **setting) -> dict:
    """For each kind of move: CPU seconds, those of BBHx, its calls, and the effective samples."""
    ensemble = Ensemble(Classical(**setting), Source.of(draws), np.random.default_rng(0))
    stock = ensemble.stock(PILOT, LONGEST)
    tuned = ensemble.tuned(stock, effective_samples, LONGEST)
    return {
        name: [chain.seconds, chain.calling, chain.calls, chain.effective_samples]
        for name, chain in {"stock": stock, "tuned": tuned}.items()
    }


class Chain(NamedTuple):
    """The cold walkers, by step, their CPU seconds, and the calls and seconds of BBHx."""

    points: np.ndarray
    seconds: float
    calls: int
    calling: float

    @property
    def effective_samples(self) -> float:
        """The least over parameters, from the ensemble's mean, for the walkers interact."""
        kept = self.points[len(self.points) // 5 :]
        mean = kept.mean(axis=1)
        steps = np.asarray(effective_sample_size(mean[None]))
        return float(np.min(steps * kept.var(axis=(0, 1)) / mean.var(axis=0)))


class Ensemble:
    """Starts in a small cloud at the peer's reference, shaped like some posterior draws."""

    def __init__(self, peer: Classical, draws: Source, rng: np.random.Generator):
        self.peer, self.rng, self.peak = peer, rng, _point(peer.reference)[0]
        # Each period is cut midway between the peak's sky images.
        gap = (self.peak[DIFFERENCE] - self.peak[SUM] + np.pi / 2) % np.pi - np.pi / 2
        cut = self.peak[SUM] + gap / 2 - np.pi / 2
        self.cuts = np.array([cut, cut, self.peak[LONGITUDE] - 0.75 * np.pi])
        self.peak = self._wrapped(self.peak)
        cloud = self._folded(self._wrapped(_point(draws)))
        cloud = rng.choice(cloud, (TEMPERATURES, WALKERS))
        self.start = self.peak + 0.3 * (cloud - self.peak)

    def stock(self, effective_samples: float, most_seconds: float) -> Chain:
        moves = [(StretchMove(), 0.9), (_Move(self._sky_jump), 0.1)]
        return self._run(moves, 10, effective_samples, most_seconds)

    def tuned(self, pilot: Chain, effective_samples: float, most_seconds: float) -> Chain:
        """Mostly independent draws from a mixture of Student's t, on either side of the plane."""
        points = self.rng.choice(pilot.points[len(pilot.points) // 3 :].reshape(-1, 11), 8000)
        folded, rng = self._folded(points), self.rng
        mirrored = np.clip(np.mean(folded[:, SINE] != points[:, SINE]), 0.03, 0.97)
        mean, root = folded.mean(axis=0), np.linalg.cholesky(np.corrcoef(folded.T))
        root *= folded.std(axis=0)[:, None]
        whiten = np.linalg.inv(root).T
        white = (folded - mean) @ whiten
        fits = [GaussianMixture(k, random_state=0).fit(white) for k in (3, 16)]
        fit = min(fits, key=lambda each: each.bic(white))
        factors, precisions = np.linalg.cholesky(fit.covariances_), fit.precisions_cholesky_
        heights = np.log(fit.weights_) + np.linalg.slogdet(precisions)[1]

        def log_q(y, heat):
            z = ((self._folded(y) - mean) @ whiten / heat).reshape(-1, 11)
            square = (((z - fit.means_[:, None]) @ precisions) ** 2).sum(axis=2)
            terms = heights[:, None] - (FREEDOM + 11) / 2 * np.log1p(square / FREEDOM)
            side = np.where(self._across(y), mirrored, 1 - mirrored)
            return special.logsumexp(terms, axis=0).reshape(side.shape) + np.log(side)

        def independent(y, heat):
            k = rng.choice(len(factors), y.shape[:2], p=fit.weights_)
            tail = np.sqrt(FREEDOM / rng.chisquare(FREEDOM, (*k.shape, 1)))
            z = fit.means_[k] + tail * np.matvec(factors[k], rng.standard_normal(y.shape))
            new = mean + heat * z @ root.T
            lost = self._across(new) | (np.abs(self._wrapped(new) - new) > 1e-9).any(axis=-1)
            new = self._image(new, 4 * (rng.random(k.shape) < mirrored))
            return new, np.where(lost, -np.inf, log_q(y, heat) - log_q(new, heat))

        def walk(y, heat):
            size = heat * rng.choice([0.1, 0.3, 0.6], (*y.shape[:2], 1))
            new = self._folded(y) + size * rng.standard_normal(y.shape) @ root.T
            return self._image(new, 4 * self._across(y)), np.where(self._across(new), -np.inf, 0)

        moves = [(_Move(independent), 0.75), (_Move(walk), 0.2), (_Move(self._sky_jump), 0.05)]
        return self._run(moves, 2, effective_samples, most_seconds)

    def _run(self, moves: list, thinning: int, goal: float, most_seconds: float) -> Chain:
        limits = [(5e4, 2e7), (0.1, 1), (-0.99, 0.99), (-0.99, 0.99), (1e3, 2.5e5), (-1, 1)]
        limits += [*zip(self.cuts, self.cuts + PERIODS, strict=True), (-1, 1)]
        limits += [self.peak[TIME] + np.array([-600, 600])]
        spent = np.zeros(2)

        def log_likelihood(points):
            sources, started = _source(points), time.process_time()
            values = self.peer.log_likelihood(sources)
            spent[:] += len(points), time.process_time() - started
            return np.nan_to_num(values, nan=-1e300)

        sampler = EnsembleSampler(
            WALKERS,
            11,
            log_likelihood,
            ProbDistContainer({i: uniform_dist(*pair) for i, pair in enumerate(limits)}),
            vectorize=True,
            moves=moves,
            tempering_kwargs={"ntemps": TEMPERATURES, "adaptive": False},
        )
        states = sampler.sample(self.start[:, :, None], iterations=None, store=False)
        points, seconds = [], 0.0
        while True:
            started, length = time.process_time(), max(200, len(points) * 5 // 4)
            while len(points) < length:
                *_, state = (next(states) for _ in range(thinning))
                points.append(state.branches_coords["model_0"][0, :, 0].copy())
            seconds += time.process_time() - started
            chain = Chain(np.array(points), seconds, *spent)
            if seconds > most_seconds or chain.effective_samples > goal:
                return chain

    def _sky_jump(self, y, _):
        other = self.rng.integers(1, 8, y.shape[:2])
        index = np.where(self.rng.random(other.shape) < 0.5, 4, other)
        return self._image(y, index), np.zeros(index.shape)

    def _image(self, y, index):
        """`index % 4` quarter turns, after a reflection in the plane if `index` is 4 or more."""
        mirror = y.copy()
        mirror[..., [COSINE, SINE]] *= -1
        mirror[..., [SUM, DIFFERENCE]] = y[..., [DIFFERENCE, SUM]]
        y = np.where(index[..., None] >= 4, mirror, y)
        y[..., ANGLES] += index[..., None] % 4 * np.array([1, -1, 1]) * np.pi / 2
        return self._wrapped(y)

    def _across(self, y):
        return y[..., SINE] * self.peak[SINE] < 0

    def _folded(self, y):
        return self._image(y, 4 * self._across(y))

    def _wrapped(self, y):
        y = y.copy()
        y[..., ANGLES] = self.cuts + (y[..., ANGLES] - self.cuts) % PERIODS
        return y


class _Move(MHMove):
    """`propose(points, heat)` gives new points and the log of the Hastings factor."""

    def __init__(self, propose):
        super().__init__()
        self._propose = propose

    def get_proposal(self, branches_coords, random, **_):
        heat = self.temperature_control.betas[:, None, None] ** -0.5
        points, log_factor = self._propose(branches_coords["model_0"][:, :, 0], heat)
        return {"model_0": points[:, :, None]}, log_factor


def _point(sources: Source) -> np.ndarray:
    x = Source(*np.atleast_1d(*sources))
    arrival, longitude, latitude, psi = SSB_to_LISA(
        x.coalescence_time, x.ecliptic_longitude, x.ecliptic_latitude, x.polarization
    )
    angles = np.cos(x.inclination), x.phase + psi, x.phase - psi, longitude, np.sin(latitude)
    return np.column_stack([*x[:5], *angles, arrival])


def _source(points: np.ndarray) -> Source:
    *first, cosine, total, difference, longitude, sine, arrival = points.T.copy()
    merger, *sky, psi = LISA_to_SSB(arrival, longitude, np.arcsin(sine), (total - difference) / 2)
    return Source(*first, np.arccos(cosine), psi, (total + difference) / 2, *sky, merger)
