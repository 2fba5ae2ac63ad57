"""A template bank that covers the prior's masses and spins."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from merganser.arrays import Array, Host
from merganser.data.conditioning import Band
from merganser.lisa.approximants import PHENOM_D
from merganser.lisa.instrument import Instrument
from merganser.lisa.noise import Spectrum, snr_density
from merganser.lisa.source import Binary
from merganser.parameters.prior import Prior

PROPOSALS, CANDIDATES_AT_ONCE, NODES = 8192, 64, 64
#: A proposal is covered by a template that loses less than this share of its SNR.
MISMATCH = 0.15


class Templates(NamedTuple):
    """Amplitude × f^(7/6) and cycles × f^(5/3), which splines follow well; the lowest frequency."""

    amplitude: Float[Array, "rows nodes"]
    cycles: Float[Array, "rows nodes"]
    start: Float[Array, " rows"]


class Bank(NamedTuple):
    binaries: Binary
    frequency: Float[Host, " nodes"]
    templates: Templates


def build_bank(prior: Prior, instrument: Instrument, band: Band, duration: float) -> Bank:
    """Pick random binaries until each proposal is near one. The same inputs give the same bank."""
    unit = np.random.default_rng(0).random((len(Binary._fields), PROPOSALS))
    shares = dict(zip(Binary._fields, unit, strict=True))
    shares["chirp_mass"] **= 3  # light binaries make more cycles, and need far more templates
    binaries = Binary(**{name: prior[name].quantile(share) for name, share in shares.items()})
    frequency = np.geomspace(*band, NODES)
    amplitude, phase, time = map(np.asarray, PHENOM_D.strains(binaries, [frequency])[0])

    heard = time > -duration
    power = snr_density(amplitude * heard, frequency, Spectrum(instrument))
    rows = np.flatnonzero(power.any(axis=1))
    rows = rows[_cover(power[rows], phase[rows], frequency)]
    templates = Templates(
        amplitude[rows] * frequency ** (7 / 6),
        phase[rows] * frequency ** (5 / 3) / (2 * np.pi),
        frequency[heard[rows].argmax(axis=1)],
    )
    return Bank(Binary(*(np.asarray(column)[rows] for column in binaries)), frequency, templates)


def _cover(
    power: Float[Host, "rows n"], phase: Float[Host, "rows n"], frequency: Float[Host, " n"]
) -> Int[Host, " kept"]:
    """Greedy covering, with the mismatch to second order after the best time and phase shift."""
    power = power / power.sum(axis=1, keepdims=True)
    shape, left, kept = np.sqrt(power), np.arange(len(power)), []
    while len(left):
        candidates = left[:CANDIDATES_AT_ONCE]
        weight, own, others = power[candidates], phase[candidates], phase[left]
        centred = frequency - (weight @ frequency)[:, None]
        slope = centred / np.sqrt(np.vecdot(weight, centred**2) + 1e-300)[:, None]
        mean, trend = (x @ others.T - np.vecdot(x, own)[:, None] for x in (weight, weight * slope))
        square = weight @ others.T**2 - 2 * (weight * own) @ others.T
        variance = square + np.vecdot(weight, own**2)[:, None] - mean**2 - trend**2
        far = (
            shape[candidates] @ shape[left].T * np.exp(-np.clip(variance / 2, 0, 9)) < 1 - MISMATCH
        )
        uncovered = np.ones(len(left), bool)
        for index, candidate in enumerate(candidates):
            if uncovered[index]:
                kept.append(candidate)
                uncovered &= far[index]
                uncovered[index] = False
        left = left[uncovered]
    return np.array(kept)
