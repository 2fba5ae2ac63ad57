"""Mojito L1 files: one, or several bricks that add up."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from lisaconstants import LISA_EPOCH_TCB
from mojito import MojitoL1File
from scipy.constants import day as DAY

from merganser.arrays import Host
from merganser.data.conditioning import Band
from merganser.data.hdf5 import column, reading
from merganser.data.orbit_files import disagreement, mojito_orbits
from merganser.data.rows import Contents
from merganser.errors import InputError
from merganser.lisa.ephemeris import Ephemeris
from merganser.lisa.instrument import TO_AET, Instrument
from merganser.lisa.noise import Spectra, Spectrum
from merganser.lisa.signal import Span

MOST_BRICKS = 100
#: Two bricks are the same if they agree at so many places, and are not zero at all of them.
PROBES = 32
MOST_ESTIMATES = 2**24  # times × frequencies
NO_ORBITS = "Add a brick that holds the orbits, or give ESA's trailing ones as three OEM files."


class Brick(NamedTuple):
    path: Path
    reader: MojitoL1File
    span: Span

    @property
    def file(self) -> h5py.File:
        return self.reader.files[0]

    @property
    def has_noise(self) -> bool:
        """A signal's brick has no estimates, or a placeholder at one frequency."""
        name = "noise_estimates/XYZ"
        return name in self.file and self.file[name].shape[1] > 1


@contextmanager
def open_bricks(paths: Sequence[Path]) -> Iterator[Contents]:
    """The sum of their second-generation TDI, converted from Hz. Flagged samples become gaps."""
    if len(paths) > MOST_BRICKS:
        raise InputError(f"{len(paths)} files are over the limit of {MOST_BRICKS} bricks.")
    with ExitStack() as stack:
        bricks = [_brick(path, stack) for path in paths]
        stack.enter_context(reading(" or ".join(map(str, paths))))
        _refuse_strangers(bricks)
        tdis, span = stack.enter_context(MojitoL1File(list(paths))).tdis, bricks[0].span

        def channels(rows: slice) -> Host:
            values = TO_AET @ np.asarray(tdis.xyz_doppler[rows], float).T
            return np.where(tdis.xyz_flags[rows], np.nan, values)

        placed = [brick for brick in bricks if "orbits" in brick.file]
        noisy = [brick for brick in bricks if brick.has_noise]
        yield Contents(
            span.size,
            lambda rows: span.part(rows).times,
            channels,
            generation="2",
            orbits=partial(_shared_orbits, placed) if placed else None,
            usual=NO_ORBITS,
            noise_levels="mojito",
            epoch=LISA_EPOCH_TCB,
            spectra=partial(_noise_estimates, noisy[0]) if noisy else None,
        )


def _brick(path: Path, stack: ExitStack) -> Brick:
    with reading(path):
        reader = stack.enter_context(MojitoL1File(path))
        sampling = reader.tdis.time_sampling
        for name in ("X2", "Y2", "Z2", "tdi_flags"):
            column(reader.files[0], f"tdis/{name}", sampling.size)
        if not 1e14 < (laser := reader.laser_frequency) < 1e15:
            raise InputError(f"{path}: laser_frequency must be in Hz, not {laser:g}.")
        return Brick(path, reader, Span(sampling.t0, sampling.dt, sampling.size))


def _refuse_strangers(bricks: Sequence[Brick]) -> None:
    if len(bricks) == 1:
        return

    def setting(brick: Brick) -> str:
        span, laser = brick.span, brick.reader.laser_frequency
        return (
            f"{span.size} rows of {span.cadence} s from {span.start} s, and a laser of {laser} Hz"
        )

    for brick in bricks[1:]:
        if setting(brick) != setting(bricks[0]):
            raise InputError(
                f"{bricks[0].path} has {setting(bricks[0])}, but {brick.path} has "
                f"{setting(brick)}. Give bricks of one release and one sampling."
            )
    rows = np.unique(np.linspace(0, bricks[0].span.size - 1, PROBES).astype(int))
    probed = [(brick, np.nan_to_num(brick.file["tdis/X2"][rows])) for brick in bricks]
    for (first, ours), (second, theirs) in combinations(probed, 2):
        if first.path.samefile(second.path) or (ours.any() and (ours == theirs).all()):
            raise InputError(f"{first.path} and {second.path} are the same brick. Give it once.")
        if first.has_noise and second.has_noise:
            raise InputError(
                f"{first.path} and {second.path} both hold noise. Give one of them: the combined "
                "brick has the noise already."
            )


def _shared_orbits(bricks: Sequence[Brick]) -> Ephemeris:
    first, *others = bricks
    orbits = mojito_orbits(first.file)
    for brick in others:
        if apart := disagreement(
            orbits, mojito_orbits(brick.file), brick.span.start, brick.span.end
        ):
            raise InputError(
                f"The orbits of {first.path} and {brick.path} lie {apart:.2g} light seconds apart. "
                "Give bricks of one release."
            )
    return orbits


def _noise_estimates(brick: Brick, instrument: Instrument, span: Span, band: Band) -> Spectra:
    """Those near a span, as ratios to the analytic model, which supplies the nulls."""
    estimates = brick.reader.noise_estimates
    sizes = estimates.time_sampling.size, estimates.freq_sampling.size
    if estimates.xyz.shape != (*sizes, 3, 3) or sizes[0] * sizes[1] > MOST_ESTIMATES:
        raise InputError(
            f"{brick.path}: noise_estimates/XYZ has the shape {estimates.xyz.shape}. It must match "
            f"its samplings, and hold at most {MOST_ESTIMATES:,} matrices."
        )
    times, frequency = estimates.time_sampling.t(), estimates.freq_sampling.f()
    if not (frequency[0] <= band[0] and band[1] <= frequency[-1]):
        raise InputError(
            f"{brick.path} estimates its noise from {frequency[0]:g} to {frequency[-1]:g} Hz. "
            "Narrow [data] band."
        )
    first, last = (np.abs(times - x).argmin() for x in (span.start - DAY, span.end + DAY))
    used = (frequency > band[0] / 1.2) & (frequency < 1.2 * band[1])
    used &= ~instrument.near_null(frequency)
    knots, times = frequency[used], times[first : last + 1]
    matrices = estimates.xyz[first : last + 1][:, used].real / brick.reader.laser_frequency**2
    mixing = np.array([instrument.mixing(time) for time in np.clip(times, span.start, span.end)])
    ratio = np.einsum("tci,tfij,tcj->tcf", mixing, matrices, mixing) / Spectrum(instrument)(knots)
    if not (np.isfinite(ratio) & (ratio > 0)).all():
        raise InputError(
            f"{brick.path} has noise estimates that are not positive. Set [noise] model to "
            '"estimated".'
        )
    return Spectra(instrument, times, knots, np.log(ratio))
