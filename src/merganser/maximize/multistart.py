"""From a trigger to the peak of every sky mode, and to coordinates that suit them."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from merganser.arrays import Array, Host
from merganser.data.segment import Segment
from merganser.likelihood.relative_binning import Nodes, Reference
from merganser.likelihood.simulator import CountingSimulator, Simulator
from merganser.likelihood.whitened_basis import WhitenedBasis
from merganser.lisa.approximants import PHENOM_D
from merganser.lisa.signal import Span
from merganser.lisa.source import Source
from merganser.lisa.waveform import Waveform
from merganser.maximize.error_scale import ErrorScale
from merganser.maximize.free_mode_phases import (
    heavier_starts,
    row_direction,
    row_of_peaks,
    with_free_amplitudes,
    with_free_turn,
)
from merganser.maximize.initial_guess import Trigger, initial_guess
from merganser.maximize.levenberg_marquardt import DEPTH, Maxima, fit_amplitudes, maximize
from merganser.maximize.profile_likelihood import far_starts, straighten, trace_profile
from merganser.parameters.aligned_spin import IN_PHASING, INTRINSIC, LOG_MASS, OBSERVED
from merganser.parameters.coordinates import Coordinates, Pivot, place
from merganser.parameters.prior import Prior
from merganser.parameters.reparameterizations import SKY_IMAGES, Reparameterizations
from merganser.sampling.atlas import enter, leave
from merganser.sampling.mixture import Mixture
from merganser.sampling.modes import Modes

MOST_MODES, MOST_SWEEPS, FAR_STARTS = 16, 3, 6
#: Where each mode is a row of peaks, so many are kept, down to this depth (nat).
MOST_IN_ROWS, ROW_DEPTH = 112, 12.0
#: The images of a fit that lies further below its peak (nat) may miss other peaks. A rough fit
#: also gets these shares of its misfit and of its SNR².
NEAR_PEAK, NEAR_SHARE, NEAR_SIGNAL = 10.0, 0.2, 1e-4
#: No sky image is sought for another family's fit that explains this much less SNR².
OTHER_FAMILY_STARTS, HOPELESS = 4, 200.0
#: The nodes have caught up with a fit once its log chirp mass moves by less than this.
SETTLED_MASS, SETTLED_SCALE = 0.02, 0.5
#: Other masses and spins count as a peak within this depth (nat), and past this many σ.
RIVAL_DEPTH, RIVAL_DISTANCE = 15.0, 4.0


@dataclass(frozen=True)
class Fit:
    """A best fit. `gain` is twice its log-likelihood ratio: the SNR² that it explains.

    `error_odds` is the log Bayes factor of waveform error against none.
    """

    waveform: Waveform
    coordinates: Coordinates
    position: Float[Host, " n"]
    pivot: Pivot
    source: Source
    arrival: float
    snr: float
    gain: float
    log_mass_error: float
    beat_its_images: bool
    error_odds: float = -np.inf
    _signals: dict[tuple[Span, int], Host] = field(default_factory=dict, init=False, repr=False)

    @property
    def error_gain(self) -> float:
        """What allowing for waveform error, at even odds, adds to the log evidence."""
        return float(np.logaddexp(0, self.error_odds) - np.log(2))

    @property
    def height(self) -> float:
        """Its log-likelihood ratio, with what the waveform's error would add."""
        return self.gain / 2 + self.error_gain

    def signal(self, segment: Segment) -> Float[Host, "channels size"]:
        """The dense signal. It is slow to make and often asked for, so it is kept."""
        if (key := (segment.span, segment.channels)) not in self._signals:
            self._signals[key] = segment.signal(self.source, self.waveform)
        return self._signals[key]


@dataclass(frozen=True)
class Peaks:
    """A simulator centred on the best fit, and a Laplace approximation at each peak."""

    simulator: Simulator
    basis: WhitenedBasis
    modes: Modes

    def dense(self, segment: Segment, source: Source) -> float:
        """The simulator's log-likelihood, from the dense signal."""
        white = segment.whiten(segment.signal(source, self.simulator.waveform))
        gain = self.simulator.gain(self.basis.coordinates(white)) if self.simulator.error else 0
        return float(((segment.white - white / 2) * white).sum() + gain)


