"""The parameters of one binary with aligned spins: its own, and those that LISA measures."""

import numpy as np

from merganser.parameters.space import Parameter, ParameterSpace

#: The fields of `Source`.
SOURCE = ParameterSpace(
    (
        Parameter("chirp_mass", "intrinsic", "Msun", "chirp mass"),
        Parameter("mass_ratio", "intrinsic", "1", "mass ratio"),
        Parameter("chi_1", "intrinsic", "1", "χ₁"),
        Parameter("chi_2", "intrinsic", "1", "χ₂"),
        Parameter("luminosity_distance", "extrinsic", "Mpc", "distance"),
        Parameter("inclination", "extrinsic", "rad", "inclination"),
        Parameter("polarization", "extrinsic", "rad", "polarisation", np.pi),
        Parameter("phase", "extrinsic", "rad", "phase", 2 * np.pi),
        Parameter("ecliptic_longitude", "extrinsic", "rad", "longitude", 2 * np.pi),
        Parameter("ecliptic_latitude", "extrinsic", "rad", "latitude"),
        Parameter("coalescence_time", "extrinsic", "s", "time"),
    )
)

#: The coordinates of a position. If either spin is fixed, χ₁ and χ₂ stand for χ_PN and χ_a.
OBSERVED = ParameterSpace(
    (
        Parameter("log_chirp_mass", "intrinsic"),  # sheared by a function of δ and χ_a
        Parameter("delta", "intrinsic"),  # (m₁ − m₂)/M
        Parameter("chi_pn", "intrinsic"),  # the spins as they lead in the phase, and sheared too
        Parameter("chi_a", "intrinsic"),  # (χ₁ − χ₂)/2
        Parameter("time", "extrinsic", "s"),  # when the pivot frequency arrives, after the epoch
        Parameter("longitude", "extrinsic", "rad"),  # in the local frame, the constellation's
        Parameter("latitude", "extrinsic"),  # Mercator's, in that frame
        Parameter("size", "extrinsic"),  # the log of the (2,2) amplitude, in noise units
        Parameter("tilt", "extrinsic"),  # log tan(ι/2)
        Parameter("polarization", "extrinsic", "rad"),  # in the local frame
        Parameter("phase", "extrinsic", "rad"),  # of the orbit, at the pivot
    )
)
MASSES_AND_SPINS = OBSERVED.subspace(role="intrinsic")

LOG_MASS, TIME, LONGITUDE, LATITUDE = OBSERVED.indices(
    "log_chirp_mass", "time", "longitude", "latitude"
)
SIZE, TILT, POLARIZATION, PHASE = OBSERVED.indices("size", "tilt", "polarization", "phase")
INTRINSIC = OBSERVED.span(role="intrinsic")
#: What sets the (2,2) mode's phase as a function of frequency, up to a constant.
PHASING = OBSERVED.span("time", role="intrinsic")
IN_PHASING = OBSERVED.mask("time", role="intrinsic")
SKY = OBSERVED.span("longitude", "latitude")
#: What sets each mode's constant complex amplitudes.
AMPLITUDES = OBSERVED.span("size", "tilt", "polarization", "phase")
