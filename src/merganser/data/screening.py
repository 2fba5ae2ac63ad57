"""Refusing data that cannot be analysed, before any time is spent on them."""

from dataclasses import replace

import numpy as np
from scipy import signal

from merganser.data.conditioning import Band
from merganser.data.recording import Recording
from merganser.errors import InputError
from merganser.lisa.instrument import Instrument
from merganser.lisa.noise import noise_spectrum

MIN_DURATION = 7200.0  # s
MAX_CADENCE = 60.0  # s
MAX_MISSING = 6000  # samples


def screen(recording: Recording, band: Band) -> Band:
    """The part of `band` that the data's cadence supports, if the data are usable."""
    span = recording.span
    missing = np.isnan(recording.channels).any(axis=0).sum()
    if missing == span.size and span.size:
        raise InputError("Every sample of the data is missing (NaN).")
    if (span.size - missing) * span.cadence < MIN_DURATION:
        raise InputError(
            f"The data hold {(span.size - missing) * span.cadence:.0f} s; give at least "
            f"{MIN_DURATION:.0f} s. Times must be in seconds."
        )
    if missing > MAX_MISSING:
        raise InputError(
            f"{missing:,} samples are missing (NaN), and at most {MAX_MISSING:,} can be "
            "marginalised. Cut the file to a stretch around the merger with fewer gaps."
        )
    if np.isinf(recording.channels).any():
        raise InputError("The data hold infinite values. Mark missing samples with NaN.")
    if not np.nanmax(np.abs(recording.channels)):
        raise InputError("Every sample of the data is zero.")
    usable = band[0], min(band[1], 0.35 / span.cadence)
    if span.cadence > MAX_CADENCE or usable[1] < 2 * usable[0]:
        raise InputError(
            f"A cadence of {span.cadence:g} s is too coarse for [data] band. Give data with a "
            f"sample at least every {min(MAX_CADENCE, 0.175 / band[0]):.3g} s."
        )
    _check_noise_level(recording)
    return usable


def _check_noise_level(recording: Recording) -> None:
    """Notice other units, and a TDI generation that is not the one declared."""
    cadence, instrument = recording.span.cadence, recording.instrument
    frequency, _, power = signal.spectrogram(
        recording.channels, 1 / cadence, "hann", int(MIN_DURATION / 4 / cadence)
    )
    rows = (frequency > 1.5e-3) & (frequency < min(0.025, 0.35 / cadence))
    level = np.nanmedian(power[:, rows], axis=(0, 2)) / np.log(2)

    def misfit(candidate: Instrument) -> np.ndarray:
        return np.log10(level / noise_spectrum(candidate, frequency[rows]) + 1e-300)

    if (decades := np.median(misfit(instrument))) > 8:
        raise InputError(
            f"The data have 10^{decades:.0f} times the power of LISA's noise. TDI must be in "
            "fractional frequency: if it is in Hz, divide it by the laser frequency."
        )
    other = replace(instrument, generation="1.5" if instrument.second_generation else "2")
    if np.abs(misfit(other)).mean() < min(0.15, np.abs(misfit(instrument)).mean() / 2):
        raise InputError(
            f"The file says TDI {instrument.generation}, but its noise is that of TDI "
            f"{other.generation}. Correct instru/config/TDI_GENERATION."
        )