class Start(NamedTuple):
    """A simulator around a fit, the basis of its nodes, and the fit's position."""

    simulate: CountingSimulator
    basis: WhitenedBasis
    position: Float[Host, " n"]


def first_fit(segment: Segment, trigger: Trigger, prior: Prior) -> Fit:
    """The best of the IMRPhenomD fits from each of a trigger's templates. Nothing is fixed."""
    coordinates, starts = initial_guess(segment, trigger, prior)
    reference = Reference(PHENOM_D, trigger.binary, trigger.arrival_time[0], trigger.snr)
    simulate = _simulator(segment, coordinates, reference)[0]
    return _best(simulate, maximize(simulate, fit_amplitudes(simulate, starts)), False)


def refit(segment: Segment, fit: Fit, waveform: Waveform | None = None, biased: bool = True) -> Fit:
    """Maximise from an earlier fit, in its waveform or another, and from its images if need be.

    A (2,2) fit may be `biased` by higher modes that it lacks.
    """
    reference = _reference(fit, waveform or fit.waveform)
    simulate = _simulator(segment, fit.coordinates, reference)[0]
    position = fit.position
    if reference.waveform != fit.waveform:
        if biased and reference.waveform.higher_modes and not fit.waveform.higher_modes:
            simulate, position = _follow_harmonics(segment, simulate, fit)
        maxima = _maximize_anywhere(simulate, far_starts(simulate, position, OTHER_FAMILY_STARTS))
        if (best := _best(simulate, maxima, False)).gain < fit.gain - HOPELESS:
            return best
        position = best.position
    elif fit.beat_its_images:
        start, maxima = _cost(simulate, position), maximize(simulate, position[None])
        if _is_near(simulate, start, maxima):
            return _best(simulate, maxima, True)
    return _best(simulate, _from_images(simulate, position), True)


def start_at(segment: Segment, fit: Fit, prior: Prior, fineness: int = 1) -> Start:
    coordinates = fit.coordinates.under(prior)
    reference = Reference(fit.waveform, fit.source.binary, fit.arrival, fit.snr)
    start = np.asarray(place(coordinates, fit.source, fit.pivot))
    simulate, basis = _simulator(segment, coordinates, reference, fineness)
    simulate.rough = False
    return Start(simulate, basis, start)


def find_peaks(start: Start, rng: np.random.Generator, inexact: bool = False) -> Peaks:
    """Find every mode under the prior, and straighten the coordinates around the highest.

    The error of an `inexact` waveform is marginalised.
    """
    simulate, basis, _ = start
    coordinates = simulate.simulator.coordinates
    climb = _from_images_with_error if inexact else _from_images
    maxima = _with_other_binaries(simulate, climb(simulate, start.position))
    shear, spread = trace_profile(simulate, maxima, rng)
    position = maxima.position[maxima.cost < maxima.cost[0] + DEPTH]
    coordinates = replace(coordinates, shear=shear, centre=maxima.position[0])
    simulate.move_to(coordinates)
    maxima = maximize(simulate, straighten(shear, position), max_steps=1)
    if simulate.simulator.waveform.higher_modes:
        coordinates = replace(coordinates, row=row_direction(simulate, maxima))
        simulate.move_to(coordinates)
    return Peaks(simulate.simulator, basis, _laplace_modes(coordinates, maxima, spread))


def _reference(fit: Fit, waveform: Waveform) -> Reference:
    """Families differ on when the merger is, so it is the pivot whose arrival stays."""
    arrival, binary = fit.arrival, fit.source.binary
    if waveform != fit.waveform:
        grids = [np.atleast_1d(fit.coordinates.pivot_frequency)] * len(waveform.modes)
        arrival += float(fit.pivot.time - np.real(waveform.dense(binary, grids)[0].time[0]))
    return Reference(waveform, binary, arrival, fit.snr)


def _simulator(
    segment: Segment, coordinates: Coordinates, reference: Reference, fineness: int = 1
) -> tuple[CountingSimulator, WhitenedBasis]:
    nodes = Nodes.place(segment, reference, float(coordinates.pivot_frequency), fineness)
    basis = WhitenedBasis.build(segment, nodes)
    return CountingSimulator(Simulator.build(segment, coordinates, basis), rough=True), basis


