"""Every setting, with its default, its limits and its meaning."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    Strict,
    ValidationInfo,
    field_validator,
    model_validator,
)

from merganser.annotations import choices
from merganser.inference.problem import Likelihood
from merganser.lisa.approximants import WAVEFORMS, waveform_names
from merganser.lisa.ephemeris import OrbitModel
from merganser.lisa.instrument import NoiseLevels
from merganser.neural.surrogate import HIGHEST_DEGREE, Design
from merganser.parameters.prior import ISOTROPIC, Shape
from merganser.pipeline.limits import Entry, Limits, read_entry
from merganser.runtime import Device

Number = Annotated[float, Strict()]
Whole = Annotated[int, Strict()]
MOST_CHAINS = 1024


def _between(low: float, high: float, convention: str) -> Any:
    return AfterValidator(Limits(low, high, convention).check)


_MASS = Limits(1e4, 1e8, "solar masses, in the detector frame")
_RATIO = Limits(0.05, 1, "the lighter mass over the heavier")
_SPIN = Limits(-0.999, 0.999, "dimensionless, along the orbital momentum")
_DISTANCE = Limits(10, 1e7, "Mpc")
_INCLINATION = Limits(0, math.pi, "radians")
_LATITUDE = Limits(-math.pi / 2, math.pi / 2, "radians")
_TURN = Limits(-2 * math.pi, 2 * math.pi, "radians", widest=2 * math.pi)
_HALF_TURN = _TURN._replace(widest=math.pi)
_TIME = Limits(-1e9, 1e9, "seconds of mission time")
_WHEN = AfterValidator(_TIME.check)
Pair = tuple[Number, Number]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _choices_in_any_case(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[str(info.field_name)].annotation
        words = {word.lower(): word for word in choices(kind) if isinstance(word, str)}
        return words.get(value.lower(), value) if isinstance(value, str) else value


def _orbits(value: Any) -> str | tuple[str, ...]:
    names = value if isinstance(value, list | tuple) else [value]
    if not (names and all(isinstance(name, str | Path) for name in names)):
        raise ValueError("must be a name, a path, or a list of three OEM files")
    return tuple(map(str, names)) if names is value else str(value)


class DataSettings(Section):
    band: Annotated[Pair, _between(2e-5, 0.045, "Hz")] = (1e-4, 0.029)
    """The frequencies to analyse (Hz)."""
    before_merger: Annotated[Number, _between(1800, 2_700_000, "seconds")] = 79_200.0
    """The window starts this long before the merger (s)."""
    after_merger: Annotated[Number, _between(-2_690_000, 86_400, "seconds")] = 7200.0
    """The window ends this long after it (s). Below zero, no later data are read; give --time."""
    channels: Literal["AE", "AET"] = "AE"
    """The TDI channels in the likelihood: "AE" or "AET"."""
    tdi_generation: Literal["from_file", 1.5, 2] = "from_file"  # type: ignore[valid-type]
    """1.5 or 2. Text tables and arrays need it."""
    orbits: Annotated[str | tuple[str, ...], PlainValidator(_orbits)] = "from_file"
    """For data without orbits: "keplerian", "equal_armlength", a file, or three OEM files."""

    @model_validator(mode="after")
    def _window_and_band_are_wide_enough(self) -> Self:
        (low, high), duration = self.band, self.before_merger + min(self.after_merger, 0)
        if duration < 1800:
            raise ValueError("before_merger must start the window 1800 s or more before its end")
        if high < 2 * low or (high - low) * duration < 10:
            raise ValueError("band must span an octave, and be 10 / before_merger Hz wide or more")
        return self


class NoiseSettings(Section):
    model: Literal["estimated", "analytic", "from_file", "table"] = "estimated"
    """The spectrum: "estimated", "analytic", Mojito's estimates "from_file", or your "table"."""
    levels: Literal["from_file"] | NoiseLevels = "from_file"
    """The analytic instrument: "mojito", or "ldc", which simulations and tables have by default."""
    table: str = ""
    """A text file: frequency (Hz), then the one-sided spectral density of A and E, or of each."""
    learn: Literal["nothing", "glitches", "off_source"] = "nothing"
    """What the flow learns: "glitches" as set below, or the file's "off_source" stretches."""
    glitch_probability: Annotated[Number, _between(0.01, 1, "a probability")] = 0.5
    """The chance of one weak test-mass kick near the merger."""
    glitch_snr: Annotated[Pair, _between(1, 100, "SNR")] = (4.0, 40.0)
    """Its SNR, log-uniform."""
    glitch_duration: Annotated[Pair, _between(1, 1000, "seconds")] = (5.0, 200.0)
    """Its rise and fall time (s), log-uniform."""
    glitch_time: Annotated[Pair, _between(-20_000, 5000, "seconds after the merger")] = (
        -1500.0,
        300.0,
    )
    """Its start, in seconds after the merger, uniform."""

    @model_validator(mode="after")
    def _table_goes_with_its_model(self) -> Self:
        if (self.model == "table") != bool(self.table):
            raise ValueError('needs both model = "table" and table = "FILE", or neither')
        return self


