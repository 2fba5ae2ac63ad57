"""Refusing what a stored model does not cover."""

import numpy as np

from merganser.detection.detections import Detections
from merganser.errors import InputError
from merganser.output.model_file import load_model
from merganser.parameters.aligned_spin import SOURCE
from merganser.pipeline.configuration import settings_of_model
from merganser.pipeline.settings import Settings
from merganser.surrogate.model import Model

#: How far a spacecraft may lie from where the model has it, beside the others (light seconds).
ORBIT_TOLERANCE = 1e-3


def covering_model(settings: Settings, detections: Detections) -> Model | None:
    """The settings' model, if they name one, once it is known to suit them and the data."""
    if not settings.model:
        return None
    model = load_model(settings.model)
    if model.modes is not None:
        raise InputError(
            f"{settings.model} is from `infer`, and knows one merger alone. "
            "Give --model a file from `merganser train`."
        )
    if difference := _other_setting(settings) or _other_data(model, detections):
        raise InputError(
            f"{settings.model} was trained {difference}. Train a model that fits, or drop --model."
        )
    return model


def _other_setting(settings: Settings) -> str | None:
    trained = settings_of_model(settings.model)
    for name in SOURCE.names:
        ours, theirs = getattr(settings.prior, name), getattr(trained.prior, name)
        if ours == "any" or not theirs.low <= ours.low <= ours.high <= theirs.high:
            return f"with [prior] {name} = {theirs.as_toml()}, and this prior is wider"
        if (ours.shape == "fixed") != (theirs.shape == "fixed"):
            return f"with [prior] {name} free, so it cannot be fixed"
    for name in ("before_merger", "after_merger"):
        if not 0 <= getattr(settings.data, name) <= (most := getattr(trained.data, name)):
            return f"with [data] {name} of 0 to {most:g}"
    for name, ours, theirs in [
        ("waveform", settings.waveform, trained.waveform),
        ("likelihood", settings.likelihood, trained.likelihood),
        ("[data] band", settings.data.band, trained.data.band),
        ("[data] channels", settings.data.channels, trained.data.channels),
        ("[noise] learn", settings.noise.learn, trained.noise.learn),
    ]:
        if ours != theirs:
            return f"with {name} = {theirs}, not {ours}"
    return None


def _other_data(model: Model, detections: Detections) -> str | None:
    span, instrument = detections.residual.span, detections.residual.instrument
    times = model.prior["coalescence_time"]
    if instrument.generation != model.nodes.generation:
        return f"on TDI {model.nodes.generation}, and the data are TDI {instrument.generation}"
    if not np.isclose(span.cadence, cadence := model.nodes.span.cadence):
        return f"at a cadence of {cadence:g} s, and the data have {span.cadence:g} s"
    if times.high < span.start or times.low > span.end:
        return (
            f"for the epoch {times.low:.0f} to {times.high:.0f} s, and the data run from "
            f"{span.start:.0f} to {span.end:.0f} s"
        )
    time = model.nodes.reference.arrival
    ours, theirs = instrument.orbit(time - 1e4, time + 1e4), model.simulator.orbit
    if (offset := np.abs(ours.offsets(time) - theirs.offsets(time)).max()) > ORBIT_TOLERANCE:
        return f"on other orbits, whose spacecraft lie {offset:.2g} light seconds from the data's"
    return None
