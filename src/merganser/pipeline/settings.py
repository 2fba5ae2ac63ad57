"""Every setting, with its default, its limits and its meaning."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, Strict, model_validator

Number = Annotated[float, Strict()]
Whole = Annotated[int, Strict()]


def _between(low: float, high: float, convention: str) -> Any:
    """Refuse numbers outside [low, high], and pairs that do not rise, naming the convention."""

    def check(value: Any) -> Any:
        pair = isinstance(value, tuple)
        if not all(low <= number <= high for number in (value if pair else [value])):
            raise ValueError(f"must lie from {low:g} to {high:g} ({convention})")
        if pair and value[0] >= value[1]:
            raise ValueError("must be [low, high], with low below high")
        return value

    return AfterValidator(check)


_MASS = _between(1e4, 1e8, "solar masses, in the detector frame")
_RATIO = _between(0.05, 1, "the lighter mass over the heavier")
_SPIN = _between(-0.999, 0.999, "dimensionless, along the orbital momentum")
_DISTANCE = _between(10, 1e7, "Mpc")
_TURN = _between(-2 * math.pi, 2 * math.pi, "radians")
_TIME = _between(-1e9, 1e9, "seconds of mission time")
Pair = tuple[Number, Number]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class DataSettings(Section):
    band: Annotated[Pair, _between(2e-5, 0.045, "Hz")] = (1e-4, 0.029)
    """The frequencies to analyse (Hz)."""
    before_merger: Annotated[Number, _between(3600, 864_000, "seconds")] = 79_200.0
    """The window starts this long before the merger (s)."""
    after_merger: Annotated[Number, _between(600, 86_400, "seconds")] = 7200.0
    """The window ends this long after the merger (s)."""

    @model_validator(mode="after")
    def _band_is_wide_enough(self) -> Self:
        low, high = self.band
        if high < 2 * low or (high - low) * self.before_merger < 10:
            raise ValueError("band must span an octave, and be 10 / before_merger Hz wide or more")
        return self


class NoiseSettings(Section):
    model: Literal["analytic"] = "analytic"
    """The LDC's instrument noise: Spritz for TDI 2, Sangria for TDI 1.5."""


class PriorSettings(Section):
    chirp_mass: Annotated[Pair, _MASS] = (5e4, 2e7)
    """Detector frame (solar masses), uniform in its logarithm."""
    mass_ratio: Annotated[Pair, _RATIO] = (0.1, 1.0)
    """The lighter mass over the heavier, uniform."""
    chi_1: Annotated[Pair, _SPIN] = (-0.99, 0.99)
    """The heavier body's spin along the orbital momentum, uniform."""
    chi_2: Annotated[Pair, _SPIN] = (-0.99, 0.99)
    """The lighter body's spin, uniform."""
    luminosity_distance: Annotated[Pair, _DISTANCE] = (1e3, 2.5e5)
    """Mpc, uniform. Angles are isotropic, and the merger may be at any time in the file."""


class NetworkSettings(Section):
    pca_tolerance: Annotated[Number, _between(1e-4, 1, "noise units")] = 0.02
    """The residual that the PCA may leave, in noise units."""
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


class SamplerSettings(Section):
    chains: Annotated[Whole, _between(16, 1024, "chains")] = 128
    """Independent chains."""
    effective_samples: Annotated[Whole, _between(100, 200_000, "samples")] = 10_000
    """The effective sample size that every parameter must reach."""


class SourceSettings(Section):
    chirp_mass: Annotated[Number, _MASS]
    mass_ratio: Annotated[Number, _RATIO]
    chi_1: Annotated[Number, _SPIN]
    chi_2: Annotated[Number, _SPIN]
    luminosity_distance: Annotated[Number, _DISTANCE]
    inclination: Annotated[Number, _between(0, math.pi, "radians")]
    polarization: Annotated[Number, _TURN]
    phase: Annotated[Number, _TURN]
    ecliptic_longitude: Annotated[Number, _TURN]
    ecliptic_latitude: Annotated[Number, _between(-math.pi / 2, math.pi / 2, "radians")]
    coalescence_time: Annotated[Number, _TIME]


EXAMPLE_SOURCE = SourceSettings(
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
)


class SimulationSettings(Section):
    start: Annotated[Number, _TIME] = 0.0
    """For `merganser simulate`: the mission time of the first sample (s)."""
    duration: Annotated[Number, _between(3600, 7e7, "seconds")] = 345_600.0
    """The length of the file (s)."""
    cadence: Annotated[Number, _between(0.25, 60, "seconds")] = 5.0
    """The time between samples (s)."""
    tdi_generation: Literal[1.5, 2] = 2  # type: ignore[valid-type]
    """2 gives the Spritz layout and noise, 1.5 Sangria's."""
    orbits: Literal["keplerian", "equal_armlength"] = "keplerian"
    """Spritz has "keplerian" orbits, Sangria "equal_armlength"."""
    sources: Annotated[tuple[SourceSettings, ...], Field(max_length=1000)] = ()
    """One such table for each source. Angles are in radians, the time at the barycentre."""


class Settings(Section):
    """The whole of a TOML configuration."""

    format_version: Literal[1] = 1
    """The version of this file's format."""
    seed: Annotated[Whole, _between(0, 2**63 - 1, "a whole number")] = 0
    """Seeds every random draw."""
    waveform: Literal["IMRPhenomD"] = "IMRPhenomD"
    """The waveform model."""
    likelihood: Literal["neural", "exact"] = "neural"
    """What the chains sample: "neural", or "exact" for the slower classical baseline."""
    data: DataSettings = DataSettings()
    noise: NoiseSettings = NoiseSettings()
    prior: PriorSettings = PriorSettings()
    network: NetworkSettings = NetworkSettings()
    training: TrainingSettings = TrainingSettings()
    sampler: SamplerSettings = SamplerSettings()
    simulation: SimulationSettings = SimulationSettings()
