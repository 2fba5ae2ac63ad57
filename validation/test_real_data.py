"""Gaps, glitches, a foreground and neighbours, with default settings."""

import json

import h5py
import numpy as np
import pytest
import xarray as xr
from scipy import fft

import merganser
from benchmarks.measure import run_command
from merganser.data.catalogue import to_source
from merganser.lisa.instrument import TO_AET
from merganser.lisa.noise import Spectrum
from merganser.lisa.source import Source
from tests import support

DAY = 86400.0


def assert_right(summary, tree, truth):
    quantiles = support.truth_quantiles(tree, truth)
    figures = "snr", "importance_efficiency", "effective_sample_size", "simulator_calls", "reasons"
    print({key: summary[key] for key in figures}, summary["glitches"])
    print("truth's quantiles from", min(quantiles.values()), "to", max(quantiles.values()))
    assert summary["verdict"] == "passed"
    assert summary["importance_efficiency"] >= 0.9
    assert not support.outside(quantiles)


@pytest.mark.parametrize("name", ["spritz-gaps-glitches", "spritz-glitch-on-merger"])
def test_glitchy_files_pass_with_the_truth_inside(name, blind_run, reference):
    assert_right(*blind_run(name), support.true_sources(reference / f"ldc/{name}.h5")[0])


def test_a_gap_and_three_gates_cost_little(blind_run):
    def widths(name):
        """Of the 90% intervals in the main sky mode, with (ψ, φ) folded."""
        tree = blind_run(name)[1]
        mode = tree["sample_stats"]["sky_mode"].values.ravel()
        draws = {x: tree["posterior"][x].values.ravel()[mode == 0] for x in Source._fields}
        draws |= {x: support.unwrap(draws[x], np.pi / 2) for x in ("polarization", "phase")}
        return np.array([np.ptp(np.quantile(x, [0.05, 0.95])) for x in draws.values()])

    def reported(name):
        intervals = blind_run(name)[0]["parameters"]
        return np.array([intervals[x]["high"] - intervals[x]["low"] for x in Source._fields])

    ratios = [f("spritz-gaps-glitches") / f("spritz-clean") for f in (widths, reported)]
    print(np.round(ratios, 3))
    assert np.max(ratios) <= 1.3


def test_mojito_gives_the_same_posterior_as_spritz(blind_run):
    (summary, mojito), (_, spritz) = blind_run("mojito-clean"), blind_run("spritz-clean")
    divergence = max(support.divergences(mojito["posterior"], spritz["posterior"]).values())
    print(divergence, summary["importance_efficiency"])
    assert summary["verdict"] == "passed"
    assert divergence < 0.002


def test_a_glitch_alone_is_no_source(blind_run):
    summary, _ = blind_run("noise-glitch")
    assert summary["verdict"] == "no_source"
    assert len(summary["glitches"]) == 1


def test_three_overlapping_mergers(reference, tmp_path):
    path = reference / "ldc/sangria-three-mergers.h5"
    result = merganser.infer(support.blind_copy(path, tmp_path / "blind.h5"), tmp_path, all=True)
    truths = sorted(support.true_sources(path), key=lambda source: source.coalescence_time)
    for each, truth in zip(result.mergers, truths, strict=True):
        assert_right(each.summary, xr.load_datatree(each.folder / "posterior.nc"), truth)


@pytest.mark.parametrize("model", ["analytic", "estimated"])
def test_the_t_channel(model, reference, tmp_path):
    path = reference / "ldc/spritz-clean.h5"
    data = support.blind_copy(path, tmp_path / "blind.h5")
    config = {"data": {"channels": "AET"}, "noise": {"model": model}}
    summary = merganser.infer(data, tmp_path, config=config).summary
    assert_right(
        summary, xr.load_datatree(tmp_path / "posterior.nc"), support.true_sources(path)[0]
    )


