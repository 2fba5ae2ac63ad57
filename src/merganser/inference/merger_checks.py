"""The checks of a merger's best fit, of its fast likelihood, and of learned noise."""

import numpy as np
from scipy import special

from merganser.arrays import Array, Host
from merganser.data.segment import Segment
from merganser.detection.misfit import Misfit, together
from merganser.inference.checks import Check, at_least, at_most
from merganser.inference.problem import Draws
from merganser.inference.refinement import PRIOR_OVERLAP
from merganser.inference.residual_checks import AUTO_CURE, NAMED_CURE, residual_checks
from merganser.inference.sequential_rounds import FIRST_WIDTH
from merganser.likelihood.noise_models import NoiseSource, slack_around
from merganser.likelihood.waveform_error import WaveformError
from merganser.lisa.error_shapes import SCALES
from merganser.lisa.source import Source
from merganser.lisa.waveform import Waveform
from merganser.maximize.multistart import Peaks
from merganser.neural.surrogate import NoiseDraws, Surrogate, held_out_scores
from merganser.parallel import on_threads

FIT_DRAWS, DENSE_DRAWS = 512, 24
#: A waveform's error also has parts that are not smooth, such as modes that no family has. They may
#: reach this share of the smooth part's SNR.
ROUGH_SHARE = 0.4


def fit_checks(
    segment: Segment,
    peaks: Peaks,
    learned: NoiseSource | None,
    known_noise: bool,
    named: bool,
    rng: np.random.Generator,
) -> list[Check]:
    """Whether the prior reaches the best fit, and then what that fit leaves in the data."""
    simulator, atlas = peaks.simulator, peaks.simulator.atlas
    draws = peaks.modes.draw(atlas, FIT_DRAWS - 1, FIRST_WIDTH, rng)[0]
    around = simulator(np.vstack([peaks.modes.peaks(atlas)[0], draws]))
    best = around.located.source.take(0)
    worst = simulator.coordinates.prior.space.names[np.median(around.excess, axis=0).argmax()]
    cure = "Give data that hold the merger." if "time" in worst else f"Widen [prior] {worst}."
    overlap = at_least(
        PRIOR_OVERLAP,
        float(np.mean(around.log_prior > -np.inf)),
        0.005,
        f"The best fit has {worst} = {getattr(best, worst):.6g}, far outside the prior. {cure}",
    )
    # What a fit leaves when it is pulled towards the prior says nothing of the noise.
    if not (overlap.passed and known_noise):
        return [overlap]
    arrival = float(np.asarray(around.located.arrival)[0])
    slack, signal = slack_around(arrival, learned), segment.signal(best, simulator.waveform)
    residual, checks = segment.residual(signal), [overlap]
    if error := simulator.error:
        fitted = error.fitted(np.asarray(around.signal[0]))
        residual -= peaks.basis.series(fitted[None])[:, 0]
        rough = Misfit.around(signal, best.binary, segment)._replace(
            snr=ROUGH_SHARE * float(np.linalg.norm(fitted))
        )
        slack = together([slack, rough.slack])
        checks += [_scale_check(error, np.asarray(around.signal[0]), simulator.waveform)]
    cure = NAMED_CURE if named else AUTO_CURE
    return checks + residual_checks(
        segment, residual, best.binary, simulator.waveform, arrival, slack, cure
    )


def _scale_check(error: WaveformError, signal: Host, waveform: Waveform) -> Check:
    return at_most(
        "waveform_error_scale",
        special.softmax(error.terms(signal)) @ SCALES,
        (SCALES[-2] + SCALES[-1]) / 2,
        f"The waveform is the likely cause: the signal is further from {waveform.name} than models "
        f"with aligned spins are from each other. {AUTO_CURE}",
    )


def node_goal(segment: Segment, peaks: Peaks, rng: np.random.Generator) -> Check:
    """`dense_check` at the peaks, so that coarse nodes are refined before anything is learned."""
    simulator = peaks.simulator
    around = simulator(peaks.modes.draw(simulator.atlas, FIT_DRAWS, 1.0, rng)[0])
    fast = np.nan_to_num(around.log_likelihood + around.log_prior, nan=-np.inf)
    rows = np.argsort(-fast - rng.gumbel(size=len(fast)))[: DENSE_DRAWS // 2]
    sources = around.located.source.take(rows)
    return at_most(
        "node_error", _dense_error(segment, peaks, sources, around.log_likelihood[rows]), 0.03
    )


def _dense_error(segment: Segment, peaks: Peaks, sources: Source, fast: Array) -> float:
    dense = on_threads(lambda row: peaks.dense(segment, sources.take(row)), range(len(fast)))
    return float(np.std(np.array(dense) - fast))


def dense_check(draws: Draws, segment: Segment, peaks: Peaks, rng: np.random.Generator) -> Check:
    """The scatter (nat) between the fast likelihood and a dense one of the reported parameters."""
    sources, statistics = Source.of(draws.variables), draws.statistics
    fast = statistics["log_likelihood_ratio"] + statistics.get("waveform_error_gain", 0)
    rows = rng.choice(len(fast), DENSE_DRAWS, replace=False)
    return at_most(
        "dense_likelihood_error",
        _dense_error(segment, peaks, sources.take(rows), fast[rows]),
        0.05,
        "The frequency nodes do not resolve this signal. Narrow [data] band, or shorten "
        "[data] before_merger.",
    )


def learned_noise_checks(
    surrogate: Surrogate, noise: NoiseDraws, rng: np.random.Generator
) -> list[Check]:
    """The flow on draws that neither training nor early stopping saw."""
    centre = np.zeros(len(surrogate.standardise.mean))
    gain, variance = held_out_scores(surrogate, noise, centre, rng)
    advice = (
        "The flow does not describe held-out noise. Give more off-source data, raise [network] "
        'flow_blocks, or set [noise] learn = "nothing".'
    )
    return [
        at_least("learned_noise_gain", gain, -0.5, advice),
        at_most("learned_noise_scale_error", abs(variance - 1), 0.2, advice),
    ]