def _follow_harmonics(
    segment: Segment, simulate: CountingSimulator, fit: Fit
) -> tuple[CountingSimulator, Float[Host, " n"]]:
    """Undo the bias of a (2,2) fit, which can be so large that the nodes must follow."""
    far, heavier = far_starts(simulate, fit.position, 3), heavier_starts(simulate, fit.position)
    maxima = with_free_amplitudes(simulate, np.vstack([far, heavier]))
    for _ in range(MOST_SWEEPS):
        moved = _best(simulate, maxima, False)
        reference = Reference(moved.waveform, moved.source.binary, moved.arrival, fit.snr)
        simulate = _simulator(segment, fit.coordinates, reference)[0]
        maxima = with_free_amplitudes(simulate, maxima.position[:1])
        if abs(maxima.position[0, LOG_MASS] - moved.position[LOG_MASS]) < SETTLED_MASS:
            break
    images = _images_of(simulate.simulator, maxima.position[0])
    return simulate, with_free_turn(simulate, images).position[0]


def _from_images(simulate: CountingSimulator, best: Float[Host, " n"]) -> Maxima:
    """Maximise from the eight sky images, and again from those of any far higher peak."""
    for _ in range(MOST_SWEEPS):
        start = _cost(simulate, _on_best_sheets(simulate, best[None], 1)[0])
        maxima = _maximize_anywhere(simulate, _images_of(simulate.simulator, best))
        best = maxima.position[0]
        if _is_near(simulate, start, maxima):
            break
    return maxima


def _from_images_with_error(simulate: CountingSimulator, best: Float[Host, " n"]) -> Maxima:
    """The error follows the fit, and the fit the error, until its scale has settled."""
    scale = ErrorScale.at(simulate, best)
    for _ in range(MOST_SWEEPS):
        for _ in range(2):
            simulate.allow(scale.posterior)
            best = maximize(simulate, _on_best_sheets(simulate, best[None], 1)).position[0]
            scale = ErrorScale.at(simulate, best)
        simulate.allow(scale.posterior)
        maxima = _from_images(simulate, best)
        before, scale = scale, ErrorScale.at(simulate, best := maxima.position[0])
        if abs(scale.typical - before.typical) < SETTLED_SCALE * (1 + scale.typical):
            break
    # With mimicry a peak is so flat that the error would drift with it, so that comes last.
    simulate.allow(scale.with_mimicry().posterior)
    return maximize(simulate, maxima.position[maxima.cost < maxima.cost[0] + 2 * DEPTH])


def _is_near(simulate: CountingSimulator, cost: float, maxima: Maxima) -> bool:
    loud = simulate.rough * NEAR_SIGNAL * float(simulate.simulator.coordinates.snr) ** 2
    return cost < maxima.cost[0] + NEAR_PEAK + loud + NEAR_SHARE * simulate.misfit(maxima.cost)[0]


def _maximize_anywhere(simulate: CountingSimulator, starts: Float[Host, "starts n"]) -> Maxima:
    """From starts that may lie on the wrong sheet, or between the peaks of higher modes."""
    if not simulate.simulator.waveform.higher_modes:
        return maximize(simulate, _on_best_sheets(simulate, starts, Reparameterizations.sheets))
    envelopes = with_free_turn(simulate, starts)
    high = envelopes.position[envelopes.cost < envelopes.cost[0] + 2 * DEPTH]
    return maximize(simulate, _on_best_sheets(simulate, high, 2))


def _on_best_sheets(
    simulate: CountingSimulator, positions: Float[Host, "rows n"], most: int
) -> Float[Host, "starts n"]:
    """Each position on the sheets that fit best, of those that differ."""
    atlas = simulate.simulator.atlas
    if (count := len(atlas.sheet_factors(simulate.simulator.waveform))) == 1:
        return positions
    points, own = enter(atlas, positions)
    turns = own[:, None] + np.arange(count) / atlas.sheets
    fits = simulate(leave(atlas, np.repeat(points, count, axis=0), turns.ravel())[0])
    order = np.argsort(-np.reshape(fits.log_likelihood, (-1, count)), axis=1)[:, :most]
    return np.asarray(fits.position)[(order + count * np.arange(len(order))[:, None]).ravel()]


