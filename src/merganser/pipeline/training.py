"""Training one model on a whole prior."""

import hashlib
import shutil
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import jax
import numpy as np

from merganser.data.recording import Recording, decimation
from merganser.data.screening import usable_band
from merganser.data.segment import Segment
from merganser.errors import InputError
from merganser.likelihood.simulator import Simulated, Simulator
from merganser.lisa.noise import Spectrum
from merganser.lisa.signal import Span
from merganser.output.folder import claimed, new_file, staged, writing_in
from merganser.output.model_file import save_model
from merganser.output.trees import restore, store
from merganser.parallel import Spread
from merganser.pipeline.cluster import Cluster, workers
from merganser.pipeline.configuration import Config, load_settings, to_toml
from merganser.pipeline.limits import Entry
from merganser.pipeline.loading import (
    effort_of,
    families_of,
    orbits_of,
    population_of,
    prior_of,
    spectrum_of,
)
from merganser.pipeline.settings import Settings
from merganser.pipeline.simulation import setting_of, waveform_of
from merganser.progress import Progress, silent
from merganser.runtime import computing
from merganser.surrogate.adaptation import narrows
from merganser.surrogate.amortized import frame_prior, learn_prior, simulate_prior
from merganser.surrogate.waveform_emulator import WaveformEmulator

BATCH = 2000
#: A merger reaches the constellation within this of its time at the barycentre (s).
LONGEST_TRAVEL = 600.0
WIDEST_TIME_RANGE = 14_000.0  # s
#: The simulations depend on these settings alone.
SIMULATION_KEYS = {"seed", "waveform", "data", "prior", "simulation", "noise"}


