"""BBHx's waveform and heterodyned likelihood on an LDC file, in merganser's parameters."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from bbhx.likelihood import HeterodynedLikelihood
from bbhx.utils.constants import AU_SI, PC_SI, Omega0
from bbhx.waveformbuild import BBHWaveformFD
from lisatools.detector import Orbits
from lisatools.sensitivity import SensitivityMatrix
from scipy.signal.windows import tukey

from merganser.data.formats import open_data
from merganser.lisa.noise import Spectrum
from merganser.lisa.source import Source

#: The fewest heterodyne nodes that keep its error under 0.1 nat.
NODES = 128
#: BBHx does not window its templates, so the band starts above what the taper touches.
BAND, BEFORE, AFTER, TAPER = (8e-4, 0.029), 86_400, 7200, 3600


class _Orbits(Orbits):
    """The geometry as BBHx 1.2.3 reads it: around the constellation's centre, links reordered."""

    @property
    def x_base(self):
        angle = Omega0 * self.t_base[:, None, None]
        return super().x_base - AU_SI * (np.cos(angle) * [1, 0, 0] + np.sin(angle) * [0, 1, 0])

    @property
    def n_base(self):
        return np.take(super().n_base, [4, 3, 5, 1, 0, 2], axis=1)


@dataclass
class _Channel:
    """What lisatools asks of a spectrum."""

    spectrum: Spectrum
    factor: float

    def get_Sn(self, frequency, **_):
        return self.factor * self.spectrum(frequency)[0]


class Classical:
    """The window of a file around a source, under the analytic spectrum."""

    def __init__(self, data: Path, reference: Source, higher_modes: bool = False):
        merger = float(reference.coalescence_time)
        with open_data(data) as file:
            window = file.read(merger - BEFORE, merger + AFTER)
        span, self.spectrum, self.reference = window.span, Spectrum(window.instrument), reference
        frequency = np.fft.rfftfreq(span.size, span.cadence)
        band = (BAND[0] <= frequency) & (frequency <= BAND[1])
        tapered = window.channels * tukey(span.size, 2 * TAPER / span.duration)
        self.frequency, self.data = frequency[band], span.cadence * np.fft.rfft(tapered)[:, band]
        self.generator = BBHWaveformFD(
            amp_phase_kwargs={"run_phenomd": not higher_modes, "initial_t_val": span.start},
            response_kwargs={
                "tdi2": bool(window.instrument.second_generation),
                "orbits": _Orbits("equalarmlength-orbits.h5"),
            },
            force_backend="cpu",
        )

    def log_likelihood(self, sources: Source) -> np.ndarray:
        """Less that of the reference."""
        return self._heterodyned.get_ll(arguments(sources)) - self._heterodyned.reference_ll

    def signals(self, sources: Source, frequency: np.ndarray, nodes: int | None = None):
        """A, E and T, directly or through BBHx's splines on so many nodes."""
        options = {"length": nodes, "fill": True} if nodes else {"direct": True}
        return self.generator(*arguments(sources), freqs=frequency, **options)

    @cached_property
    def _heterodyned(self) -> HeterodynedLikelihood:
        # T cannot be left out, so it is drowned.
        channels = [_Channel(self.spectrum, factor) for factor in (1, 1, 1e60)]
        return HeterodynedLikelihood(
            self.generator,
            self.frequency,
            self.data,
            arguments(self.reference)[:, 0],
            NODES,
            template_gen_kwargs={},
            reference_gen_kwargs={},
            sens_mat=SensitivityMatrix(self.frequency, channels),
            force_backend="cpu",
        )


def arguments(sources: Source) -> np.ndarray:
    """BBHx's twelve, by row. A reference frequency of zero means the peak."""
    x = Source(*np.atleast_1d(*sources))
    binary = x.binary.mass_1, x.binary.mass_2, x.chi_1, x.chi_2, x.luminosity_distance * 1e6 * PC_SI
    sky = x.ecliptic_longitude, x.ecliptic_latitude, x.polarization
    return np.array([*binary, x.phase, 0 * x.phase, x.inclination, *sky, x.coalescence_time])
