"""Whole commands, from process start to exit, on every core."""

import json
import resource
import sys
import time
from pathlib import Path

import numpy as np
import tomli_w

import merganser
from benchmarks.measure import run_command, run_program

NARROW = Path(__file__).parents[1] / "examples/narrow-prior.toml"
USUAL = {
    "chirp_mass": 9e5,
    "mass_ratio": 0.62,
    "chi_1": -0.4,
    "chi_2": 0.55,
    "luminosity_distance": 6e4,
    "inclination": 0.85,
    "polarization": 2.3,
    "phase": 4.1,
    "ecliptic_longitude": 5.2,
    "ecliptic_latitude": -0.7,
    "coalescence_time": 3e5,
}
GLITCH = {"point": "tm_23", "time": 2.6e5, "rise": 20.0, "fall": 25.0, "level": 1e-11}
#: What each file changes in the source, and in the rest of the recipe.
INPUTS = {
    "usual": ({}, {}),
    "weak": ({"chirp_mass": 5.1e4, "luminosity_distance": 2.45e5, "inclination": 1.5}, {}),
    "loud": ({"luminosity_distance": 1.3e4}, {}),
    "light": ({"chirp_mass": 7e4}, {}),
    "heavy": ({"chirp_mass": 1.5e7}, {}),
    "a gap and a glitch": ({}, {"gaps": [{"start": 2.7e5, "duration": 9e3}], "glitches": [GLITCH]}),
    "ten times the file": ({}, {"start": -3e6, "duration": 3_456_000}),
    "twenty times the rate": ({}, {"cadence": 0.25}),
}
NAMED = "--waveform", "IMRPhenomD"
LARGER = {
    "window": {"data": {"before_merger": 792_000, "after_merger": 72_000}},
    "simulations": {"training": {"simulations": 40_960}},
    "draws": {"sampler": {"effective_samples": 100_000}},
}


def main_job(files: list[Path], scratch: Path) -> None:
    """With a cache of its own. The first file's first warm run follows only another file's."""
    cache = {"XDG_CACHE_HOME": str(scratch / "cache")}
    auto = "--waveform", "auto"
    _infer(f"{files[-1].stem}, first run ever", files[-1], scratch / "run", *auto, **cache)
    for file in files:
        _infer(file.stem, file, scratch / "run", *auto, **cache)
    _infer(f"{files[0].stem}, IMRPhenomD", files[0], scratch / "run", **cache)
    in_one_process(files, scratch)


def in_one_process(files: list[Path], scratch: Path) -> None:
    """Through the library, where a second file needs no imports and no tracing."""
    merganser.infer(files[-1], scratch / "run", force=True)
    start = time.perf_counter(), time.process_time()
    verdict = merganser.infer(files[0], scratch / "run", force=True).verdict
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    seconds = time.perf_counter() - start[0], time.process_time() - start[1]
    _row(f"`merganser.infer`, {files[0].stem}, a second call", *seconds, memory, verdict)


def other_inputs(scratch: Path) -> None:
    files = {}
    for name, (source, recipe) in INPUTS.items():
        config = {"simulation": recipe | {"sources": [USUAL | source]}}
        files[name] = merganser.simulate(scratch / f"{name}.h5", config=config, force=True)
        _infer(name, files[name], scratch / "run")
    for name, config in LARGER.items():
        (scratch / "larger.toml").write_text(tomli_w.dumps(config))
        data = files["ten times the file" if name == "window" else "usual"]
        _infer(f"ten times the {name}", data, scratch / "run", "--config", scratch / "larger.toml")
    _infer("usual, exact likelihood", files["usual"], scratch / "run", "--likelihood", "exact")
    data = higher_mode_file(scratch)
    _infer("usual, IMRPhenomHM", data, scratch / "run", "--waveform", "IMRPhenomHM")
    for name in ("usual", "ten times the file"):
        _row(f"`search`, {name}", *run_command("search", files[name]))
        out = "--out", scratch / "copy.h5", "--force"
        _row(f"`simulate`, {name}", *run_command("simulate", "--like", files[name], *out))
    _row("`export`", *run_command("export", scratch / "run", "--out", scratch / "draws.csv"))
    _row("`--help`", *run_command("--help"))
    _row("`--version`", *run_command("--version"))
    _row("Imports", *run_program(sys.executable, "-c", "from merganser import infer"))


def stored_model(spritz: Path, scratch: Path) -> None:
    """On the narrow prior. Each run is made twice, since its programs are of other shapes."""
    config, model, out = scratch / "narrow.toml", scratch / "narrow.h5", scratch / "run"
    for noise, lines in {"Gaussian": "", "learned": '[noise]\nlearn = "glitches"'}.items():
        config.write_text(NARROW.read_text() + lines)
        cost = run_command("train", "--config", config, "--out", model, "--force")
        _row(f"`train`, {noise} noise", *cost)
        for option, path in {"--model": model, "--config": config}.items():
            run_command("infer", spritz, "--out", out, "--force", *NAMED, option, path)
            _infer(f"{noise} noise, `{option}`", spritz, out, option, path)


def higher_mode_file(scratch: Path) -> Path:
    config = {"waveform": "IMRPhenomHM", "simulation": {"sources": [USUAL]}}
    return merganser.simulate(scratch / "higher.h5", config=config, force=True)


def _infer(name: str, data: Path, out: Path, *options: str | Path, **environment: str) -> None:
    """With IMRPhenomD, unless a later option names another waveform."""
    (out / "summary.json").unlink(missing_ok=True)
    cost = run_command("infer", data, "--out", out, "--force", *NAMED, *options, **environment)
    summary = json.loads((out / "summary.json").read_text())
    calls, writing = summary["simulator_calls"], summary["stage_seconds"]["write"]
    note = f"{summary['verdict']}, SNR {np.round(summary['snr']):.0f}, {calls:,} calls"
    _row(f"`infer`, {name}", *cost, f"{note}, {writing:.1f} s for files and plots")


def _row(job: str, seconds: float, cpu_seconds: float, memory: float, note: str = "") -> None:
    print(f"| {job} | {seconds:.1f} | {cpu_seconds:.1f} | {memory:.2f} | {note} |", flush=True)
