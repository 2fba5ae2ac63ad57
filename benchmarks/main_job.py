"""Time `merganser infer` from process start to exit: first with an empty cache, then warm.

python -m benchmarks.main_job [FILE ...]
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import run_command

EXAMPLE = Path(__file__).parents[1] / "examples/spritz-style.h5"


def measure(data: Path, scratch: Path) -> str:
    cache, out = scratch / "cache", scratch / "run"
    compiled = len(list(cache.glob("merganser/*")))
    seconds, memory = run_command("infer", data, "--out", out, "--force", XDG_CACHE_HOME=str(cache))
    summary = json.loads((out / "summary.json").read_text())
    (out / "summary.json").unlink()
    stages = ", ".join(f"{name} {value:.1f}" for name, value in summary["stage_seconds"].items())
    return (
        f"{data.name}: {summary['verdict']}, {seconds:.1f} s, {memory:.2f} GiB, "
        f"{summary['simulator_calls']:,} simulator calls, "
        f"{len(list(cache.glob('merganser/*'))) - compiled} programs compiled\n    {stages}"
    )


if __name__ == "__main__":
    files = [Path(name) for name in sys.argv[1:]] or [EXAMPLE]
    with tempfile.TemporaryDirectory() as folder:
        print("cold", measure(files[-1], Path(folder)), flush=True)
        for file in files:
            print("warm", measure(file, Path(folder)), flush=True)
