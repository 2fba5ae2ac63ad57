"""Mojito's catalogue of massive black hole binaries. No analysis may use it."""

import h5py
import numpy as np

from merganser.data.hdf5 import whole
from merganser.errors import InputError
from merganser.lisa.ephemeris import FROM_ICRS
from merganser.lisa.frames import Angles, rotate
from merganser.lisa.source import Binary, Source

GROUP = "Binaries"
BINARY = (
    "PrimaryMassSSBFrame",
    "SecondaryMassSSBFrame",
    "PrimarySpinCompZ",
    "SecondarySpinCompZ",
)
ANGLES = "RightAscension", "Declination", "PolarisationAngle"
#: The merger counts from the reference time.
TIMES = "TimeReferenceSSBFrame", "TimeCoalescencePhenomTPHMSSBFrame"
COLUMNS = *BINARY, *ANGLES, *TIMES, "LuminosityDistance", "InclinationAngle"
MOST_ROWS = 10_000


def mojito_sources(file: h5py.File) -> list[Source]:
    """Their phase is NaN: the catalogue gives it months before the merger."""
    if absent := [name for name in COLUMNS if name not in file[GROUP]]:
        raise InputError(
            f"{file.filename} lacks the columns {', '.join(absent)}. Give the catalogue of the "
            "massive black hole binaries."
        )
    table = np.array([np.ravel(whole(file, f"{GROUP}/{name}")) for name in COLUMNS], float)
    if table.shape[1] > MOST_ROWS:
        raise InputError(f"{file.filename} has over {MOST_ROWS:,} rows. Give a part of it.")
    return [_source(dict(zip(COLUMNS, row, strict=True))) for row in table.T]


def _source(row: dict[str, float]) -> Source:
    ecliptic = rotate(Angles(*(row[name] for name in ANGLES)), FROM_ICRS)
    return Source(
        **Binary.from_masses(*(row[name] for name in BINARY))._asdict(),
        luminosity_distance=row["LuminosityDistance"],
        inclination=row["InclinationAngle"],
        polarization=ecliptic.polarization,
        phase=np.nan,
        ecliptic_longitude=ecliptic.longitude,
        ecliptic_latitude=ecliptic.latitude,
        coalescence_time=sum(row[name] for name in TIMES),
    )
