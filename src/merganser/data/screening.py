"""Refusing data that cannot be analysed, before any time is spent on them."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool
from scipy import signal

from merganser.arrays import Host
from merganser.data.conditioning import Band
from merganser.data.recording import Interval, Recording
from merganser.errors import InputError
from merganser.lisa.instrument import Instrument
from merganser.lisa.noise import Spectrum

MIN_DURATION = 7200.0  # s
MAX_CADENCE = 60.0  # s
#: In fractional frequency. The noise is near 10⁻²⁰, and the loudest glitches near 10⁻¹⁶.
LARGEST = 1e-12
#: LISA's noise scatters about its model by less than this, in decades.
NOISE_SCATTER = 0.25
#: Larger samples this close (s) to an end of the data are a transient. It lasts as far as samples
#: over this multiple of the median size follow each other within so many.
EDGE, CALM_LEVEL, CALM_SAMPLES = 3600.0, 10.0, 20


def cut_transients(recording: Recording) -> list[Interval]:
    """Turn a transient at either end into a gap, in place, and give the times that were cut."""
    span, cuts = recording.span, []
    edge = min(int(EDGE / span.cadence), span.size // 8)
    for step in (1, -1):
        inward = recording.channels[:, ::step][:, : 4 * edge]
        size = np.abs(inward).max(axis=0)
        if not (wild := np.flatnonzero(size[:edge] > LARGEST)).size:
            continue
        loud = np.union1d(wild, np.flatnonzero(size > CALM_LEVEL * np.nanmedian(size)))
        for rows in np.split(loud, 1 + np.flatnonzero(np.diff(loud) > CALM_SAMPLES)):
            if np.isin(wild, rows).any():
                inward[:, rows[0] : rows[-1] + 1] = np.nan
                first, last = np.sort(span.times[::step][rows[[0, -1]]]).tolist()
                cuts.append((first, last))
    return cuts


def screen(recording: Recording, band: Band) -> tuple[Band, bool]:
    """The part of `band` that usable data's cadence supports, and whether they are noise-free."""
    span, observed = recording.span, np.sum(~recording.missing)
    if span.size and not observed:
        raise InputError("Every sample of the data is missing: NaN, or flagged.")
    if observed * span.cadence < MIN_DURATION:
        raise InputError(
            f"The data are too short: they hold {observed * span.cadence:.0f} s, and at least "
            f"{MIN_DURATION:.0f} s are needed. Times must be in seconds."
        )
    zero = (recording.channels == 0).all(axis=0)
    if zero.sum() == observed:
        raise InputError("Every sample of the data is zero.")
    usable = usable_band(band, span.cadence)
    noise_free = _check_noise_level(recording, ~recording.missing & ~zero)
    if not noise_free and (twice := zero[1:] & zero[:-1]).any():
        raise InputError(
            f"The data are exactly zero from t = {span.times[twice.argmax()]:.0f} s. "
            "Mark missing samples with NaN, or leave their rows out."
        )
    if (wild := (np.abs(recording.channels) > LARGEST).any(axis=0)).any():
        raise InputError(
            f"The data exceed {LARGEST:g} at t = {span.times[wild.argmax()]:.0f} s, which no "
            "signal or glitch does. Mark bad samples with NaN."
        )
    return usable, noise_free


def usable_band(band: Band, cadence: float) -> Band:
    usable = band[0], min(band[1], 0.35 / cadence)
    if cadence > MAX_CADENCE or usable[1] < 2 * usable[0]:
        raise InputError(
            f"A cadence of {cadence:g} s is too coarse for [data] band. Give data with a "
            f"sample at least every {min(MAX_CADENCE, 0.175 / band[0]):.3g} s."
        )
    return usable


def _check_noise_level(recording: Recording, observed: Bool[Host, " size"]) -> bool:
    """Notice other units, other columns, and a TDI generation that is not the one declared.

    Data are noise-free if they are far below LISA's noise, and have not its spectrum's shape.
    """
    cadence, instrument = recording.span.cadence, recording.instrument
    frame = int(MIN_DURATION / 4 / cadence)
    # Joining the observed samples spoils only the frames at a gap, which a median ignores.
    sample = recording.channels[:, np.flatnonzero(observed)[: 500 * frame]]
    sample = np.pad(np.clip(sample, -1e100, 1e100), [(0, 0), (0, max(frame - sample.shape[1], 0))])
    frequency, power = signal.welch(sample, 1 / cadence, nperseg=frame, average="median")
    rows = (frequency > 1.5e-3) & (frequency < min(0.025, 0.35 / cadence))
    frequency, power = frequency[rows], power[:, rows] + 1e-300

    def misfit(candidate: Instrument) -> Host:
        return np.log10(power[:2].mean(axis=0) / Spectrum(candidate)(frequency)[0])

    decades = np.median(misfit(instrument))
    other = replace(instrument, generation="1.5" if instrument.second_generation else "2")
    scatter = [np.abs(x - np.median(x)).mean() for x in (misfit(instrument), misfit(other))]
    if decades > 8:
        raise InputError(
            f"The data have 10^{decades:.0f} times the power of LISA's noise. TDI must be in "
            "fractional frequency: if it is in Hz, divide it by the laser frequency."
        )
    if decades < -2:
        if min(scatter) > NOISE_SCATTER:
            return True
        raise InputError(
            f"The data hold LISA's noise at 10^{decades:.0f} of its power. Give TDI in fractional "
            "frequency, with no other factor."
        )
    if len(power) == 3 and np.median((power[2] / power[:2].mean(axis=0))[:4]) > 0.25:
        raise InputError(
            "X + Y + Z does not cancel at low frequencies, so these are not the Michelson "
            "channels. If the columns are t, A, E, T, name them in a header."
        )
    # Against the wrong generation the misfit has a shape, which a mere change of level has not.
    # Low frequencies alone could not tell it from a foreground.
    if frequency[-1] > 0.02 and scatter[1] < min(0.15, scatter[0] / 1.5):
        raise InputError(
            f"The data are said to be TDI {instrument.generation}, but their noise is that of TDI "
            f"{other.generation}. Set [data] tdi_generation = {other.generation}."
        )
    return False
