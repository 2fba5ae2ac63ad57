"""Noise with no closed-form likelihood, as draws for the flow to learn from."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy import fft, signal

from merganser.arrays import Host
from merganser.data.bursts import Slack
from merganser.data.recording import Interval, Recording, runs
from merganser.data.segment import Segment
from merganser.errors import InputError
from merganser.likelihood.whitened_basis import WhitenedBasis
from merganser.lisa.glitch import TEST_MASSES, glitch_grid, glitch_response
from merganser.lisa.instrument import TO_AET
from merganser.neural.surrogate import NoiseDraws
from merganser.parallel import threads

DRAWS = 60_000
OFF_SOURCE_STEP = 25.0  # s


@dataclass(frozen=True)
class GlitchPopulation:
    """With some probability, one kick of a random test mass, of either sign.

    Its SNR and its rise and fall time (s) are log-uniform. Its time after the merger is uniform.
    """

    probability: float = 0.5
    snr: Interval = (4.0, 40.0)
    duration: Interval = (5.0, 200.0)
    time: Interval = (-1500.0, 300.0)

    def draws(
        self, segment: Segment, basis: WhitenedBasis, arrival: float, rng: np.random.Generator
    ) -> NoiseDraws:
        rows = segment.span.rows(arrival + self.time[0] - 200, arrival + self.end)
        duals = _duals(segment, basis)[..., rows]
        count = round(DRAWS * self.probability)
        pool = np.zeros((DRAWS, duals.shape[0] * duals.shape[1]))
        for chosen in np.array_split(
            rng.permutation(DRAWS)[:count], 1 + count * duals.shape[2] // 2**21
        ):
            series = self.sample(len(chosen), segment, rows, arrival, rng)
            pool[chosen] = np.hstack(list(series.swapaxes(0, 1) @ duals.mT))
        return NoiseDraws.split(pool, 0.1, add_white=True)

    @property
    def end(self) -> float:
        """When the last glitch has died away."""
        return self.time[1] + 15 * self.duration[1] + 100

    def sample(
        self, count: int, segment: Segment, rows: slice, arrival: float, rng: np.random.Generator
    ) -> Float[Host, "count channels rows"]:
        """Glitches on some rows of the segment."""
        span = segment.span.part(rows)
        grid = glitch_grid(span, arrival + self.time[0], self.duration[1])
        s = 2j * np.pi * (frequency := grid.frequency(np.inf))
        responses = [
            segment.mixing @ glitch_response(segment.instrument, p, frequency) for p in TEST_MASSES
        ]
        onset = arrival + rng.uniform(*self.time, (count, 1)) - span.start
        snr, decay = (
            np.exp(rng.uniform(np.log(low), np.log(high), (count, 1)))
            for low, high in (self.snr, self.duration)
        )
        profile = np.exp(-s * onset) / (1 + s * decay) ** 2
        spectra = np.array(responses)[rng.integers(len(responses), size=count)] * profile[:, None]
        power = (np.abs(spectra * segment.gain_at(frequency)) ** 2).sum(axis=(1, 2))
        size = snr[:, 0] * span.cadence / np.sqrt(2 * power / grid.length)
        return grid.to_time(spectra * (size * rng.choice([-1, 1], count))[:, None, None])


@dataclass(frozen=True)
class OffSource:
    """The recording itself, less its mergers, with glitches and the merger's window as gaps."""

    residual: Recording

    def draws(
        self, segment: Segment, basis: WhitenedBasis, arrival: float, rng: np.random.Generator
    ) -> NoiseDraws:
        """Slide the window along each unbroken stretch. Later times are held out."""
        size, channels = segment.span.size, self.residual.channels
        stretches = [(a, b) for a, b in runs(~self.residual.missing).tolist() if b - a > size]
        shifts = sum(b - a - size for a, b in stretches)
        if shifts < size:
            raise InputError(
                '[noise] learn = "off_source" needs unbroken data outside the merger\'s window, '
                "at least twice as long as that window. Give a longer file, or shorten the window."
            )
        step = max(round(OFF_SOURCE_STEP / segment.span.cadence), shifts // DRAWS, 1)
        duals, mixing = (
            _duals(segment, basis)[..., ::-1],
            segment.mixing @ TO_AET[: len(channels)].T,
        )

        def slide(first: int, last: int) -> Float[Host, "shifts size"]:
            with fft.set_workers(threads()):
                columns = [
                    signal.oaconvolve(series, dual, "valid")[::step]
                    for series, vectors in zip(mixing @ channels[:, first:last], duals, strict=True)
                    for dual in vectors
                ]
            return np.stack(columns, axis=1)

        pool = np.concatenate([slide(*stretch) for stretch in stretches])
        return NoiseDraws.split(pool, 0.2, add_white=False)


type NoiseSource = GlitchPopulation | OffSource


def slack_around(arrival: float, learned: NoiseSource | None) -> Slack:
    """Bursts that the likelihood has learned to expect do not count."""
    if not isinstance(learned, GlitchPopulation):
        return np.zeros_like
    start, end = arrival + learned.time[0] - 600, arrival + learned.end
    return lambda time: learned.snr[1] * ((time >= start) & (time <= end))


def _duals(segment: Segment, basis: WhitenedBasis) -> Float[Host, "channels parts size"]:
    """Their dot products with any series are its coordinates in the simulator's basis."""
    pairs = zip(segment.conditioning, basis.inverse @ basis.rows, strict=True)
    return np.array([conditioning.dual(vectors) for conditioning, vectors in pairs])
