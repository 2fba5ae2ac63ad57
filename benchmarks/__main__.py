"""Print the tables of docs/performance.md. Nothing else should run meanwhile."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"
#: These run beside a peer, on one core. The others are whole commands, on all.
WITH_PEERS = ("likelihoods", "flows", "sampling")
PARTS = ("main_job", "baseline", "stored_model", "other_inputs", *WITH_PEERS)


def with_peers(part: str, files: list[Path], scratch: Path) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    import merganser
    from benchmarks import commands, flows, likelihoods, sampling
    from merganser.runtime import computing

    def run(data: Path, waveform: str = "IMRPhenomD", **options: str) -> Path:
        out = scratch / data.stem
        return merganser.infer(data, out, waveform=waveform, force=True, **options).folder

    with computing():
        if part == "likelihoods":
            likelihoods.dominant_mode(files[0], run(files[0]))
            data = commands.higher_mode_file(scratch)
            likelihoods.higher_modes(data, run(data, waveform="IMRPhenomHM"))
        elif part == "flows":
            flows.plain_flows(run(files[0]))
        else:
            run(files[0], likelihood="exact")  # to fill the cache
            for data in files:
                sampling.to_a_posterior(data, run(data), scratch / "run")


def whole_commands(part: str, files: list[Path], scratch: Path) -> None:
    from benchmarks import baseline, commands

    if part == "baseline":
        folder, xhm = options.reference, None
        if folder:
            files += sorted(set(folder.glob("ldc/*.h5")) - set(files))
            xhm = next(folder.glob("mojito/xhm.h5"), None)
        baseline.beside_the_baseline(files, xhm, scratch)
    elif part == "main_job":
        commands.main_job(files, scratch)
    elif part == "stored_model":
        commands.stored_model(files[0], scratch)
    else:
        commands.other_inputs(scratch)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--reference", type=Path, help="Use its two clean files, not the examples.")
parser.add_argument("--only", choices=PARTS)
options = parser.parse_args()
if not options.only:
    # Each part has a process of its own, since JAX counts the cores once.
    for name in PARTS:
        subprocess.run(
            [sys.executable, "-m", __package__, *sys.argv[1:], "--only", name], check=True
        )
else:
    clean = [EXAMPLES / "spritz-style.h5", EXAMPLES / "sangria-style.h5"]
    if options.reference:
        clean = [options.reference / f"ldc/{name}.h5" for name in ("spritz-clean", "sangria-style")]
    beside = options.only in WITH_PEERS
    columns = "merganser | Peer | Ratio | Target" if beside else "Seconds | CPU seconds | GiB | Run"
    columns = "Seconds | Baseline | Units | Run" if options.only == "baseline" else columns
    print(f"\n| {options.only} | {columns} |\n|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        (with_peers if beside else whole_commands)(options.only, clean, Path(folder))