def _with_other_binaries(simulate: CountingSimulator, maxima: Maxima) -> Maxima:
    """Add the peaks at other masses and spins. Nearly equal bodies can swap their spins."""
    best = maxima.position[0]
    swap = np.where(OBSERVED.mask("chi_a"), -1, 1)
    starts = np.vstack([best * swap, far_starts(simulate, best, FAR_STARTS)[1:]])
    others = _maximize_anywhere(simulate, starts)
    for row, (position, cost) in enumerate(zip(others.position, others.cost, strict=True)):
        factor = maxima.factor[:, INTRINSIC]
        offsets = (position - maxima.position)[:, INTRINSIC]
        distance = np.vecdot(offsets, np.matvec(np.linalg.inv(factor @ factor.mT), offsets))
        if cost < maxima.cost[0] + RIVAL_DEPTH and distance.min() > RIVAL_DISTANCE**2:
            rival = Maxima(*(column[[row]] for column in others))
            maxima = maxima.joined(rival).joined(_from_images(simulate, position))
    return _with_rows(simulate, maxima) if simulate.simulator.waveform.higher_modes else maxima


def _with_rows(simulate: CountingSimulator, maxima: Maxima) -> Maxima:
    """Add the row of peaks through the highest maximum, and the same row through the others."""
    coordinates = simulate.simulator.coordinates
    row = maximize(simulate, row_of_peaks(simulate, maxima)).distinct(coordinates, MOST_MODES)
    position, cost, _ = maxima.distinct(coordinates, MOST_MODES)
    steps = (row.position - position[0]) * IN_PHASING
    depth = (cost[1:, None] + row.cost - 2 * cost[0]).ravel()
    highest = np.argsort(depth)[: min(np.count_nonzero(depth < ROW_DEPTH), MOST_IN_ROWS)]
    maxima = maxima.joined(row)
    if not len(highest):
        return maxima
    starts = (position[1:, None] + steps).reshape(-1, len(OBSERVED))[highest]
    return maxima.joined(maximize(simulate, _on_best_sheets(simulate, starts, 1), max_steps=3))


def _images_of(simulator: Simulator, position: Float[Host, " n"]) -> Float[Host, "8 n"]:
    atlas = simulator.atlas
    point, turns = enter(atlas, position[None])
    return leave(atlas, np.asarray(_images(atlas, point[0])), np.repeat(turns, SKY_IMAGES))[0]


def _cost(simulate: CountingSimulator, position: Float[Host, " n"]) -> float:
    return float((simulate.simulator.residual(simulate(position[None]).signal) ** 2).sum() / 2)


def _best(simulate: CountingSimulator, maxima: Maxima, beat_its_images: bool) -> Fit:
    simulator, position = simulate.simulator, maxima.position[0]
    top = jax.tree.map(lambda rows: rows[0], simulate(position[None]))
    snr = float(np.linalg.norm(top.signal))
    return Fit(
        waveform=simulator.waveform,
        coordinates=replace(simulator.coordinates, snr=np.array(max(snr, 1.0))),
        position=position,
        pivot=top.pivot,
        source=Source(*map(float, top.located.source)),
        arrival=float(top.located.arrival),
        snr=snr,
        gain=2 * float(top.log_likelihood),
        log_mass_error=float(np.linalg.norm(maxima.factor[0, LOG_MASS])),
        beat_its_images=beat_its_images,
        error_odds=ErrorScale.at(simulate, position).log_odds,
    )


def _laplace_modes(coordinates: Coordinates, maxima: Maxima, spread: Float[Host, "n n"]) -> Modes:
    position, cost, factor = maxima.distinct(
        coordinates, MOST_IN_ROWS if coordinates.row.any() else MOST_MODES
    )
    point, turns = enter(Reparameterizations(coordinates).plain, position)
    return Modes(Mixture.build(np.exp(2 * (cost[0] - cost) / DEPTH), point, factor), turns, spread)


@jax.jit
def _images(atlas: Reparameterizations, point: Array) -> Float[Array, "8 n"]:
    return jax.vmap(atlas.image, (None, None, 0))(point, np.array(0), np.arange(SKY_IMAGES))