def _isotropic(name: str) -> Entry:
    return Entry(*ISOTROPIC[name])


def _time_entry(value: Any) -> Entry | str:
    return value if value == "any" else read_entry(_TIME, ("uniform",), value)


def _entry(limits: Limits, *shapes: Shape) -> Any:
    return PlainValidator(partial(read_entry, limits, shapes))


class PriorSettings(Section):
    chirp_mass: Annotated[Entry, _entry(_MASS, "log_uniform", "uniform")] = Entry(
        5e4, 2e7, "log_uniform"
    )
    """Detector frame (solar masses). Each entry is a fixed value, [low, high], or such a table."""
    mass_ratio: Annotated[Entry, _entry(_RATIO, "uniform", "log_uniform")] = Entry(
        0.1, 1.0, "uniform"
    )
    """The lighter mass over the heavier: "uniform" or "log_uniform"."""
    chi_1: Annotated[Entry, _entry(_SPIN, "uniform")] = Entry(-0.99, 0.99, "uniform")
    """The heavier body's spin along the orbital momentum."""
    chi_2: Annotated[Entry, _entry(_SPIN, "uniform")] = Entry(-0.99, 0.99, "uniform")
    """The lighter body's spin."""
    luminosity_distance: Annotated[
        Entry, _entry(_DISTANCE, "uniform", "log_uniform", "comoving_volume")
    ] = Entry(1e3, 2.5e5, "uniform")
    """Mpc: "uniform", "log_uniform" or "comoving_volume"."""
    inclination: Annotated[Entry, _entry(_INCLINATION, "sine", "uniform")] = _isotropic(
        "inclination"
    )
    """Radians: "sine", which is isotropic, or "uniform"."""
    polarization: Annotated[Entry, _entry(_HALF_TURN, "uniform")] = _isotropic("polarization")
    """Radians, over at most π."""
    phase: Annotated[Entry, _entry(_TURN, "uniform")] = _isotropic("phase")
    """Radians, over at most 2π."""
    ecliptic_longitude: Annotated[Entry, _entry(_TURN, "uniform")] = _isotropic(
        "ecliptic_longitude"
    )
    """Radians, over at most 2π. A range across zero starts below it."""
    ecliptic_latitude: Annotated[Entry, _entry(_LATITUDE, "cosine", "uniform")] = _isotropic(
        "ecliptic_latitude"
    )
    """Radians: "cosine", which is isotropic, or "uniform"."""
    coalescence_time: Annotated[Entry | Literal["any"], PlainValidator(_time_entry)] = "any"
    """At the barycentre (s), or "any" time in the file."""


class NetworkSettings(Section):
    design: Design = "located"
    """The flow: "located" has a location layer. "observed" and "physical" are plain MAFs."""
    pca_tolerance: Annotated[Number, _between(1e-4, 1, "noise units")] = 0.02
    """The residual that the PCA may leave, in noise units."""
    location_degree: Annotated[Whole, _between(1, HIGHEST_DEGREE, "a degree")] = 6
    """The degree of the location layer's polynomial in the masses and spins."""
    location_width: Annotated[Whole, _between(4, 1024, "units")] = 64
    """Hidden units in each layer of the location layer's perceptron."""
    flow_blocks: Annotated[Whole, _between(1, 16, "MADEs")] = 3
    """MADEs in the flow."""
    flow_width: Annotated[Whole, _between(4, 1024, "units")] = 64
    """Hidden units in each layer of a MADE."""
    depth: Annotated[Whole, _between(1, 8, "layers")] = 2
    """Hidden layers in each network."""


