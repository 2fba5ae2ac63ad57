"""Timing commands and functions, and printing the comparison."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np
import xarray as xr

from merganser.lisa.source import Source

PROGRAM = Path(sys.executable).with_name("merganser")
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


def seconds_each(function: Callable[[], object], items: int = 1, budget: float = 1.5) -> float:
    """The median time of a call over `items`, after a first call that may compile."""
    jax.block_until_ready(function())
    times = []
    while sum(times) < budget or len(times) < 3:
        start = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - start)
    return statistics.median(times) / items


def compare(work: str, ours: float, theirs: float, unit: str, target: float | None) -> None:
    """Print a row of the table. Both figures are costs, in `unit`."""
    goal = f"{target:g}×{'' if theirs / ours >= target else ', **missed**'}" if target else ""
    cells = work, f"{ours:.3g} {unit}", f"{theirs:.4g} {unit}", f"{theirs / ours:.3g}×", goal
    print("|", " | ".join(cells), "|", flush=True)


def posterior_draws(folder: Path) -> tuple[Source, Source]:
    """A run's draws in a random order, and the one that fits best."""
    tree = xr.load_datatree(folder / "posterior.nc")
    draws = Source(*(tree["posterior"][name].values.ravel() for name in Source._fields))
    best = int(tree["sample_stats"]["log_likelihood_ratio"].values.argmax())
    order = np.random.default_rng(0).permutation(len(draws.phase))
    return draws.take(order), draws.take(best)
