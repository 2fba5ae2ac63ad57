"""Rows of the LDC's catalogue of massive black hole binaries, to and from sources."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Float
from scipy.constants import day as DAY

from merganser.arrays import Host
from merganser.lisa.cosmology import redshift
from merganser.lisa.frames import wave_basis
from merganser.lisa.source import Binary, Source

type Row = dict[str, float]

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
        **Binary.from_masses(row["Mass1"], row["Mass2"], chi_1, chi_2)._asdict(),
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
    columns = to_columns(Source(*np.array(source, float)[:, None]))
    return {name: float(values[0]) for name, values in columns.items()}


def to_columns(sources: Source) -> dict[str, Float[Host, " rows"]]:
    """`to_row`, for many."""
    basis = jax.vmap(wave_basis)(sources.ecliptic_longitude, sources.ecliptic_latitude)
    k, west, north = np.moveaxis(np.asarray(basis), 0, -1)
    # A face-on row could not hold the polarisation angle, so it is tilted by a negligible amount.
    inclination = np.clip(sources.inclination, 1e-8, np.pi - 1e-8)
    across = west * np.cos(sources.polarization) + north * np.sin(sources.polarization)
    x, y, z = k * np.cos(inclination) + across * np.sin(inclination)
    values: tuple[Any, ...] = (
        sources.ecliptic_latitude,
        sources.ecliptic_longitude,
        np.pi * (sources.chi_1 < 0),
        np.pi * (sources.chi_2 < 0),
        abs(sources.chi_1),
        abs(sources.chi_2),
        sources.binary.mass_1,
        sources.binary.mass_2,
        sources.coalescence_time,
        sources.phase,
        np.arctan2(np.hypot(x, y), z),
        np.arctan2(y, x) % (2 * np.pi),
        redshift(sources.luminosity_distance),
        sources.luminosity_distance,
        365 * DAY,
        3.0,
    )
    return dict(zip(UNITS, np.stack(np.broadcast_arrays(*values)), strict=True))
