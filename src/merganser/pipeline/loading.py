"""From settings to the values that the analysis takes."""

import math
from pathlib import Path

from scipy.constants import day as DAY

from merganser.data.conditioning import Band
from merganser.data.formats import ORBIT_MARGIN, Data, OpenData, open_data
from merganser.data.orbit_files import read_orbits
from merganser.data.recording import Interval, Recording
from merganser.data.rows import working_grid
from merganser.data.screening import cut_transients, screen, usable_band
from merganser.data.tables import read_spectrum
from merganser.detection.detections import REACH, Detections, Setup
from merganser.detection.matched_filter import CHUNK
from merganser.errors import InputError
from merganser.inference.problem import Effort
from merganser.likelihood.noise_models import GlitchPopulation
from merganser.lisa.approximants import WAVEFORMS, waveform_named
from merganser.lisa.ephemeris import AnalyticOrbits, Ephemeris
from merganser.lisa.instrument import Generation, Instrument, NoiseLevels
from merganser.lisa.noise import Spectra, Spectrum
from merganser.lisa.signal import Span
from merganser.lisa.waveform import Waveform
from merganser.neural.surrogate import Architecture
from merganser.parameters.aligned_spin import SOURCE
from merganser.parameters.prior import Prior
from merganser.pipeline.limits import Entry
from merganser.pipeline.settings import MOST_CHAINS, NoiseSettings, PriorSettings, Settings
from merganser.runtime import platform

GENERATIONS: dict[object, Generation] = {1.5: "1.5", 2: "2"}
#: A merger that is asked for by time may lie this far from it (s).
TIME_TOLERANCE = 7200.0
LONGEST_WARNING = 31 * DAY
TRANSIENT_NOTE = "From {:.0f} to {:.0f} s the data hold a transient, which counts as a gap."
NOISE_FREE_NOTE = "The data hold no noise, so this is the zero-noise posterior."


def load_detections(data: Data, settings: Settings) -> Detections:
    """Read as much of the data as the job needs, and screen it. Nothing is found in it yet."""
    options = settings.data
    generation, orbits = GENERATIONS.get(options.tdi_generation), orbits_of(options.orbits)
    with open_data(data, generation, orbits, noise_levels=levels_of(settings)) as file:
        extent, wanted = _times_needed(working_grid(file.span), settings)
        _check_orbits_reach(file.instrument, settings.merger)
        recording = file.read(*wanted)
        spectra = _own_spectra(file, recording.span, settings)
    transients = cut_transients(recording)
    detections = detections_of(recording, settings, extent, spectra)
    detections.notes += [*file.contents.notes, *(TRANSIENT_NOTE.format(*x) for x in transients)]
    return detections


def _check_orbits_reach(instrument: Instrument, merger: str | float) -> None:
    if (
        not isinstance(merger, str)
        and merger > (last := instrument.orbits.coverage[1]) + ORBIT_MARGIN
    ):
        raise InputError(
            f"The orbits end at {last:.0f} s, before --time {merger:.0f}. Set [data] orbits to "
            "longer ones."
        )


def _own_spectra(file: OpenData, span: Span, settings: Settings) -> Spectra | None:
    if settings.noise.model != "from_file" or not file.contents.spectra:
        return None
    band = usable_band(settings.data.band, span.cadence)
    return file.contents.spectra(file.instrument, span, band)


def _times_needed(span: Span, settings: Settings) -> tuple[Interval, Interval]:
    """The data that the job may use, and the part of them that it reads."""
    options, time = settings.data, settings.merger
    if isinstance(time, str):
        return (span.start, span.end), (-math.inf, math.inf)
    if not span.start - TIME_TOLERANCE < time < span.end + LONGEST_WARNING:
        raise InputError(
            f"--time {time:.0f} is outside the data, {span.start:.0f} to {span.end:.0f} s, and the "
            f"{LONGEST_WARNING / DAY:.0f} days after them."
        )
    if options.after_merger < 0:
        span = span.part(span.rows(-math.inf, time + options.after_merger))
        if not span.size:
            raise InputError(f"The data start after the window ends. Check --time {time:.0f}.")
    # The search reaches so far each side, and a neighbour there needs its own window and noise.
    reach, centre = REACH + 2 * options.before_merger + CHUNK, min(time, span.end)
    last = min(centre + reach, span.end - span.cadence / 2)
    return (span.start, span.end), (centre - reach, last)


