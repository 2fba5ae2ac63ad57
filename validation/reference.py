"""A tempered sampler of the exact (2,2) likelihood under the default prior.

It shares the waveform, the response and the frequency nodes with the main job, and nothing else:
no search, observed coordinates, network, kernel or mixture. It starts from the eight sky images of
the truth. A state is log chirp mass, mass ratio, both spins, the arrival time, the longitude and
the sine of the latitude in the constellation's frame, and then distance, inclination, polarisation
and phase as the two complex numbers in which the signal is linear.
"""

import warnings
from typing import NamedTuple

import arviz
import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from scipy import special
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from merganser.likelihood.relative_binning import Nodes, Reference
from merganser.likelihood.whitened_basis import WhitenedBasis
from merganser.lisa import frames
from merganser.lisa.approximants import PHENOM_D
from merganser.lisa.response import tdi_spectrum
from merganser.lisa.source import Binary, Source
from merganser.lisa.waveform import BATCH
from merganser.runtime import in_batches

CHAINS, COMPONENTS = 256, 48
DISTANCE = 1e3, 2.5e5


class State(NamedTuple):
    """Seven parameters, with (h|h) and (d|h) as forms in the amplitudes, and those amplitudes."""

    theta: np.ndarray
    gram: np.ndarray
    overlap: np.ndarray
    amplitudes: np.ndarray


def log_amplitude_prior(amplitudes):
    """D uniform and isotropic angles give D⁵ / sin⁶ι."""
    distance, cosine = distance_and_cosine(amplitudes)
    density = 8 * distance**5 / ((1 - cosine**2) ** 3 * np.pi**2 * np.ptp(DISTANCE))
    return np.where((distance > DISTANCE[0]) & (distance < DISTANCE[1]), np.log(density), -np.inf)


def distance_and_cosine(amplitudes):
    left, right = np.sqrt(np.hypot(amplitudes[:, :2], amplitudes[:, 2:])).T
    return (left + right) ** -2, (right - left) / (left + right)


