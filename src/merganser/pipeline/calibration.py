"""Injection campaigns: the whole main job, blind, on sources drawn from the prior."""

import json
import time
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.constants import day as DAY

from merganser.data.recording import Recording
from merganser.data.segment import Segment
from merganser.detection.iterative_subtraction import IterativeSubtraction
from merganser.detection.matched_filter import MatchedFilter
from merganser.errors import InputError
from merganser.inference.findings import Findings
from merganser.inference.rank_statistics import truth_ranks
from merganser.lisa.glitch import TEST_MASSES
from merganser.lisa.instrument import TO_AET
from merganser.lisa.noise import Spectrum
from merganser.lisa.source import Source
from merganser.lisa.waveform import Waveform
from merganser.output.campaign import Record, calibration_plot, summarise_campaign
from merganser.output.events import as_json
from merganser.output.folder import claimed, remove, staged
from merganser.output.summary import summarise
from merganser.pipeline.cluster import Cluster, workers
from merganser.pipeline.configuration import Config, load_settings, to_toml
from merganser.pipeline.loading import detections_of, families_of, prior_of, search_prior_of
from merganser.pipeline.planning import Planner
from merganser.pipeline.searching import find_events, wanted_merger
from merganser.pipeline.settings import GapSettings, GlitchSettings, Settings, SimulationSettings
from merganser.pipeline.simulation import draw_streams, setting_of, waveform_of
from merganser.progress import Progress, silent
from merganser.runtime import computing

FILES = ("calibration.png", "calibration.json")
MOST_INJECTIONS = 100_000
KEPT = ("verdict", "reasons", "snr", "importance_efficiency", "effective_sample_size", "rounds")


