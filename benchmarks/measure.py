"""The time and memory of one `merganser` command."""

import os
import subprocess
import sys
import time
from pathlib import Path

PROGRAM = Path(sys.executable).with_name("merganser")
# A child's peak memory starts at its parent's, so a small process stands in between.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run_command(*arguments: str | Path, **environment: str) -> tuple[float, float]:
    """Seconds from start to exit, and the peak memory in GiB (on Linux)."""
    start = time.perf_counter()
    command = [sys.executable, "-c", LAUNCHER, PROGRAM, *arguments]
    kibibytes = int(subprocess.check_output(command, env=os.environ | environment))
    return time.perf_counter() - start, kibibytes / 2**20