@pytest.mark.parametrize("learn", ["glitches", "off_source"])
def test_learned_noise_through_the_main_job(learn, tmp_path):
    truth = support.true_sources(support.SPRITZ_FILE)[0]
    kick = {"point": "tm_23", "time": 11_526_500, "rise": 40, "fall": 40, "level": 1e-12}
    recipe = {
        "start": 126 * DAY,
        "duration": 12 * DAY,
        "sources": [truth._asdict()],
        "glitches": [kick] * (learn == "glitches"),
    }
    data = merganser.simulate(tmp_path / "data.h5", config={"simulation": recipe}, seed=2027)
    summary = merganser.infer(data, tmp_path, config={"noise": {"learn": learn}}).summary
    print(summary["wall_seconds"], {k: v for k, v in summary["checks"].items() if "learned" in k})
    assert not summary["glitches"]
    assert_right(summary, xr.load_datatree(tmp_path / "posterior.nc"), truth)


def galactic_binaries(count, size, rng):
    """X, Y, Z of monochromatic lines at 1–12 mHz, with yearly SNRs from 7 up as N(>ρ) ∝ ρ^−1.5."""
    length = fft.next_fast_len(8 * size, real=True)
    frequency = np.clip(np.exp(rng.normal(np.log(3.5e-3), 0.45, count)), 1e-3, 0.012)
    snr = np.minimum(7 * (1 + rng.pareto(1.5, count)), 1000)
    amplitude = snr * np.sqrt(Spectrum(support.SPRITZ)(frequency)[0] / (2 * 365 * DAY))
    spectrum = np.zeros((2, length // 2 + 1), complex)
    phases = np.exp(2j * np.pi * rng.random((2, count)))
    spectrum[:, np.round(frequency * length * 5).astype(int)] = amplitude * phases * length / 2
    return TO_AET[:2].T @ fft.irfft(spectrum, length)[:, :size]


def test_a_replica_of_the_real_spritz_month(reference, tmp_path):
    truth = support.true_sources(support.SPRITZ_FILE)[0]
    kick = {"point": "tm_12", "rise": 10, "fall": 11, "level": 2.2022e-11}
    recipe = {
        "start": 103 * DAY,
        "duration": 31 * DAY,
        "foreground_years": 1,
        "sources": [truth._asdict()],
        "glitches": [kick | {"time": day * DAY} for day in (110, 128, 133)],
        "gaps": [{"start": start, "duration": 25_200} for start in (9_810_040, 11_076_890)],
    }
    path = merganser.simulate(tmp_path / "month.h5", config={"simulation": recipe}, seed=2027)
    with h5py.File(path, "r+") as file:
        table = file["obs/tdi"][()]
        lines = galactic_binaries(4000, len(table), np.random.default_rng(2027))
        for name, series in zip("XYZ", lines, strict=True):
            table[name][:, 0] += series
        file["obs/tdi"][...] = table
    month = run_command("infer", support.blind_copy(path, tmp_path / "blind.h5"), "--out", tmp_path)
    days = {
        name: run_command("infer", reference / f"ldc/{name}.h5", "--out", tmp_path / name)
        for name in ("spritz-clean", "spritz-gaps-glitches")
    }
    print("seconds, CPU seconds and GiB: month", month, days)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert_right(summary, xr.load_datatree(tmp_path / "posterior.nc"), truth)


def test_a_year_with_the_15_sangria_sources(reference, tmp_path):
    path = reference / "ldc/real/sangria_training_mbhb_catalogue.csv"
    rows = np.genfromtxt(path, delimiter=",", names=True)
    truths = [to_source({name: row[name] for name in rows.dtype.names}) for row in rows]
    recipe = {
        "duration": 365 * DAY,
        "tdi_generation": 1.5,
        "orbits": "equal_armlength",
        "foreground_years": 1,
        "sources": [truth._asdict() for truth in truths],
    }
    year = merganser.simulate(tmp_path / "year.h5", config={"simulation": recipe}, seed=2027)
    cost = run_command(
        "search", support.blind_copy(year, tmp_path / "blind.h5"), "--out", tmp_path / "e.json"
    )
    events = json.loads((tmp_path / "e.json").read_text())
    print(
        "seconds, CPU seconds and GiB",
        cost,
        [round(m["snr"]) for m in events["mergers"]],
        events["glitches"],
    )
    assert not events["glitches"] + events["gaps"]
    for merger, truth in zip(events["mergers"], truths, strict=True):
        assert merger["time"] == pytest.approx(truth.coalescence_time, abs=600)
        assert merger["chirp_mass"] == pytest.approx(truth.chirp_mass, rel=0.1)
