"""Verified posteriors of LISA massive black hole binaries, from a neural likelihood.

Names load on first use, so that importing merganser does not import JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from merganser.errors import InputError
    from merganser.inference.own_simulator import OwnSimulator
    from merganser.output import plots
    from merganser.output.model_file import load_model
    from merganser.output.result import Result, load_result
    from merganser.pipeline.calibration import calibrate
    from merganser.pipeline.configuration import config
    from merganser.pipeline.exporting import export
    from merganser.pipeline.inference import infer
    from merganser.pipeline.searching import search
    from merganser.pipeline.simulation import simulate
    from merganser.pipeline.training import train
    from merganser.surrogate.model import Model
    from merganser.surrogate.waveform_emulator import WaveformEmulator

__all__ = [
    "InputError",
    "Model",
    "OwnSimulator",
    "Result",
    "WaveformEmulator",
    "calibrate",
    "config",
    "export",
    "infer",
    "load_model",
    "load_result",
    "plots",
    "search",
    "simulate",
    "train",
]

_HOMES = {
    "InputError": "errors",
    "Model": "surrogate.model",
    "OwnSimulator": "inference.own_simulator",
    "Result": "output.result",
    "WaveformEmulator": "surrogate.waveform_emulator",
    "calibrate": "pipeline.calibration",
    "config": "pipeline.configuration",
    "export": "pipeline.exporting",
    "infer": "pipeline.inference",
    "load_model": "output.model_file",
    "load_result": "output.result",
    "search": "pipeline.searching",
    "simulate": "pipeline.simulation",
    "train": "pipeline.training",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("merganser.output.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'merganser' has no attribute {name!r}")
    return getattr(import_module(f"merganser.{_HOMES[name]}"), name)