class TrainingSettings(Section):
    simulations: Annotated[Whole, _between(1024, 50_000, "sources")] = 4096
    """New sources in each round."""
    max_rounds: Annotated[Whole, _between(1, 20, "rounds")] = 8
    """Rounds stop as soon as the checks pass, or after this many."""
    prior_simulations: Annotated[Whole, _between(1024, 200_000, "sources")] = 22_000
    """For `merganser train`: sources from the prior. One in eleven is held out for validation."""
    length: Annotated[Whole, _between(1, 1000, "a factor")] = 1
    """Multiplies the epochs of every network that is trained."""


def _chain_count(value: Any) -> int | str:
    if value != "auto" and not (type(value) is int and 16 <= value <= MOST_CHAINS):
        raise ValueError(f'must be "auto", or from 16 to {MOST_CHAINS} chains')
    return value


class SamplerSettings(Section):
    chains: Annotated[int | Literal["auto"], PlainValidator(_chain_count)] = "auto"
    """Independent chains. "auto" is 64, or on a GPU more for more effective samples."""
    effective_samples: Annotated[Whole, _between(100, 200_000, "samples")] = 10_000
    """The effective sample size that every parameter must reach."""


class SourceSettings(Section):
    chirp_mass: Annotated[Number, AfterValidator(_MASS.check)]
    mass_ratio: Annotated[Number, AfterValidator(_RATIO.check)]
    chi_1: Annotated[Number, AfterValidator(_SPIN.check)]
    chi_2: Annotated[Number, AfterValidator(_SPIN.check)]
    luminosity_distance: Annotated[Number, AfterValidator(_DISTANCE.check)]
    inclination: Annotated[Number, AfterValidator(_INCLINATION.check)]
    polarization: Annotated[Number, AfterValidator(_TURN.check)]
    phase: Annotated[Number, AfterValidator(_TURN.check)]
    ecliptic_longitude: Annotated[Number, AfterValidator(_TURN.check)]
    ecliptic_latitude: Annotated[Number, AfterValidator(_LATITUDE.check)]
    coalescence_time: Annotated[Number, _WHEN]


class GlitchSettings(Section):
    point: Annotated[str, Field(pattern="^(tm|readout)_(12|23|31|21|32|13)$")]
    time: Annotated[Number, _WHEN]
    rise: Annotated[Number, _between(0.1, 1e5, "seconds")]
    fall: Annotated[Number, _between(0.1, 1e5, "seconds")]
    level: Number


class GapSettings(Section):
    start: Annotated[Number, _WHEN]
    duration: Annotated[Number, _between(0, 1e9, "seconds")]


#: What `merganser config` shows for each list of tables.
EXAMPLES: dict[str, Section] = {
    "sources": SourceSettings(
        chirp_mass=8e5,
        mass_ratio=0.5,
        chi_1=0.3,
        chi_2=-0.2,
        luminosity_distance=3e4,
        inclination=1.0,
        polarization=0.4,
        phase=2.0,
        ecliptic_longitude=3.5,
        ecliptic_latitude=0.3,
        coalescence_time=259_200.0,
    ),
    "glitches": GlitchSettings(point="tm_12", time=250_000.0, rise=10.0, fall=11.0, level=2.2e-11),
    "gaps": GapSettings(start=200_000.0, duration=25_200.0),
}


