"""Settings and files: what is accepted, and the message for what is not."""

import re
import shutil
import subprocess
import sys
import tomllib

import h5py
import jax
import numpy as np
import pytest
from typer.testing import CliRunner

import merganser
from merganser.cli.commands import app
from merganser.pipeline.configuration import load_settings, to_toml
from merganser.pipeline.settings import Settings
from tests import support
from tests.support import SANGRIA, SANGRIA_FILE, SOURCE, SPRITZ, SPRITZ_FILE, read_recording


def command(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def refusal(*arguments):
    result = command(*arguments)
    assert result.exit_code == 2, result.output
    assert result.stderr.strip().count("\n") == 0
    return result.stderr


def test_both_layouts_are_read():
    spritz, sangria = read_recording(SPRITZ_FILE), read_recording(SANGRIA_FILE)
    assert (spritz.instrument, sangria.instrument) == (SPRITZ, SANGRIA)
    assert (spritz.span.start, spritz.span.cadence, spritz.span.size) == (11436000, 5, 21600)


def test_the_printed_configuration_is_the_default(tmp_path):
    text = command("config").stdout
    (tmp_path / "windows.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_settings(tmp_path / "windows.toml") == Settings()
    with_source = load_settings(tomllib.loads(re.sub(r"(?m)^# (?=\[\[|\w+ = )", "", text)))
    recipe = with_source.simulation
    assert len(recipe.sources) == len(recipe.glitches) == len(recipe.gaps) == 1
    assert load_settings(tomllib.loads(to_toml(with_source))) == with_source


def test_settings_may_be_typed_in_any_letter_case():
    typed = """
        Waveform = "imrphenomhm"
        merger = "ALL"
        [Data]
        Orbits = "Keplerian"
        channels = "aet"
        [PRIOR]
        Chirp_Mass = { Range = [1e5, 1e6], shape = "Uniform" }
    """
    clean = {
        "waveform": "IMRPhenomHM",
        "merger": "all",
        "data": {"orbits": "keplerian", "channels": "AET"},
        "prior": {"chirp_mass": {"range": [1e5, 1e6], "shape": "uniform"}},
    }
    assert load_settings(tomllib.loads(typed)) == load_settings(clean)


def source_table(**changes):
    return to_toml(load_settings({"simulation": {"sources": [SOURCE._asdict()]}})).replace(
        *next((f"{k} = {getattr(SOURCE, k)}", f"{k} = {v}") for k, v in changes.items())
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[prior]\nchirpmass = [1e5, 1e6]", "Did you mean [prior] chirp_mass?"),
        ("band = [1e-3, 1e-2]", "Did you mean [data] band?"),
        ("seed = 1\nSeed = 2", "set twice"),
        ('[noise]\nmodel = "table"\ntable = "data\\noise.txt"', "'single quotes'"),
        ("seed = " + "[" * 5000, "is not TOML"),
        ("[prior]\nchirp_mass = [1e6, 1e5]", "low below high"),
        ("[prior]\nchirp_mass = '1e6'", "a pair [low, high]"),
        ("[prior]\nchirp_mass = [1e6]", "a pair [low, high]"),
        ("[prior]\nchirp_mass = { min = 1e5, max = 1e6 }", "range = [low, high]"),
        ("[prior]\nchi_1 = { range = [0.1, 0.5], shape = 'log_uniform' }", "shape 'uniform'"),
        ("[prior]\ninclination = 60", "radians"),
        ("[prior]\npolarization = [0, 6]", "at most its period"),
        ("[prior]\ncoalescence_time = [0, 1000]", "misses the times of the data"),
        ("[data]\nafter_merger = -3600", "needs the merger's --time"),
        ("[data]\nafter_merger = -80000", "before its end"),
        ("waveform = 'PhenomHM'", "IMRPhenomHM,"),
        ("[prior]\nmass_ratio = [1, 10]", "the lighter mass over the heavier"),
        ("[prior]\nluminosity_distance = [3e25, 7e27]", "Mpc"),
        ("[prior]\nchi_1 = [nan, 1]", "finite"),
        ("[data]\nband = [0.8, 29]", "Hz"),
        ("[data]\nband = [0.010, 0.011]", "octave"),
        ("[noise]\nmodel = 'white'", "'analytic'"),
        ("[noise]\nmodel = 'table'", 'table = "FILE"'),
        ("[data]\norbits = 'kepler'", '"keplerian"'),
        ("likelihood = 'exact'\n[noise]\nlearn = 'glitches'", "no exact likelihood"),
        ("merger = 'first'", '"loudest"'),
        ("seed = 1.5", "integer"),
        ("seed = ", "is not TOML"),
        ("format_version = 7", "format_version"),
        ("[[simulation.sources]]\nchirp_mass = 1e6", "mass_ratio is missing"),
        (source_table(inclination=60), "radians"),
    ],
)
def test_bad_settings_are_named(text, message, tmp_path):
    (tmp_path / "c.toml").write_text(text)
    out = tmp_path / "out"
    assert message in refusal("infer", SPRITZ_FILE, "--out", out, "--config", tmp_path / "c.toml")
    assert not out.exists()


def test_bad_options_are_named(tmp_path):
    run = "infer", SPRITZ_FILE, "--out", tmp_path
    assert "'neural' or 'exact'" in refusal(*run, "--likelihood", "fast")
    assert "outside the data" in refusal(*run, "--time", "133")
    assert "Give one" in refusal(*run, "--time", "11526944", "--all")
    assert "No such file" in refusal(*run, "--config", tmp_path / "absent.toml")
    assert "Cannot write" in refusal("infer", SPRITZ_FILE, "--out", SPRITZ_FILE / "run")


def test_missing_truncated_and_foreign_files_are_named(tmp_path):
    (tmp_path / "short.h5").write_bytes(SPRITZ_FILE.read_bytes()[:100_000])
    (tmp_path / "picture.h5").write_bytes(b"\x89PNG\r\n" * 100)
    with h5py.File(tmp_path / "foreign.h5", "w") as file:
        file["strain"] = np.zeros(10)
    cases = {"absent": "is not a file", "short": "truncated", "picture": "cannot be read"}
    for name, message in (cases | {"foreign": "no dataset obs/tdi"}).items():
        assert message in refusal("infer", tmp_path / f"{name}.h5", "--out", tmp_path / "out")


def jittered(table):
    table["t"][::7] += 1.5
    return table


def scaled(factor):
    def change(table):
        for name in "XYZ":
            table[name] *= factor
        return table

    return change


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("obs/tdi", scaled(2.816e14), "in Hz"),
        ("obs/tdi", scaled(0), "zero"),
        ("obs/tdi", scaled(np.nan), "missing"),
        ("obs/tdi", lambda table: table[:100], "too short"),
        ("obs/tdi", lambda table: table[::30], "too coarse"),
        ("obs/tdi", lambda table: table[::-1], "must rise"),
        ("obs/tdi", scaled(1e-3), "10^-6 of its power"),
        ("obs/tdi", scaled(1 + 1e12 * (np.arange(21600)[:, None] == 9000)), "no signal or glitch"),
        ("obs/tdi", jittered, "unevenly sampled"),
        ("obs/tdi", lambda table: table["X"], "columns t, X, Y, Z"),
        ("instru/config/TDI_GENERATION", lambda _: 1.5, "noise is that of TDI 2"),
        ("instru/config/TDI_GENERATION", lambda _: 3, "1.5 or 2"),
        ("obs/config/orbit_type", lambda _: "esa", "keplerian or equal_armlength"),
        ("obs/config/nominal_arm_length", lambda _: 2.5e6, "metres"),
        ("obs/config/initial_rotation", lambda _: 0.3, "must be 0"),
    ],
)
def test_unusable_data_are_named(name, change, message, tmp_path):
    path = shutil.copy(SPRITZ_FILE, tmp_path / "data.h5")
    with h5py.File(path, "r+") as file:
        value = change(file[name][()])
        del file[name]
        file[name] = value
    assert message in refusal("infer", path, "--out", tmp_path / "out")


