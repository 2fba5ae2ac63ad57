"""The CPU from the peak to a posterior, beside BBHx with Eryn."""

import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

import merganser
from benchmarks.measure import compare, for_bbhx, posterior_draws, seconds_each
from benchmarks.peers import on_peer

EFFECTIVE_SAMPLES = 10_000
BEFORE_THE_PEAK = ("read", "search", "refit", "write")


class Chain(NamedTuple):
    """What `peers.ensemble.chains` gives."""

    seconds: float
    calling: float
    calls: float
    effective_samples: float


def to_a_posterior(data: Path, run: Path, scratch: Path) -> None:
    """merganser runs in a new process, so that tracing and loading its compiled code count."""
    draws, ours = posterior_draws(run)[0], {}
    for likelihood in ("neural", "exact"):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            ours[likelihood] = pool.submit(_stages, data, scratch, likelihood).result()

    setting = for_bbhx(data, run) | {"effective_samples": EFFECTIVE_SAMPLES / 2}
    chains = on_peer("bbhx", "ensemble:chains", **setting)
    stock, tuned = Chain(*chains["stock"]), Chain(*chains["tuned"])
    slow, fast = (x.seconds * EFFECTIVE_SAMPLES / x.effective_samples for x in (stock, tuned))
    stages, summary = ours["neural"]
    sampling = stages["sample"] * EFFECTIVE_SAMPLES / summary["effective_sample_size"]
    compare(f"{data.stem}: sampling alone, for ESS 10,000", sampling, fast, "s", 10)
    model, costs = merganser.load_model(run / "model.h5"), {}
    positions = model.simulator.place(draws.take(np.arange(4096)))
    each = seconds_each(lambda: model.simulator(positions).log_likelihood, len(positions))
    for name, (stages, summary) in ours.items():
        total = sum(seconds for stage, seconds in stages.items() if stage not in BEFORE_THE_PEAK)
        calls, aims = summary["simulator_calls"], name == "neural"
        work, costs[name] = f"{data.stem}, {name} ({calls:,} calls)", (total - calls * each, calls)
        compare(f"{work}, against stock moves", total, slow, "s", 30 * aims)
        compare(f"{work}, against tuned moves", total, stock.seconds + fast, "s", 3 * aims)
    pilot, main = (np.array([x.seconds - x.calling, x.calls]) for x in (stock, tuned))
    costs["tuned moves"] = pilot + main * fast / tuned.seconds
    _break_even(data.stem, costs)


def _break_even(file: str, costs: dict) -> None:
    """From each path's seconds without its waveforms, and its calls."""
    fixed, calls = costs.pop("neural")
    for name, (their_fixed, their_calls) in costs.items():
        cost = max(1e6 * (fixed - their_fixed) / (their_calls - calls), 0)
        cells = (
            f"{fixed:.1f} s + {calls:,} calls",
            f"{their_fixed:.1f} s + {their_calls:,.0f} calls",
        )
        work = f"{file}: neural beats {name} from {cost:.0f} µs a waveform"
        print("|", " | ".join([work, *cells, "", ""]), "|", flush=True)


def _stages(data: Path, scratch: Path, likelihood: str) -> tuple[Counter, dict]:
    """The CPU seconds of each stage, and the summary."""
    seconds, last = Counter(), ["read", time.process_time()]

    def progress(stage: str, _: float) -> None:
        now = time.process_time()
        seconds[last[0]] += now - last[1]
        last[:] = stage, now

    result = merganser.infer(
        data, scratch, likelihood=likelihood, waveform="IMRPhenomD", force=True, progress=progress
    )
    assert result.verdict == "passed", result.summary["reasons"]
    return seconds, result.summary
