"""From settings to the values that the analysis takes."""

from pathlib import Path

import numpy as np

from merganser.analysis.learned_noise import GlitchPopulation
from merganser.analysis.prior import Prior
from merganser.analysis.scene import REACH, Scene, Setup
from merganser.analysis.zoom import Effort
from merganser.data.formats import Data, read_recording
from merganser.data.mojito import read_orbit_file
from merganser.data.screening import screen
from merganser.data.tables import read_spectrum
from merganser.errors import InputError
from merganser.lisa.ephemeris import AnalyticOrbits, Ephemeris
from merganser.lisa.instrument import Generation
from merganser.lisa.noise import Spectrum
from merganser.lisa.signal import Span
from merganser.neural.surrogate import Architecture
from merganser.pipeline.settings import NoiseSettings, PriorSettings, Settings

GENERATIONS: dict[object, Generation] = {1.5: "1.5", 2: "2"}


def load_scene(data: Data, settings: Settings) -> Scene:
    """Read and screen the data. Nothing has been found in the scene yet."""
    options, noise = settings.data, settings.noise
    generation = GENERATIONS.get(options.tdi_generation)
    recording = read_recording(
        data, generation=generation, orbits=_orbits(options.orbits)
    ).decimated()
    band = screen(recording, options.band, needs_noise=noise.model == "estimated")
    if (channels := len(options.channels)) > len(recording.channels):
        raise InputError('The data have no T channel. Set [data] channels = "AE".')
    spectrum = None if noise.model == "estimated" else Spectrum(recording.instrument)
    if noise.table:
        spectrum = read_spectrum(Path(noise.table), recording.instrument, band, channels)
    return Scene(
        recording, Setup(band, options.before_merger, options.after_merger, spectrum, channels)
    )


def prior_of(settings: PriorSettings, span: Span) -> Prior:
    ranges = settings.model_dump() | {"coalescence_time": (span.start, span.end)}
    return Prior(**{name: np.array(limits, float) for name, limits in ranges.items()})


def search_prior_of(settings: PriorSettings, span: Span) -> Prior:
    """No narrower than the default, so that neighbours outside the user's prior are found too."""
    pairs = zip(prior_of(settings, span), prior_of(PriorSettings(), span), strict=True)
    widest = Prior(*(np.array([min(a[0], b[0]), max(a[1], b[1])]) for a, b in pairs))
    return widest._replace(
        luminosity_distance=np.array([0, 1e7]),
        coalescence_time=np.array([span.start - 1e3, span.end + REACH]),
    )


def effort_of(settings: Settings) -> Effort:
    architecture = Architecture(**settings.network.model_dump())
    sizes = settings.training.model_dump() | settings.sampler.model_dump()
    return Effort(**sizes, architecture=architecture)


def population_of(noise: NoiseSettings) -> GlitchPopulation | None:
    if noise.learn != "glitches":
        return None
    return GlitchPopulation(
        noise.glitch_probability, noise.glitch_snr, noise.glitch_duration, noise.glitch_time
    )


def _orbits(setting: str) -> Ephemeris | None:
    match setting:
        case "from_file":
            return None
        case "keplerian" | "equal_armlength":
            return AnalyticOrbits(setting)
        case _ if not Path(setting).is_file():
            raise InputError(
                f'[data] orbits must be "keplerian", "equal_armlength" or a file, not {setting}.'
            )
    return read_orbit_file(Path(setting))
