"""Runs that are stopped, that meet a full disk, or that meet each other."""

import errno
import json
import os
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import merganser
from merganser.output.folder import claimed, new_file
from merganser.pipeline.run_folder import FILES
from tests import support

QUICK = {"waveform": "IMRPhenomD", "sampler": {"effective_samples": 1000, "chains": 32}}


class Interrupter:
    """A `Progress` that stops a run as it reaches a stage."""

    def __init__(self, last=None):
        self.last, self.stages = last, []

    def __call__(self, stage, _):
        if stage == self.last:
            raise KeyboardInterrupt
        self.stages.append(stage)


def visible(folder):
    return {path.name for path in folder.glob("[!.]*")}


def assert_same_run(folder, other):
    ours, theirs = merganser.load_result(folder), merganser.load_result(other)
    xr.testing.assert_equal(ours.posterior, theirs.posterior)
    for key in ("checks", "simulator_calls", "log_bayes_factor", "search_templates", "mergers"):
        assert ours.summary[key] == theirs.summary[key]
    assert {path.name for path in folder.iterdir()} == set(FILES)


def full_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.slow
def test_a_run_stopped_at_every_stage_resumes_and_ends_as_an_unbroken_one(
    run, tmp_path, monkeypatch
):
    """It takes the resolved settings, and the file whose catalogue the unbroken run never saw."""

    def infer(progress):
        merganser.infer(
            support.SPRITZ_FILE, tmp_path, config=run / "config.toml", progress=progress
        )

    finished = set()
    for stage in (
        "refit",
        "fit",
        "simulate",
        "round 1",
        "round 2",
        "sample",
        "check",
        "write",
    ):
        with pytest.raises(KeyboardInterrupt):
            infer(progress := Interrupter(stage))
        assert not finished & set(progress.stages)
        assert not visible(tmp_path)
        finished |= set(progress.stages) - {"resume", "fit", "check"} if stage != "refit" else set()

    replace = Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda a, b: (full_disk if b.name == "model.h5" else replace)(a, b)
    )
    with pytest.raises(merganser.InputError, match="No space left"):
        infer(Interrupter())
    assert "summary.json" not in visible(tmp_path)
    monkeypatch.undo()
    infer(Interrupter("sample"))
    assert_same_run(tmp_path, run)

    truth = merganser.load_result(tmp_path).diagnostics
    assert tuple(truth["truth"]) == support.true_sources(support.SPRITZ_FILE)[0]
    assert 0.0005 < truth["truth_log_likelihood_rank"] < 0.9995
    assert "<th>Truth</th>" in (tmp_path / "report.html").read_text()
    assert "<th>Truth</th>" not in (run / "report.html").read_text()


def test_other_data_or_settings_do_not_resume(tmp_path):
    data, other = (support.record([], rng) for rng in np.random.default_rng(0).spawn(2))

    def stages(recording, **options):
        config = {"data": {"tdi_generation": 2, "orbits": "keplerian"}}
        table = {"t": recording.span.times, "A": recording.channels[0], "E": recording.channels[1]}
        with pytest.raises(KeyboardInterrupt):
            merganser.infer(
                table, tmp_path, config=config, progress=(x := Interrupter("write")), **options
            )
        return x.stages

    assert "search" in stages(data)
    assert "search" not in stages(data)
    assert "search" in stages(other)
    assert "search" in stages(data, waveform="IMRPhenomD")


def test_a_full_disk_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    (tmp_path / "data.h5").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(merganser.InputError, match="No space left"):
        merganser.simulate(tmp_path / "data.h5", force=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_two_runs_cannot_write_in_one_place(tmp_path):
    with claimed(tmp_path), pytest.raises(merganser.InputError, match="Another run"):
        merganser.infer(support.SPRITZ_FILE, tmp_path, force=True)
    with new_file(tmp_path / "one.h5", force=False):
        merganser.simulate(tmp_path / "other.h5")
        with pytest.raises(merganser.InputError, match="Another run"):
            merganser.simulate(tmp_path / "one.h5")
    assert {path.name for path in tmp_path.iterdir()} == {"one.h5", "other.h5"}


@pytest.mark.slow
def test_the_command_resumes_after_each_signal_and_a_size_limit(run, tmp_path):
    arguments = "infer", run / "blind.h5", "--out", tmp_path, "--seed", "5"
    for number, stage in [
        (signal.SIGINT, "fit"),
        (signal.SIGTERM, "round 2"),
        (signal.SIGKILL, "write"),
    ]:
        with support.start(*arguments) as process:
            assert any(stage in line for line in process.stderr)
            if number == signal.SIGINT:
                process.send_signal(signal.SIGSTOP)
                with support.start(*arguments) as second:
                    assert "Another run" in second.communicate()[1]
                process.send_signal(signal.SIGCONT)
            process.send_signal(number)
            assert "Traceback" not in process.communicate()[1]
        assert process.returncode in (128 + number, -signal.SIGKILL)
        assert not visible(tmp_path)
    with support.start(*arguments) as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (2**20, 2**20))
        assert "Cannot write" in process.communicate()[1]
    assert (process.returncode, visible(tmp_path)) == (2, set())
    with support.start(*arguments) as process:
        assert "sample" not in process.communicate()[1]
    assert_same_run(tmp_path, run)


@pytest.mark.slow
def test_a_run_on_all_mergers_keeps_those_that_have_finished(tmp_path):
    first = support.SOURCE._replace(coalescence_time=8e4)
    second = first._replace(chirp_mass=1.5e6, coalescence_time=1.7e5)
    recipe = {"simulation": {"duration": 1.8e5, "sources": [first._asdict(), second._asdict()]}}
    data, out = merganser.simulate(tmp_path / "data.h5", config=recipe), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        merganser.infer(data, out, all=True, config=QUICK, progress=Interrupter("mergers"))
    before = (out / "merger-1/summary.json").read_text()
    result = merganser.infer(data, out, all=True, config=QUICK)
    assert result.mergers[0].summary == json.loads(before)
    assert [each.verdict for each in merganser.load_result(out).mergers] == ["passed"] * 2
    assert 'href="merger-2/report.html"' in (out / "report.html").read_text()