def train(
    out: str | Path,
    *,
    config: Config = None,
    keep: str | Path | None = None,
    waveform: str | None = None,
    cluster: Cluster = None,
    device: str | None = None,
    seed: int | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write a model of the configuration's `[prior]` to `out`, and return its size and its error.

    Simulations and checkpoints go to the folder `keep`, from which the same call resumes and others
    reuse the simulations. Without one they go beside `out`, until the model is written.

    >>> train("narrow.h5", config="narrow.toml")["median_residual_snr2"]
    """
    started, out = time.perf_counter(), Path(out)
    settings = _resolved(load_settings(config, waveform=waveform, device=device, seed=seed))
    folder = Path(keep) if keep else out.with_name(f"{out.name}.unfinished")
    segment, rng = _empty_window(settings), np.random.default_rng(settings.seed)
    prior = prior_of(settings.prior, (segment.span.start, segment.span.end))
    with ExitStack() as until_written, new_file(out, force) as file, computing(settings.device):
        _refuse_other_simulations(folder, settings)
        progress("nodes", 0.0)
        simulator, basis, resolves = frame = frame_prior(segment, prior, waveform_of(settings))
        if not (resolves or narrows(settings.network.design, settings.noise.learn != "nothing")):
            raise InputError(
                "The prior is too wide for a plain flow, or for learned noise. Narrow [prior] "
                "chirp_mass or coalescence_time, or [data] before_merger."
            )
        until_written.enter_context(claimed(folder))
        with workers(cluster, settings.device) as spread:
            simulated = _simulations(folder, simulator, settings, spread, progress)
        progress("train", 0.0)
        population, arrival = population_of(settings.noise), basis.nodes.reference.arrival
        noise = population.draws(segment, basis, arrival, rng) if population else None
        checkpoints = (
            folder / f"checkpoints-{hashlib.sha256(to_toml(settings).encode()).hexdigest()[:12]}"
        )
        architecture = replace(effort_of(settings).architecture, checkpoints=checkpoints)
        with writing_in(checkpoints):
            model = learn_prior(frame, simulated, architecture, noise, rng)
        progress("check", 0.0)
        errors = WaveformEmulator(model).errors()
        save_model(file, model, to_toml(settings))
    shutil.rmtree(checkpoints if keep else folder)
    return {
        "median_snr": float(np.median(np.linalg.norm(simulated.signal, axis=1))),
        "nodes": len(simulator.frequency),
        "rank": len(model.likelihood.summary),
        "median_residual_snr2": float(np.median(errors)),
        "largest_residual_snr2": float(errors.max()),
        "wall_seconds": time.perf_counter() - started,
    }


def _resolved(settings: Settings) -> Settings:
    """With the waveform named, and a `[simulation]` that holds the window, for `calibrate`."""
    times, recipe = settings.prior.coalescence_time, settings.simulation
    if not isinstance(times, Entry) or times.high - times.low > WIDEST_TIME_RANGE:
        raise InputError(
            "A model is trained for one epoch. Set [prior] coalescence_time to a time, or to a "
            f"range of at most {WIDEST_TIME_RANGE:.0f} s."
        )
    if settings.model or settings.likelihood == "exact" or settings.noise.learn == "off_source":
        raise InputError(
            'Training takes no model, no likelihood = "exact" and no [noise] learn = "off_source". '
            "Remove it."
        )
    if settings.data.after_merger < 0:
        raise InputError("A model's window holds the merger. Set [data] after_merger to 0 or more.")
    start, end = _window(settings)
    if not recipe.start <= start < end <= recipe.start + recipe.duration:
        duration = max(recipe.duration, end - start)
        first = recipe.cadence * np.floor((start + end - duration) / 2 / recipe.cadence)
        recipe = recipe.model_copy(update={"start": float(first), "duration": duration})
    named = {"waveform": families_of(settings)[0].name, "simulation": recipe}
    return settings.model_copy(update=named)


def _window(settings: Settings) -> tuple[float, float]:
    """It holds the window of every merger in the prior."""
    times, options = settings.prior.coalescence_time, settings.data
    assert isinstance(times, Entry)
    start, end = times.low - options.before_merger, times.high + options.after_merger
    return start - LONGEST_TRAVEL, end + LONGEST_TRAVEL


def _empty_window(settings: Settings) -> Segment:
    (start, end), (span, instrument) = _window(settings), setting_of(settings)
    orbits = orbits_of(settings.data.orbits) or instrument.orbits
    instrument = replace(instrument, orbits=orbits.during(start, end))
    cadence, channels = span.cadence * decimation(span.cadence)[0], len(settings.data.channels)
    span = Span(start, cadence, round((end - start) / cadence))
    band = usable_band(settings.data.band, cadence)
    spectrum = spectrum_of(settings, instrument, band) or Spectrum(instrument)
    return Segment(
        Recording(span, np.zeros((3, span.size)), instrument), band, spectrum, (), channels
    )


def _refuse_other_simulations(folder: Path, settings: Settings) -> None:
    stored = folder / "simulations.toml"
    if stored.is_file():
        ours, theirs = settings, load_settings(stored)
        if other := [
            key for key in sorted(SIMULATION_KEYS) if getattr(ours, key) != getattr(theirs, key)
        ]:
            raise InputError(
                f"{folder} holds simulations with another {other[0]}. Use the settings in "
                f"{stored}, or choose another --keep."
            )
    elif folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        raise InputError(f"{folder} holds other files. Choose another --keep.")


def _simulations(
    folder: Path, simulator: Simulator, settings: Settings, spread: Spread, progress: Progress
) -> Simulated:
    """The batches that the folder lacks are made and stored first."""
    if not (folder / "simulations.toml").exists():
        with staged(folder, ["simulations.toml"], force=False) as files:
            files["simulations.toml"].write(to_toml(settings).encode())
    count = settings.training.prior_simulations
    paths = [folder / f"batch-{number:04d}.h5" for number in range(-(-count // BATCH))]
    missing = [number for number, path in enumerate(paths) if not _holds(path, simulator)]
    work = partial(simulate_prior, simulator, settings.seed, BATCH)
    for done, (index, batch) in enumerate(spread(work, missing)):
        progress("simulate", done / len(missing))
        name = paths[missing[index]].name
        with staged(folder, [name], force=True) as files, h5py.File(files[name], "w") as file:
            store(file, "simulated", batch)
            file["frequency"] = simulator.frequency

    def read(path: Path) -> Simulated:
        with h5py.File(path) as file:
            return restore(file["simulated"], Simulated)

    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *map(read, paths))


def _holds(path: Path, simulator: Simulator) -> bool:
    """Whether a batch is stored, on these very nodes."""
    if not path.exists():
        return False
    with h5py.File(path) as file:
        return np.array_equal(file["frequency"], simulator.frequency)
