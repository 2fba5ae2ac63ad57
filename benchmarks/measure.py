"""Timing commands and functions, and printing the comparison."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np
import xarray as xr
from scipy.signal.windows import tukey

from benchmarks.timing import median_seconds
from merganser.data.formats import open_data
from merganser.lisa.noise import Spectrum
from merganser.lisa.source import Source

PROGRAM = Path(sys.executable).with_name("merganser")
#: BBHx does not window its templates, so its band starts above what the taper touches.
BAND, BEFORE, AFTER, TAPER = (8e-4, 0.029), 86_400, 7200, 3600
# A child's peak memory starts at its parent's, so a small process stands in between.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def run_program(*command: str | Path, **environment: str) -> tuple[float, float, float]:
    """Seconds from start to exit, CPU seconds, and the peak memory in GiB (on Linux)."""
    start, launcher = time.perf_counter(), [sys.executable, "-c", LAUNCHER]
    output = subprocess.check_output([*launcher, *command], env=os.environ | environment)
    cpu_seconds, kibibytes = map(float, output.split())
    return time.perf_counter() - start, cpu_seconds, kibibytes / 2**20


run_command = partial(run_program, PROGRAM)


def seconds_each(function: Callable[[], object], items: int = 1) -> float:
    return median_seconds(lambda: jax.block_until_ready(function()), items)


def compare(work: str, ours: float, theirs: float, unit: str, target: float | None) -> None:
    """Print a row of the table. Both figures are costs, in `unit`."""
    goal = f"{target:g}×{'' if theirs / ours >= target else ', **missed**'}" if target else ""
    cells = work, f"{ours:.3g} {unit}", f"{theirs:.4g} {unit}", f"{theirs / ours:.3g}×", goal
    print("|", " | ".join(cells), "|", flush=True)


def for_bbhx(data: Path, run: Path) -> dict:
    """The arguments of `peers.classical.Classical`: a run's window, under the analytic spectrum."""
    draws, best = posterior_draws(run)
    with open_data(data) as file:
        window = file.read(best.coalescence_time - BEFORE, best.coalescence_time + AFTER)
    span = window.span
    frequency = np.fft.rfftfreq(span.size, span.cadence)
    band = (BAND[0] <= frequency) & (frequency <= BAND[1])
    tapered = window.channels * tukey(span.size, 2 * TAPER / span.duration)
    return {
        "start": span.start,
        "second_generation": window.instrument.second_generation,
        "frequency": frequency[band],
        "data": span.cadence * np.fft.rfft(tapered)[:, band],
        "density": Spectrum(window.instrument)(frequency[band])[0],
        "best": np.rec.fromarrays(np.array(best)[:, None], names=Source._fields),
        "draws": np.rec.fromarrays(draws, names=Source._fields),
    }


def posterior_draws(folder: Path) -> tuple[Source, Source]:
    """A run's draws in a random order, and the one that fits best."""
    tree = xr.load_datatree(folder / "posterior.nc")
    draws = Source(*(tree["posterior"][name].values.ravel() for name in Source._fields))
    best = int(tree["sample_stats"]["log_likelihood_ratio"].values.argmax())
    order = np.random.default_rng(0).permutation(len(draws.phase))
    return draws.take(order), draws.take(best)