def calibrate(
    out: str | Path,
    *,
    injections: int = 100,
    config: Config = None,
    waveform: str | None = None,
    model: str | Path | None = None,
    device: str | None = None,
    seed: int | None = None,
    cluster: Cluster = None,
    force: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Run a campaign in `out`, and return what its `calibration.json` holds.

    The same call resumes an interrupted campaign, and a larger `injections` extends one. `force`
    starts afresh.

    >>> calibrate("runs/campaign", injections=200, seed=1)["combined_p_value"]
    """
    settings = load_settings(config, waveform=waveform, model=model, device=device, seed=seed)
    out = Path(out)
    _check(settings, injections)
    with computing(settings.device):
        prepare(settings)
    with claimed(out), computing(settings.device), workers(cluster, settings.device) as spread:
        _adopt(out, settings, injections, force)
        paths = [_record_path(out, number) for number in range(injections)]
        due = [number for number, path in enumerate(paths) if not path.exists()]
        progress("injections", 1 - len(due) / injections)
        for done, (index, record) in enumerate(spread(partial(run_injection, settings), due), 1):
            with staged((path := paths[due[index]]).parent, [path.name], force=False) as files:
                files[path.name].write(as_json(record))
            progress("injections", 1 - (len(due) - done) / injections)
        summary = summarise_campaign([json.loads(path.read_text()) for path in paths])
        with staged(out, FILES, force=True) as files:
            calibration_plot(summary).savefig(files[FILES[0]], format="png", dpi=100)
            files[FILES[1]].write(as_json(summary))
    return summary


@lru_cache(maxsize=1)
def prepare(settings: Settings) -> MatchedFilter:
    """The template bank. Settings that no injection could run under are refused here."""
    (span, instrument), rng = setting_of(settings), np.random.default_rng(0)
    noise = draw_streams([], settings.simulation, span, instrument, waveform_of(settings), rng)
    recording = Recording(span, TO_AET @ noise["obs"], instrument).decimated()
    Planner.checked(detections := detections_of(recording, settings), settings)
    prior = search_prior_of(settings.prior, (span.start, span.end))
    return IterativeSubtraction(detections, prior).filter


def run_injection(settings: Settings, number: int) -> Record:
    """One source and its noise depend on the seed and its number alone."""
    bank = prepare(settings)
    started, rng = time.perf_counter(), np.random.default_rng([settings.seed, number])
    span, instrument = setting_of(settings)
    drawn = prior_of(settings.prior, (span.start, span.end)).draws(1, rng)
    truth = Source(**{name: values.item() for name, values in drawn.items()})
    # The family is one more parameter, with the prior that the analysis gives it.
    recipe, families = _with_artefacts(settings, rng), families_of(settings)
    waveform = families[rng.spawn(1)[0].integers(len(families))]
    streams = draw_streams([truth], recipe, span, instrument, waveform, rng)
    recording = Recording(span, TO_AET @ streams["obs"], instrument).decimated()
    signal = Recording(span, TO_AET @ (streams["sky"] + 0 * streams["obs"]), instrument)
    try:
        outcome = _analyse_blind(recording, settings, bank, truth, waveform)
    except Exception as error:  # A crash is a failure like any other, and must not end the rest.
        outcome = dict.fromkeys(KEPT) | {"verdict": "failed", "reasons": [repr(error)], "ranks": {}}
    return {
        "injection": number,
        "truth": truth._asdict(),
        "true_waveform": waveform.name,
        "true_snr": _snr(signal, truth, settings),
        **outcome,
        "wall_seconds": time.perf_counter() - started,
    }


def _analyse_blind(
    recording: Recording, settings: Settings, bank: MatchedFilter, truth: Source, family: Waveform
) -> Record:
    """The truth is used only to rank it, once the posterior exists."""
    size = settings.calibration.model_dump(include={"effective_samples", "chains"})
    settings = settings.model_copy(update={"sampler": settings.sampler.model_copy(update=size)})
    detections = detections_of(recording, settings)
    best_snr = find_events(detections, settings, silent, bank).best_snr
    findings, ranks, waveform = Findings([]), {}, None
    if merger := wanted_merger(detections, settings):
        job, place = Planner.checked(detections, settings).job_around(merger)
        task, findings = job.tasks[place], job.analyse(silent)[place]
        waveform = (findings.fit or merger.fit).waveform
        if findings.posterior:
            fitting = task.plan.prior, task.segment, family
            ranks = truth_ranks(truth, findings.posterior.draws, *fitting)
    summary = summarise(findings, best_snr)
    failed = {name: x["value"] for name, x in summary["checks"].items() if not x["passed"]}
    extra: Record = {"failed_checks": failed, "stopped_by": findings.stopped_by}
    extra |= {"waveform": waveform and waveform.name, "ranks": ranks}
    return {key: summary[key] for key in KEPT} | extra


def _snr(signal: Recording, truth: Source, settings: Settings) -> float:
    """In the window, under the instrument's noise alone."""
    options, merger = settings.data, float(truth.coalescence_time)
    window = signal.between(merger - options.before_merger, merger + options.after_merger)
    if window.missing.all():
        return 0.0
    return float(np.linalg.norm(Segment(window, options.band, Spectrum(signal.instrument)).white))


def _with_artefacts(settings: Settings, rng: np.random.Generator) -> SimulationSettings:
    recipe, rates = settings.simulation, settings.calibration

    def times(per_day: float) -> list[float]:
        count = rng.poisson(per_day * recipe.duration / DAY)
        return (recipe.start + recipe.duration * rng.random(count)).tolist()

    def log_uniform(limits: tuple[float, float]) -> float:
        return float(np.exp(rng.uniform(*np.log(limits))))

    gaps = [
        GapSettings(start=start, duration=log_uniform(rates.gap_duration))
        for start in times(rates.gaps_per_day)
    ]
    glitches = [
        GlitchSettings(
            point=str(rng.choice(TEST_MASSES)),
            time=onset,
            rise=log_uniform(rates.glitch_duration),
            fall=log_uniform(rates.glitch_duration),
            level=log_uniform(rates.glitch_level) * float(rng.choice([-1, 1])),
        )
        for onset in times(rates.glitches_per_day)
    ]
    return recipe.model_copy(
        update={"gaps": (*recipe.gaps, *gaps), "glitches": (*recipe.glitches, *glitches)}
    )


def _check(settings: Settings, injections: int) -> None:
    if not 1 <= injections <= MOST_INJECTIONS:
        raise InputError(f"--injections must be from 1 to {MOST_INJECTIONS:,}, not {injections}.")
    if settings.simulation.sources:
        raise InputError(
            "A campaign draws its sources from [prior]. Remove [[simulation.sources]]."
        )
    if settings.merger != "loudest":
        raise InputError('A campaign searches blind. Set merger = "loudest".')


def _adopt(out: Path, settings: Settings, injections: int, force: bool) -> None:
    """Make sure that `out` is new, or holds a part of this very campaign."""
    stored, records = out / "calibration.toml", list(out.glob("injections/[0-9]*.json"))
    if force:
        remove(out, [*(f"injections/{path.name}" for path in records), *FILES])
    elif stored.is_file() and load_settings(stored, device=settings.device) != settings:
        raise InputError(
            f"{out} holds a campaign with other settings. Resume it with --config {stored}, "
            "choose another --out, or replace it with --force."
        )
    elif not stored.is_file() and (records or any((out / name).exists() for name in FILES)):
        raise InputError(f"{out} holds other results. Choose another --out, or use --force.")
    elif _record_path(out, injections).exists():
        raise InputError(
            f"{out} already holds {len(records)} injections. Ask for at least as many."
        )
    with staged(out, [stored.name], force=True) as files:
        files[stored.name].write(to_toml(settings).encode())


def _record_path(out: Path, number: int) -> Path:
    return out / "injections" / f"{number:06d}.json"