class Posterior:
    def __init__(self, segment, truth):
        span, self.scale = segment.span, 2 / truth.luminosity_distance
        orbit = segment.instrument.orbit(span.start - 2e6, span.end + 1e4)
        time, angles = frames.to_constellation(truth, orbit)
        self.snr = np.linalg.norm(segment.whiten(segment.signal(truth, PHENOM_D)))
        nodes = Nodes.place(segment, Reference(PHENOM_D, truth.binary, float(time), 1.0), 1e-3)
        basis = WhitenedBasis.build(segment, nodes)
        self.data, self.frequency = basis.coordinates(segment.white), nodes.frequency
        self.truth = np.array(
            [np.log(truth.chirp_mass), *truth[1:4], 0, angles.longitude, np.sin(angles.latitude)]
        )
        first = angles.longitude - np.pi / 4
        times = np.array([span.start, span.end]) - time
        ranges = np.log([5e4, 2e7]), (0.1, 1), *[(-0.99, 0.99)] * 2, times
        self.low, self.high = np.array([*ranges, (first, first + 2 * np.pi), (-1, 1)]).T

        carrier = nodes.carrier

        def source(theta):
            local = frames.Angles(theta[5], jnp.arcsin(theta[6]), 0.0)
            merger, sky = frames.to_barycentre(time + theta[4], local, orbit)
            return Source(jnp.exp(theta[0]), *theta[1:4], 1.0, 0.0, 0.0, 0.0, *sky[:2], merger)

        def signals(theta, strain):
            second = segment.instrument.second_generation
            ratio = jnp.stack(
                [
                    segment.mixing
                    @ tdi_spectrum(
                        source(theta), strain, pair, nodes.frequency, orbit, second, span.start
                    )
                    for pair in np.eye(2, dtype=complex)[..., None]
                ]
            )
            ratio = jnp.concatenate([ratio, 1j * ratio]) / carrier
            parts = jnp.concatenate([ratio.real, ratio.imag], axis=2)
            return jnp.hstack([parts[:, c] @ matrix for c, matrix in enumerate(basis.matrix)])

        self._signals, self._source = jax.jit(jax.vmap(signals)), jax.jit(jax.vmap(source))

    def signals(self, theta):
        binaries = Binary(np.exp(theta[:, 0]), *theta[:, 1:4].T)
        (strain,) = PHENOM_D.strains(binaries, [self.frequency])
        return in_batches(self._signals, theta, strain, size=BATCH)

    def state(self, theta, offset, temperature):
        """With amplitudes at a whitened offset from their best fit."""
        signals = self.signals(np.clip(theta, self.low, self.high))
        state = State(theta, signals @ signals.mT, signals @ self.data, None)
        return self.with_offset(state, offset, temperature)

    def best_fit(self, state, temperature):
        precision = state.gram / temperature + np.eye(4) / self.scale**2
        best = np.linalg.solve(precision, state.overlap[..., None] / temperature)[..., 0]
        # Offsets turn with the best fit's phase, which changes fast with the masses.
        pair = as_complex(state.overlap)
        angle = np.angle(np.where(abs(pair[:, 0]) > abs(pair[:, 1]), *pair.T))[:, None, None]
        turn = np.cos(angle) * np.eye(4) + np.sin(angle) * (np.eye(4, k=2) - np.eye(4, k=-2))
        return best, turn @ np.linalg.cholesky(precision).mT

    def with_offset(self, state, offset, temperature):
        best, root = self.best_fit(state, temperature)
        return state._replace(amplitudes=best + np.linalg.solve(root, offset[..., None])[..., 0])

    def log_density(self, state, temperature):
        """In the amplitudes."""
        a = state.amplitudes
        log_likelihood = ((state.overlap - np.matvec(state.gram, a) / 2) * a).sum(axis=1)
        inside = ((state.theta >= self.low) & (state.theta <= self.high)).all(axis=1)
        log_prior = np.where(inside, -np.log(self.high - self.low).sum(), -np.inf)
        return log_prior + log_amplitude_prior(a) + log_likelihood / temperature

    def whitened(self, state, temperature):
        """The amplitudes' offsets, and the log-density in those."""
        best, root = self.best_fit(state, temperature)
        log_density = self.log_density(state, temperature) - np.linalg.slogdet(root).logabsdet
        return np.matvec(root, state.amplitudes - best), log_density

    def image(self, theta, mode):
        turned = self.wrap(theta + np.outer(mode % 4, np.eye(7)[5]) * np.pi / 2)
        turned[:, 6] *= 1 - 2 * (mode // 4)
        return turned

    def wrap(self, theta):
        theta[:, 5] = self.low[5] + (theta[:, 5] - self.low[5]) % (2 * np.pi)
        return theta

    def laplace(self, theta, temperature):
        """Covariances from the Fisher matrix, with the amplitudes projected out."""
        width = np.array([1, 0.2, 0.4, 0.4, 1e4, 0.4, 0.3])
        step = np.where(theta > self.high - 1e-3, -1, 1) * np.array([1e-3, *[0.1] * 3, 10, 1, 1])
        covariances = []
        for point, shift in zip(theta, step * 1e-5, strict=True):
            signals = self.signals(point + np.vstack([np.zeros(7), np.diag(shift)]))
            fitted = self.data @ np.linalg.pinv(signals[0], 1e-4) @ signals
            slopes = (fitted[1:] - fitted[0]) * (width / shift)[:, None]
            slopes -= slopes @ np.linalg.pinv(signals[0]) @ signals[0]
            inverse = np.linalg.inv(slopes @ slopes.T / temperature + np.eye(7))
            covariances.append(inverse * np.outer(width, width))
        return np.array(covariances)

    def sources(self, theta, amplitudes, rng):
        source = in_batches(self._source, theta, size=4096)
        distance, cosine = distance_and_cosine(amplitudes)
        left, right = np.arctan2(amplitudes[:, 2:], amplitudes[:, :2]).T
        turn = rng.integers(4, size=len(theta)) * np.pi / 2
        return source._replace(
            luminosity_distance=distance,
            inclination=np.arccos(cosine),
            polarization=((right - left) / 4 + turn) % np.pi,
            phase=(turn - (left + right) / 4) % (2 * np.pi),
        )


class Shear:
    """Takes from each of χ₁, the chirp mass and the time a polynomial in those before it."""

    ORDER = 1, 3, 2, 0, 4

    def __init__(self, points):
        self.stages, points = [], points.copy()
        for count, degree in ((2, 5), (3, 5), (4, 4)) if len(points) else ():
            given, column = list(self.ORDER[:count]), self.ORDER[count]
            powers = [p for p in np.ndindex(*[degree + 1] * count) if sum(p) <= degree]
            basis = given, points[:, given].mean(0), 3 * points[:, given].std(0), np.array(powers)
            design = self.design(points, *basis)
            coefficients = np.linalg.lstsq(design, points[:, column], rcond=1e-6)[0]
            points[:, column] -= design @ coefficients
            self.stages.append((column, basis, coefficients))

    @staticmethod
    def design(points, given, centre, width, powers):
        x = np.clip((points[:, given] - centre) / width, -1.5, 1.5)
        table = np.polynomial.polynomial.polyvander(x, powers.max())
        return table[:, np.arange(len(given)), powers].prod(axis=2)

    def straighten(self, points):
        points = points.copy()
        for column, basis, coefficients in self.stages:
            points[:, column] -= self.design(points, *basis) @ coefficients
        return points

    def bend(self, points):
        points = points.copy()
        for column, basis, coefficients in reversed(self.stages):
            points[:, column] += self.design(points, *basis) @ coefficients
        return points


class Gaussians:
    """A mixture over some of the straightened parameters."""

    def __init__(self, columns, weight, mean, covariance):
        self.columns, self.weight, self.mean = columns, weight, mean
        self.factor = np.linalg.cholesky(covariance)
        self.whitener = np.linalg.inv(self.factor)
        self.log_height = np.log(weight) - np.linalg.slogdet(2 * np.pi * covariance).logabsdet / 2

    @classmethod
    def fit(cls, columns, points):
        points = points[:, columns]
        centre, root = points.mean(axis=0), np.linalg.cholesky(np.cov(points.T))
        model = GaussianMixture(COMPONENTS, reg_covar=1e-9, max_iter=15, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(np.linalg.solve(root, (points - centre).T).T)
        weight = 0.9 * model.weights_ + 0.1 / COMPONENTS
        covariance = 1.2 * root @ model.covariances_ @ root.T
        return cls(columns, weight, centre + model.means_ @ root.T, covariance)

    def log_terms(self, points):
        white = (points[:, self.columns] - self.mean[:, None]) @ self.whitener.mT
        return self.log_height - np.einsum("kri,kri->rk", white, white) / 2

    def step(self, which, rng):
        return np.matvec(self.factor[which], rng.standard_normal(self.mean[which].shape))

    def draw(self, count, rng):
        which = rng.choice(len(self.weight), count, p=self.weight)
        return self.mean[which] + self.step(which, rng)


class Proposal(NamedTuple):
    """Mixtures over all seven parameters, and over the first five and the sky alone."""

    shear: Shear
    mixtures: list[Gaussians]

    @classmethod
    def fit(cls, points, rng):
        points = rng.permutation(points.reshape(-1, 7))[:20_000]
        points = (shear := Shear(points)).straighten(points)
        return cls(shear, [Gaussians.fit(x, points) for x in np.s_[:7, :5, 5:]])


def accept(state, proposal, log_ratio, rng):
    taken = np.log(rng.random(CHAINS)) < log_ratio
    return State(
        *(np.where(taken, new.T, old.T).T for new, old in zip(proposal, state, strict=True))
    )


def move_parameters(posterior, state, shear, gaussians, temperature, jump_share, rng):
    """A local step, a draw from the mixture or a sky image. The amplitudes follow the best fit."""
    kind, rows, point = rng.random(CHAINS), np.arange(CHAINS), shear.straighten(state.theta)
    terms = gaussians.log_terms(point)
    which = (terms + rng.gumbel(size=terms.shape)).argmax(axis=1)
    image, fresh, moved = kind < 0.04 * jump_share, kind < jump_share, point.copy()
    size = np.exp(rng.uniform(-1.5, 0.5, (CHAINS, 1)))
    moved[:, gaussians.columns] += size * gaussians.step(which, rng)
    moved[~fresh] = posterior.wrap(moved[~fresh])
    moved[fresh, gaussians.columns] = gaussians.draw(fresh.sum(), rng)
    moved[image] = posterior.image(point[image], rng.integers(1, 8, image.sum()))
    theta = shear.bend(moved)

    offset, before = posterior.whitened(state, temperature)
    proposal = posterior.state(theta, offset, temperature)
    new_terms = gaussians.log_terms(moved)
    independent = special.logsumexp(terms, axis=1) - special.logsumexp(new_terms, axis=1)
    local = independent + (new_terms - terms)[rows, which]
    correction = np.select([image, fresh], [0, independent], local)
    gain = posterior.whitened(proposal, temperature)[1] - before

    # Where the sky stays put, or nearly, only the distance and the phase follow.
    rigid = (moved[:, 5:] == point[:, 5:]).all(axis=1) | (~fresh & (rng.random(CHAINS) < 0.5))
    pair = as_complex(state.amplitudes)
    factor = fitted_scale(proposal, pair) / fitted_scale(state, pair)
    scaled = proposal._replace(amplitudes=as_real(pair * factor[:, None]))
    rigid_gain = posterior.log_density(scaled, temperature) + 4 * np.log(abs(factor))
    gain = np.where(rigid, rigid_gain - posterior.log_density(state, temperature), gain)
    proposal.amplitudes[rigid] = scaled.amplitudes[rigid]
    return accept(state, proposal, gain + correction, rng)


def fitted_scale(state, pair):
    """The phase that the data ask of these amplitudes, over the size of their signal."""
    power = sum(np.vecdot(x, np.matvec(state.gram, x)) for x in map(as_real, (pair, 1j * pair)))
    return np.exp(1j * np.angle(np.vecdot(pair, as_complex(state.overlap)))) / np.sqrt(power)


def as_complex(amplitudes):
    return amplitudes[:, :2] + 1j * amplitudes[:, 2:]


def as_real(pair):
    return np.hstack([pair.real, pair.imag])


def move_amplitudes(posterior, state, temperature, rng):
    """A fresh draw around the best fit, then a rescaling of one amplitude, for face-on sources."""
    offset, before = posterior.whitened(state, temperature)
    fresh = rng.standard_normal((CHAINS, 4))
    proposal = posterior.with_offset(state, fresh, temperature)
    after = posterior.whitened(proposal, temperature)[1]
    state = accept(state, proposal, after - before + (fresh**2 - offset**2).sum(axis=1) / 2, rng)

    size = np.exp(rng.uniform(-1.5, 2, (CHAINS, 1))) * np.eye(2)[rng.integers(2, size=CHAINS)]
    exponent = size * (rng.standard_normal((CHAINS, 2)) @ [1, 1j])[:, None]
    pair = as_complex(state.amplitudes) * np.exp(exponent)
    proposal = state._replace(amplitudes=as_real(pair))
    gain = posterior.log_density(proposal, temperature) - posterior.log_density(state, temperature)
    return accept(state, proposal, gain + 2 * exponent.real.sum(axis=1), rng)


def advance(posterior, state, proposal, temperature, steps, jump_share, rng):
    """The last state, and every third: its parameters, amplitudes, offsets and log-density."""
    kept = []
    for step in range(steps):
        shear, gaussians = proposal.shear, proposal.mixtures[step % len(proposal.mixtures)]
        state = move_parameters(posterior, state, shear, gaussians, temperature, jump_share, rng)
        state = move_amplitudes(posterior, state, temperature, rng)
        if step % 3 == 2:
            whitened = posterior.whitened(state, temperature)
            kept.append(np.column_stack([state.theta, state.amplitudes, *whitened]))
    return state, np.stack(kept, axis=1)


def log_evidence(posterior, proposal, kept, rng):
    """Bridge sampling between the chains and the mixture, with normal offsets."""
    shear, gaussians = proposal.shear, proposal.mixtures[0]

    def log_proposal(theta, offset):
        normal = -(offset**2).sum(axis=1) / 2 - 2 * np.log(2 * np.pi)
        return special.logsumexp(gaussians.log_terms(shear.straighten(theta)), axis=1) + normal

    kept = rng.permutation(kept)[:30_000]
    theta = shear.bend(gaussians.draw(len(kept), rng))
    offset = rng.standard_normal((len(kept), 4))
    fresh = posterior.whitened(posterior.state(theta, offset, 1), 1)[1] - log_proposal(
        theta, offset
    )
    drawn = kept[:, 15] - log_proposal(kept[:, :7], kept[:, 11:15])
    log_z = np.median(drawn)
    for _ in range(100):
        log_z += np.log(special.expit(fresh - log_z).mean() / special.expit(log_z - drawn).mean())
    return log_z


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def sample(segment, truth, rng, most_blocks=60):
    """Draws of each parameter, with the log Bayes factor, the least ESS and the largest R-hat."""
    posterior = Posterior(segment, truth)
    temperature = np.clip(posterior.snr**2 / 100, 1, 81)
    starts = posterior.image(np.tile(posterior.truth, (8, 1)), np.arange(8))
    covariances = posterior.laplace(starts, temperature)
    proposal = Proposal(
        Shear(starts[:0]), [Gaussians(np.s_[:], np.ones(8) / 8, starts, covariances)]
    )
    state = posterior.state(np.tile(starts, (CHAINS // 8, 1)), np.zeros((CHAINS, 4)), temperature)
    # Each chain first climbs within its own sky mode.
    ladder = [(temperature, 0.0)] * 2
    ladder += [(max(temperature / 3**i, 1), 0.5) for i in range(6)] + [(1, 0.5)]
    for temperature, jump_share in ladder:
        state, kept = advance(posterior, state, proposal, temperature, 120, jump_share, rng)
        proposal = Proposal.fit(kept[:, 8:, :7], rng)
    # Chains creep along a thin sheet, and each fit takes them further, until it is filled.
    spreads = [kept[..., :4].std(axis=(0, 1))]
    while len(spreads) < 4 or (len(spreads) < 50 and (spreads[-1] > 1.02 * spreads[-4]).any()):
        state, kept = advance(posterior, state, proposal, 1, 120, 0.5, rng)
        proposal = Proposal.fit(kept[:, 8:, :7], rng)
        spreads.append(kept[..., :4].std(axis=(0, 1)))

    blocks = []
    for number in range(1, most_blocks + 1):
        state, kept = advance(posterior, state, proposal, 1, 600, 0.7, rng)
        kept = np.concatenate(blocks := [*blocks, kept], axis=1)
        rows = kept.reshape(-1, 16)
        sources = posterior.sources(rows[:, :7], rows[:, 7:11], rng)
        draws = xr.Dataset(
            {k: (("chain", "draw"), x.reshape(CHAINS, -1)) for k, x in sources._asdict().items()}
        )
        size = float(arviz.ess(draws).to_dataarray().min())
        r_hat = float(arviz.rhat(draws).to_dataarray().max())
        if size > 10_000 and r_hat <= 1.01:
            break
        if number in (1, 2, 4) and r_hat > 1.03:
            proposal, blocks = Proposal.fit(kept[..., :7], rng), []
    picked = rng.choice(len(rows), min(len(rows), 100_000), replace=False)
    return sources.take(picked)._asdict() | {
        "log_bayes_factor": log_evidence(posterior, proposal, rows, rng),
        "effective_sample_size": size,
        "r_hat": r_hat,
    }
