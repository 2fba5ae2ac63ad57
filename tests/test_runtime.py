"""Batching, and what changes with the device."""

import os
import pkgutil
import subprocess
import sys
import threading

import jax
import numpy as np
import pytest

import merganser
from merganser import parallel, runtime
from merganser.lisa.source import cosine_and_sine
from merganser.pipeline import loading
from merganser.pipeline.configuration import load_settings


@pytest.mark.parametrize(
    ("device", "count", "size"),
    [("cpu", 0, 4), ("cpu", 3, 4), ("cpu", 70, 4), ("gpu", 63, 4), ("gpu", 70, 64)],
)
def test_batches_have_one_size_and_lose_no_row(device, count, size, monkeypatch):
    monkeypatch.setattr(runtime, "platform", lambda: device)
    sizes = set()
    doubled = runtime.in_batches(lambda x: sizes.add(len(x)) or 2 * x, np.arange(count), size=4)
    assert sizes == {size}
    assert doubled.tolist() == list(range(0, 2 * count, 2))


@pytest.mark.parametrize(("cores", "used"), [(1, 1), (3, 3), (100, parallel.MOST_THREADS)])
def test_threads_follow_the_cores_that_the_process_may_use(cores, used, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: cores)
    together = threading.Barrier(used, timeout=30)
    names = parallel.on_threads(lambda _: (together.wait(), threading.get_ident())[1], range(48))
    assert len(set(names)) == used


@pytest.mark.parametrize(
    ("device", "sampler", "chains"),
    [
        ("cpu", {"effective_samples": 50_000}, 64),
        ("gpu", {"effective_samples": 50_000}, 320),
        ("gpu", {"effective_samples": 200_000}, 1024),
        ("gpu", {"chains": 16}, 16),
    ],
)
def test_the_chains_follow_the_device_unless_they_are_set(device, sampler, chains, monkeypatch):
    monkeypatch.setattr(loading, "platform", lambda: device)
    assert loading.effort_of(load_settings({"sampler": sampler})).chains == chains


def test_no_package_hides_a_public_name():
    assert not {module.name for module in pkgutil.iter_modules(merganser.__path__)} & {
        *merganser.__all__
    }


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_the_fast_cosine_and_sine_are_as_exact_as_their_angle(kind, rng):
    angle = (rng.standard_normal(4096) * np.geomspace(1e-3, 1e4, 4096)).astype(kind)
    values, slopes = jax.jvp(cosine_and_sine, (angle,), (np.ones_like(angle),))
    cosine, sine = np.cos(angle.astype(float)), np.sin(angle.astype(float))
    errors = np.abs(np.array([*values, *slopes]) - [cosine, sine, -sine, cosine])
    assert (errors < np.finfo(kind).eps * (40 + 2 * np.abs(angle))).all()


def test_a_damaged_cache_is_dropped_with_one_line(tmp_path):
    code = "import merganser.sampling, jax; print(jax.jit(abs)(-2.0), jax.jit(round)(2.2))"

    def run():
        options = {"env": os.environ | {"XDG_CACHE_HOME": str(tmp_path)}, "capture_output": True}
        done = subprocess.run([sys.executable, "-c", code], text=True, check=True, **options)
        assert done.stdout.startswith("2.0 2")
        return done.stderr.splitlines()

    assert run() == []
    for entry in tmp_path.glob("merganser/*-cache"):
        entry.write_bytes(entry.read_bytes()[:50])
    (line,) = run()
    assert "damaged" in line
    assert run() == []
