"""The peers' sides of the benchmarks. Each runs in an environment of its own, without merganser."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]


def on_peer(environment: str, job: str, **arrays) -> dict[str, np.ndarray]:
    """Call `job`, a "module:function" of this package, in a process on the same cores."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "arrays.npz"), **arrays)
        python = ROOT / "build/peers" / environment / "bin/python"
        command = [python, "-m", __package__, job, path]
        subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
        with np.load(path) as results:
            return {name: values[()] for name, values in results.items()}
