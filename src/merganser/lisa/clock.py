"""From mission times to dates."""

import warnings

from astropy.time import Time, TimeDelta
from astropy.utils import iers


def utc(epoch: str, time: float) -> str:
    """The ISO date of so many TCB seconds after a TCB epoch, with no future leap seconds."""
    with iers.conf.set_temp("auto_download", False), warnings.catch_warnings(action="ignore"):
        return (Time(epoch, scale="tcb") + TimeDelta(time, format="sec", scale="tcb")).utc.isot
