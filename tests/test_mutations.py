"""Valid files, damaged at random: each gives the clean file's result, or an `InputError`."""

import os
import re
import shutil
import tomllib
from contextlib import suppress

import h5py
import jax
import numpy as np
import pytest

import merganser
from merganser.output.model_file import save_model
from merganser.pipeline.configuration import load_settings, to_toml
from merganser.pipeline.loading import load_detections
from tests import support
from tests.test_formats import MOJITO_FILE, TEXTS, assert_expected, load

#: MUTATIONS=2000 makes a longer search.
COUNT = int(os.environ.get("MUTATIONS", 120))
ODD_VALUES = ["", "text", np.nan, np.inf, -1, 0, 1e300, [], [1, 2], [[np.nan]], 1j, True]


def outcomes(damage, read):
    """What `read` gives after each seeded `damage`, where it does not refuse. Some must be both."""
    accepted = 0
    for seed in range(COUNT):
        path = damage(np.random.default_rng(seed))
        print("seed", seed)
        with suppress(merganser.InputError):
            yield read(path)
            accepted += 1
    assert 0 < accepted < COUNT


def pick(options, rng):
    return options[rng.integers(len(options))]


def damage_structure(original, path, rng):
    """Delete, replace, shorten or inflate one dataset, group or attribute; or cut the file."""
    shutil.copyfile(original, path)
    with h5py.File(path, "r+") as file:
        nodes = {}
        file.visititems(nodes.__setitem__)
        name, action = pick(sorted(nodes), rng), rng.integers(7)
        owners = [file, *(node for node in nodes.values() if node.attrs)]
        if action == 0 and (attributes := pick(owners, rng).attrs):
            del attributes[key := pick(sorted(attributes), rng)]
            if rng.random() < 0.8:
                attributes[key] = pick(ODD_VALUES, rng)
        elif action < 6:
            dtype, rows = getattr(nodes[name], "dtype", float), getattr(nodes[name], "shape", ())
            del file[name]
            if action == 2:
                file[name] = pick(ODD_VALUES, rng)
            elif action == 3:
                file.create_dataset(name, (10**12,), dtype, chunks=(1,))
            elif action == 4:
                file.create_dataset(name, (*(n // 2 for n in rows), 2), dtype)
            elif action == 5:
                file[name] = h5py.SoftLink(pick([f"/{name}", "/absent", "/"], rng))
    if action == 6:
        os.truncate(path, rng.integers(path.stat().st_size))
    return path


def flip_a_bit(original, path, rng):
    content = bytearray(original.read_bytes())
    content[rng.integers(pick([4096, len(content)], rng))] ^= 1 << rng.integers(8)
    path.write_bytes(content)
    return path


def recording_of(path):
    return load_detections(path, load_settings(None)).residual


@pytest.mark.parametrize("original", [support.SPRITZ_FILE, support.SANGRIA_FILE, MOJITO_FILE])
def test_data_files(original, tmp_path):
    clean, path = recording_of(original), tmp_path / "data.h5"
    times = clean.span.times[::1000]
    for found in outcomes(lambda rng: damage_structure(original, path, rng), recording_of):
        assert (found.span, found.instrument.generation) == (
            clean.span,
            clean.instrument.generation,
        )
        np.testing.assert_array_equal(found.channels, clean.channels)
        ours, theirs = (x.instrument.orbits.at(times)[1] for x in (found, clean))
        np.testing.assert_array_equal(ours, theirs)


def test_model_files(run, tmp_path):
    clean, original, path = merganser.load_model(run / "model.h5"), tmp_path / "a", tmp_path / "b"
    save_model(original, clean, "")

    def damage(rng):
        if rng.random() < 0.05:
            return original
        return pick([damage_structure, flip_a_bit], rng)(original, path, rng)

    for found in outcomes(damage, merganser.load_model):
        jax.tree.map(np.testing.assert_array_equal, found[:4], clean[:4])


def damage_lines(text, rng, insertions):
    lines = text.splitlines(keepends=True)
    row = rng.integers(pick([3, len(lines)], rng))
    line, cut = lines[row], rng.integers(len(lines[row]))
    lines[row] = pick(
        [
            "",
            line * 2,
            line + pick(insertions, rng) + "\n",
            line.rstrip() + lines[row - 1],
            line.swapcase(),
            re.sub(r"(?<=[,;= ])[-\d][^,;\s\]]*", pick(insertions, rng), line, count=1),
        ],
        rng,
    )
    return "".join([*lines[:row], line[:cut]] if rng.random() < 0.1 else lines)


@pytest.mark.parametrize("name", ["plain", "no header", "spreadsheet"])
def test_text_tables(name, tmp_path):
    words = ["", "n/a", "oops", "inf", "1e999", "1.5", '"', "\0", "#", ",,,,,,", "−1e-21"]

    def damage(rng):
        (tmp_path / "data.csv").write_text(damage_lines(TEXTS[name], rng, words), encoding="utf-8")
        return tmp_path / "data.csv"

    (tmp_path / "clean.csv").write_text(TEXTS[name], encoding="utf-8")
    assert_expected(clean := load(tmp_path / "clean.csv").residual)
    for found in outcomes(damage, lambda path: load(path).residual):
        expected = clean.between(found.span.start, found.span.end).channels
        assert found.missing.sum() <= 1
        np.testing.assert_array_equal(
            found.channels[:, ~found.missing], expected[:, ~found.missing]
        )


def test_configurations(tmp_path):
    """What is accepted must be what the file says, and must survive being written again."""
    text = re.sub(r"(?m)^#.*\n", "", re.sub(r"(?m)^# (?=\[\[|\w+ = )", "", merganser.config()))
    words = ["nan", "-inf", "1e999", "9" * 400, "-1", "0", "true", "[]", "{}", '""', "1979-05-27"]

    def damage(rng):
        (tmp_path / "c.toml").write_text(damage_lines(text, rng, words), encoding="utf-8")
        return tmp_path / "c.toml"

    for settings in outcomes(damage, load_settings):
        written = to_toml(settings)
        assert load_settings(tomllib.loads(written)) == settings
        support.assert_holds(
            tomllib.loads(written.lower()), tomllib.loads((tmp_path / "c.toml").read_text().lower())
        )
