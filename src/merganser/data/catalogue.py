"""Rows of the LDC's catalogue of massive black hole binaries, to and from sources."""

import numpy as np
from scipy.constants import day as DAY

from merganser.lisa.cosmology import redshift
from merganser.lisa.frames import wave_basis
from merganser.lisa.source import Binary, Source

Row = dict[str, float]

UNITS = {
    "EclipticLatitude": "rad",
    "EclipticLongitude": "rad",
    "PolarAngleOfSpin1": "rad",
    "PolarAngleOfSpin2": "rad",
    "Spin1": "1",
    "Spin2": "1",
    "Mass1": "Msun",
    "Mass2": "Msun",
    "CoalescenceTime": "s",
    "PhaseAtCoalescence": "rad",
    "InitialPolarAngleL": "rad",
    "InitialAzimuthalAngleL": "rad",
    "Redshift": "1",
    "Distance": "Mpc",
    "ObservationDuration": "s",
    "Cadence": "s",
}


def to_source(row: Row) -> Source:
    """The source whose signal the LDC toolbox makes from this row.

    The toolbox rounds the length of its Fourier transform, which moves the merger by up to a few
    tenths of a second. The coalescence time here includes that shift.
    """
    chi_1, chi_2 = (row[f"Spin{i}"] * np.cos(row[f"PolarAngleOfSpin{i}"]) for i in (1, 2))
    sky = row["EclipticLongitude"], row["EclipticLatitude"]
    momentum = -wave_basis(row["InitialAzimuthalAngleL"], np.pi / 2 - row["InitialPolarAngleL"])[0]
    along, west, north = np.asarray(wave_basis(*sky) @ momentum)
    length = 2 * row["ObservationDuration"] / row["Cadence"]
    return Source(
        *Binary.from_masses(row["Mass1"], row["Mass2"], chi_1, chi_2),
        luminosity_distance=row["Distance"],
        inclination=np.arctan2(np.hypot(west, north), along),
        polarization=np.arctan2(north, west) % np.pi,
        phase=row["PhaseAtCoalescence"] % (2 * np.pi),
        ecliptic_longitude=sky[0] % (2 * np.pi),
        ecliptic_latitude=sky[1],
        coalescence_time=row["CoalescenceTime"] * round(length) / length,
    )


def to_row(source: Source) -> Row:
    """The inverse of `to_source`, with spins along the orbital momentum and no time shift."""
    k, west, north = np.asarray(wave_basis(source.ecliptic_longitude, source.ecliptic_latitude))
    # A face-on row could not hold the polarisation angle, so it is tilted by a negligible amount.
    inclination = np.clip(source.inclination, 1e-8, np.pi - 1e-8)
    across = west * np.cos(source.polarization) + north * np.sin(source.polarization)
    x, y, z = k * np.cos(inclination) + across * np.sin(inclination)
    values = (
        source.ecliptic_latitude,
        source.ecliptic_longitude,
        np.pi * (source.chi_1 < 0),
        np.pi * (source.chi_2 < 0),
        abs(source.chi_1),
        abs(source.chi_2),
        source.binary.mass_1,
        source.binary.mass_2,
        source.coalescence_time,
        source.phase,
        np.arctan2(np.hypot(x, y), z),
        np.arctan2(y, x) % (2 * np.pi),
        redshift(source.luminosity_distance),
        source.luminosity_distance,
        365 * DAY,
        3.0,
    )
    return dict(zip(UNITS, np.array(values, float).tolist(), strict=True))