class SimulationSettings(Section):
    start: Annotated[Number, _WHEN] = 0.0
    """For `merganser simulate`: the mission time of the first sample (s)."""
    duration: Annotated[Number, _between(3600, 7e7, "seconds")] = 345_600.0
    """The length of the file (s)."""
    cadence: Annotated[Number, _between(0.25, 60, "seconds")] = 5.0
    """The time between samples (s)."""
    tdi_generation: Literal[1.5, 2] = 2  # type: ignore[valid-type]
    """2 gives the Spritz layout and noise, 1.5 Sangria's."""
    orbits: OrbitModel = "keplerian"
    """Spritz has "keplerian" orbits, Sangria "equal_armlength"."""
    foreground_years: Annotated[Number, _between(0, 10, "years")] = 0.0
    """Add the Galactic foreground that is left after this many years of data; 0 for none."""
    sources: Annotated[tuple[SourceSettings, ...], Field(max_length=1000)] = ()
    """One such table for each source. Angles are in radians, the time at the barycentre."""
    glitches: Annotated[tuple[GlitchSettings, ...], Field(max_length=100_000)] = ()
    """A step of `level` in a test mass's velocity (tm_ij, m/s) or a readout (readout_ij, m)."""
    gaps: Annotated[tuple[GapSettings, ...], Field(max_length=100_000)] = ()
    """Times (s) to fill with NaN."""


class CalibrationSettings(Section):
    effective_samples: Annotated[Whole, _between(100, 200_000, "samples")] = 1000
    """For `merganser calibrate`: the effective sample size of each run."""
    chains: Annotated[Whole, _between(16, MOST_CHAINS, "chains")] = 32
    """Its independent chains."""
    gaps_per_day: Annotated[Number, _between(0, 5, "gaps")] = 0.0
    """The mean number of gaps, at random times."""
    gap_duration: Annotated[Pair, _between(5, 1e5, "seconds")] = (300.0, 25_200.0)
    """Their length (s), log-uniform."""
    glitches_per_day: Annotated[Number, _between(0, 20, "glitches")] = 0.0
    """The mean number of test-mass kicks, at random times."""
    glitch_level: Annotated[Pair, _between(1e-16, 1e-8, "m/s")] = (2e-13, 3e-11)
    """Their step in velocity (m/s), log-uniform and of either sign."""
    glitch_duration: Annotated[Pair, _between(1, 1e4, "seconds")] = (5.0, 300.0)
    """Their rise time and their fall time (s), each log-uniform."""


def _waveform(value: Any) -> str:
    names = {name.lower(): name for name in ["auto", *waveform_names()]}
    if not (isinstance(value, str) and value.lower() in names):
        raise ValueError(f"must be auto, {', '.join(WAVEFORMS)} or another of LAL's approximants")
    return names[value.lower()]


class Settings(Section):
    """The whole of a TOML configuration."""

    format_version: Literal[1] = 1
    """The version of this file's format."""
    seed: Annotated[Whole, _between(0, 2**63 - 1, "a whole number")] = 0
    """Seeds every random draw."""
    waveform: Annotated[str, PlainValidator(_waveform)] = "auto"
    """A LAL approximant. "auto" weighs IMRPhenomD, HM, XAS, XHM and THM by their evidence."""
    likelihood: Likelihood = "neural"
    """What the chains sample: "neural", or "exact" for the slower classical baseline."""
    model: str = ""
    """A file from `merganser train` to use in place of training. It sets the defaults."""
    device: Device = "auto"
    """Where JAX computes: "cpu", "gpu", or "auto" for a GPU if there is one."""
    merger: Literal["loudest", "all"] | Annotated[Number, _WHEN] = "loudest"
    """Which merger: "loudest", "all", or the one within two hours of this mission time (s)."""
    data: DataSettings = DataSettings()
    noise: NoiseSettings = NoiseSettings()
    prior: PriorSettings = PriorSettings()
    network: NetworkSettings = NetworkSettings()
    training: TrainingSettings = TrainingSettings()
    sampler: SamplerSettings = SamplerSettings()
    simulation: SimulationSettings = SimulationSettings()
    calibration: CalibrationSettings = CalibrationSettings()

    @model_validator(mode="after")
    def _an_early_end_needs_a_time(self) -> Self:
        if self.data.after_merger < 0 and isinstance(self.merger, str):
            raise ValueError("[data] after_merger below zero needs the merger's --time")
        return self

    @model_validator(mode="after")
    def _learned_noise_needs_the_flow(self) -> Self:
        if self.likelihood == "exact" and self.noise.learn != "nothing":
            raise ValueError('[noise] learn has no exact likelihood: use likelihood = "neural"')
        if self.network.design != "located" and self.noise.learn != "nothing":
            raise ValueError('[noise] learn needs [network] design = "located"')
        return self
