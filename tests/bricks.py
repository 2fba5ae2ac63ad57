"""A day of Mojito's layout from our own simulator: two bricks and a catalogue."""

import h5py
import numpy as np
from scipy.constants import c as SPEED_OF_LIGHT

from merganser.lisa.approximants import PHENOM_THM
from merganser.lisa.ephemeris import FROM_ICRS
from merganser.lisa.frames import Angles, rotate
from merganser.lisa.instrument import Instrument
from merganser.lisa.noise_draws import draw_noise
from merganser.lisa.signal import Span, tdi_signal
from merganser.lisa.source import Source

LASER, REFERENCE_TIME = 2.816e14, 97_729_089.327664
SPAN = Span(1.0726e8, 5.0, 22_000)
SOURCE = Source(2e6, 0.4, 0.5, -0.2, 5e4, 1.1, 0.4, 2.0, 3.5, 0.3, 107_352_990.0)


def write_bricks(folder):
    """Writes noise.h5, source16.h5 and catalogue.hdf5."""
    instrument = Instrument(noise_levels="mojito")
    times = SPAN.start + 5e5 * np.arange(-8, 8)
    positions = instrument.orbits.at(times)[0] @ FROM_ICRS * SPEED_OF_LIGHT
    for name, xyz in {
        "noise": draw_noise(instrument, SPAN, np.random.default_rng(0)),
        "source16": tdi_signal(SOURCE, instrument, SPAN, PHENOM_THM),
    }.items():
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file.attrs["laser_frequency"] = LASER
            file["tdis/tdi_flags"] = np.zeros(SPAN.size, bool)
            for number, channel in enumerate("XYZ"):
                file[f"tdis/{channel}2"] = LASER * xyz[number]
                file[f"orbits/sc_position_{number + 1}"] = positions[:, number]
            for group, grid in {"tdis": SPAN.times, "orbits": times}.items():
                sampling = {"t0": grid[0], "dt": grid[1] - grid[0], "size": len(grid)}
                file[group].create_group("sampling").attrs.update(sampling)
    ecliptic = Angles(SOURCE.ecliptic_longitude, SOURCE.ecliptic_latitude, SOURCE.polarization)
    ra, dec, polarization = rotate(ecliptic, FROM_ICRS.T)
    row = {
        "PrimaryMassSSBFrame": SOURCE.binary.mass_1,
        "SecondaryMassSSBFrame": SOURCE.binary.mass_2,
        "PrimarySpinCompZ": SOURCE.chi_1,
        "SecondarySpinCompZ": SOURCE.chi_2,
        "LuminosityDistance": SOURCE.luminosity_distance,
        "RightAscension": ra,
        "Declination": dec,
        "InclinationAngle": SOURCE.inclination,
        "PolarisationAngle": polarization,
        "TimeReferenceSSBFrame": REFERENCE_TIME,
        "TimeCoalescencePhenomTPHMSSBFrame": SOURCE.coalescence_time - REFERENCE_TIME,
    }
    with h5py.File(folder / "catalogue.hdf5", "w") as file:
        file.create_group("Binaries").update({name: [float(x)] for name, x in row.items()})