def detections_of(
    recording: Recording,
    settings: Settings,
    extent: Interval | None = None,
    spectra: Spectra | None = None,
) -> Detections:
    options, noise = settings.data, settings.noise
    band, noise_free = screen(recording, options.band)
    if (channels := len(options.channels)) > len(recording.channels):
        raise InputError('The data have no T channel. Set [data] channels = "AE".')
    spectrum = spectra or spectrum_of(settings, recording.instrument, band)
    if noise_free and not spectrum:
        spectrum = Spectrum(recording.instrument)
    window = options.before_merger + min(options.after_merger, 0), max(options.after_merger, 0)
    setup = Setup(
        band,
        *window,
        spectrum,
        channels,
        WAVEFORMS.get(settings.waveform),
        drifts=noise.learn == "nothing",
    )
    detections = Detections(recording, setup, extent)
    detections.notes += [NOISE_FREE_NOTE] * noise_free
    (start, end), times = merger_times(detections, settings), settings.prior.coalescence_time
    if isinstance(times, Entry) and not settings.model and (times.high < start or times.low > end):
        raise InputError(
            f"[prior] coalescence_time misses the times of the data, {start:.0f} to {end:.0f} s. "
            "For a merger after their end, give its --time."
        )
    return detections


def spectrum_of(settings: Settings, instrument: Instrument, band: Band) -> Spectrum | None:
    """Nothing, if it is to be estimated."""
    if settings.noise.model == "from_file":
        raise InputError(
            '[noise] model = "from_file" needs Mojito data with noise_estimates. Add the noise '
            "brick, or choose another model."
        )
    if table := settings.noise.table:
        return read_spectrum(Path(table), instrument, band, len(settings.data.channels))
    return None if settings.noise.model == "estimated" else Spectrum(instrument)


def families_of(settings: Settings) -> tuple[Waveform, ...]:
    """Those that a posterior may be of."""
    if settings.waveform == "auto":
        return tuple(WAVEFORMS.values())
    if (waveform := waveform_named(settings.waveform)).slow:
        raise InputError(
            f"LAL makes {waveform.name} only on a whole grid, which is too slow for a posterior. "
            "`simulate` takes it. Choose another --waveform here, or auto."
        )
    return (waveform,)


def levels_of(settings: Settings) -> NoiseLevels | None:
    return None if settings.noise.levels == "from_file" else settings.noise.levels


def merger_times(detections: Detections, settings: Settings) -> Interval:
    """When the merger may be: in the data, or up to twice as long after them as `--time` says."""
    (start, end), time = detections.extent, settings.merger
    if isinstance(time, str) or time < end:
        return start, end
    return start, end + 2 * max(time - end, TIME_TOLERANCE)


def prior_of(settings: PriorSettings, times: Interval) -> Prior:
    """`times` is what "any" time means."""
    entries = dict(settings)
    if settings.coalescence_time == "any":
        entries["coalescence_time"] = Entry(*times, "uniform")
    return Prior.of(SOURCE, entries)


def search_prior_of(settings: PriorSettings, times: Interval) -> Prior:
    """No narrower than the default, so that neighbours outside the user's prior are found too."""
    default = PriorSettings()
    widest = {"luminosity_distance": Entry(0, 1e7, "uniform")}
    for name in SOURCE.subspace(role="intrinsic").names:
        ours, theirs = getattr(default, name), getattr(settings, name)
        widest[name] = ours._replace(
            low=min(ours.low, theirs.low), high=max(ours.high, theirs.high)
        )
    return prior_of(default.model_copy(update=widest), (times[0] - 1e3, times[1] + REACH))


def effort_of(settings: Settings) -> Effort:
    training = settings.training
    architecture = Architecture(**settings.network.model_dump(), length=training.length)
    chains, samples = settings.sampler.chains, settings.sampler.effective_samples
    if chains == "auto":
        # On a GPU further chains are almost free, so their length stays that of a usual run.
        more = max(samples // Effort.effective_samples, 1) if platform() == "gpu" else 1
        chains = min(Effort.chains * more, MOST_CHAINS)
    return Effort(training.simulations, chains, samples, architecture, settings.likelihood)


def population_of(noise: NoiseSettings) -> GlitchPopulation | None:
    if noise.learn != "glitches":
        return None
    return GlitchPopulation(
        noise.glitch_probability, noise.glitch_snr, noise.glitch_duration, noise.glitch_time
    )


def orbits_of(setting: str | tuple[str, ...]) -> Ephemeris | None:
    match setting:
        case "from_file":
            return None
        case "keplerian" | "equal_armlength":
            return AnalyticOrbits(setting)
    paths = [Path(name) for name in ([setting] if isinstance(setting, str) else setting)]
    if absent := [path for path in paths if not path.exists()]:
        raise InputError(
            f'[data] orbits must be "keplerian", "equal_armlength" or a file, not {absent[0]}.'
        )
    return read_orbits(paths)