def test_nothing_is_overwritten_without_force(tmp_path):
    (tmp_path / "summary.json").write_text("mine")
    assert "--force" in refusal("infer", SPRITZ_FILE, "--out", tmp_path)
    assert "--force" in refusal("simulate", "--out", tmp_path / "summary.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="needs a machine without a GPU")
def test_a_missing_gpu_is_named(tmp_path):
    assert "merganser[cuda]" in refusal("infer", SPRITZ_FILE, "--out", tmp_path, "--device", "gpu")
    assert not list(tmp_path.iterdir())


def test_noise_alone_is_no_source_and_force_replaces_only_the_result(tmp_path):
    data = merganser.simulate(tmp_path / "noise.h5", config={"simulation": {"duration": 86400}})
    (tmp_path / "posterior.nc").write_text("stale")
    assert command("infer", data, "--out", tmp_path, "--force").exit_code == 3
    left = {"noise.h5", "summary.json", "config.toml", "report.html"}
    assert {path.name for path in tmp_path.iterdir()} == left
    assert "check --time" in (tmp_path / "report.html").read_text()
    assert "no posterior" in refusal("export", tmp_path, "--out", tmp_path / "draws.csv")


@pytest.mark.parametrize(
    ("path", "stream"), [(SPRITZ_FILE, "sky/tdi"), (SANGRIA_FILE, "sky/mbhb/tdi")]
)
def test_simulating_like_a_file_keeps_its_layout_times_and_sources(path, stream, tmp_path):
    assert command("simulate", "--like", path, "--no-noise", "--out", tmp_path / "s").exit_code == 0
    original, copy = read_recording(path, stream), read_recording(tmp_path / "s")
    assert (copy.span, copy.instrument) == (original.span, original.instrument)
    assert support.true_sources(tmp_path / "s") == support.true_sources(path)
    np.testing.assert_array_equal(copy.channels, read_recording(tmp_path / "s", stream).channels)
    np.testing.assert_allclose(copy.channels, original.channels, atol=2e-3 * copy.channels.max())


def test_help_does_not_import_jax():
    code = "import sys, merganser.cli.commands; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
