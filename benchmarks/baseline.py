"""Whole runs beside those of the baseline commit, whose warm time on the first file is the unit."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

import merganser
from benchmarks.commands import GLITCH, USUAL, higher_mode_file
from benchmarks.measure import run_program
from tests.support import ROOT, divergences

COMMIT = "465c341"
COMMAND = sys.executable, "-c", "from merganser.cli.commands import main; main()", "infer"
XHM = "--waveform", "IMRPhenomXHM"


def beside_the_baseline(files: list[Path], xhm: Path | None, scratch: Path) -> None:
    """Each side has a cache of its own, filled by runs on other files."""
    archive = subprocess.check_output(["git", "archive", COMMIT, "src"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as file:
        file.extractall(scratch)
    sides = {"now": ROOT / "src", "baseline": scratch / "src"}

    def infer(
        side: str, data: Path, *options: str, cache: str = ""
    ) -> tuple[float, merganser.Result]:
        out, folders = scratch / side, {"XDG_CACHE_HOME": str(scratch / "caches" / (cache or side))}
        command = *COMMAND, data, "--out", out, "--force", *options
        (out / "summary.json").unlink(missing_ok=True)
        seconds = run_program(*command, PYTHONPATH=str(sides[side]), **folders)[0]
        return seconds, merganser.load_result(out)

    recipe = {"simulation": {"sources": [USUAL], "glitches": [GLITCH]}}
    others = [merganser.simulate(scratch / "usual.h5", config=recipe), higher_mode_file(scratch)]
    for side in sides:
        for data in others:
            infer(side, data)
    unit = 0.0
    for data in files:
        every = ["--all"] * ("mergers" in data.stem)
        (now, ours), (before, theirs) = (infer(side, data, *every) for side in sides)
        unit = unit or before
        pairs = zip(ours.mergers or [ours], theirs.mergers or [theirs], strict=True)
        each = [divergences(x.posterior, y.posterior).values() for x, y in pairs if x.posterior]
        divergence = f", divergence {max(map(max, each)):.4f}" if each else ""
        _row(f"`{data.stem}`", now, f"{before:.1f}", unit, ours.verdict + divergence)

    other = merganser.simulate(scratch / "xhm.h5", config=recipe, waveform=XHM[1])
    infer("now", other, *XHM)
    xhm = xhm or merganser.simulate(scratch / "copy.h5", like=files[0], waveform=XHM[1])
    for name, cache in {"warm": "now", "first run ever": "empty"}.items():
        seconds, result = infer("now", xhm, *XHM, cache=cache)
        _row(f"IMRPhenomXHM, {name}", seconds, "", unit, result.verdict)


def _row(job: str, seconds: float, baseline: str, unit: float, note: str) -> None:
    print(f"| {job} | {seconds:.1f} | {baseline} | {seconds / unit:.2f} | {note} |", flush=True)
