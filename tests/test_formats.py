"""Mojito files, orbit files, text tables and arrays all give the same recording."""

import shutil

import h5py
import lisaorbits
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from merganser.data.formats import open_data
from merganser.data.recording import Recording
from merganser.errors import InputError
from merganser.lisa.instrument import TO_AET
from merganser.lisa.noise import Spectrum
from merganser.lisa.noise_draws import draw_noise
from merganser.lisa.signal import Span
from merganser.pipeline.configuration import load_settings
from merganser.pipeline.loading import load_detections
from tests import support
from tests.support import SPRITZ, read_recording

MOJITO_FILE = support.ROOT / "tests/data/mojito.h5"
EXPECTED = read_recording(support.SPRITZ_FILE).between(11520200, 11530200)
TABLE = pd.DataFrame(
    {"t": EXPECTED.span.times, **dict(zip("XYZ", TO_AET.T @ EXPECTED.channels, strict=True))}
)
SAID = {"tdi_generation": 2, "orbits": "keplerian"}


def load(data, /, **tables):
    return load_detections(data, load_settings({"data": SAID} | tables))


def assert_expected(recording):
    assert recording.span == EXPECTED.span
    np.testing.assert_allclose(recording.channels[:2], EXPECTED.channels[:2], atol=1e-30)
    assert recording.instrument.generation == "2"
    times = EXPECTED.span.times[::500]
    for found, wanted in zip(
        recording.instrument.orbits.at(times), SPRITZ.orbits.at(times), strict=True
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-4 if found.ndim == 3 else 1e-6)


@pytest.mark.parametrize("icrs", [False, True])
def test_mojito_on_either_axes(icrs, tmp_path):
    path = shutil.copy(MOJITO_FILE, tmp_path)
    with h5py.File(path, "r+") as file:
        for positions in (file[f"orbits/sc_position_{number}"] for number in "123" * icrs):
            positions[...] = Rotation.from_euler("x", 23.439279, degrees=True).apply(positions[()])
    assert_expected(read_recording(path))


def test_mojitos_flags_are_gaps(tmp_path):
    path = shutil.copy(MOJITO_FILE, tmp_path)
    with h5py.File(path, "r+") as file:
        file["tdis/tdi_flags"][100:120] = 1
    assert read_recording(path).gaps == [(11520700, 11520800)]


def test_an_orbit_file_counts_from_the_configurations_folder(tmp_path):
    lisaorbits.KeplerianOrbits().write(str(tmp_path / "orbits.h5"), dt=86400.0, size=150)
    lisaorbits.KeplerianOrbits().write(str(tmp_path / "short.h5"), dt=86400.0, size=50)
    for name in ("orbits", "short"):
        (tmp_path / f"{name}.toml").write_text(f'[data]\ntdi_generation = 2\norbits = "{name}.h5"')
    assert_expected(load_detections(TABLE, load_settings(tmp_path / "orbits.toml")).residual)
    with pytest.raises(InputError, match="same clock"):
        load_detections(TABLE, load_settings(tmp_path / "short.toml"))


AE = pd.DataFrame({"time [s]": TABLE["t"], "A": EXPECTED.channels[0], "E": EXPECTED.channels[1]})
TEXTS = {
    "plain": TABLE.to_csv(index=False),
    "no header": TABLE.to_csv(index=False, header=False, sep=" "),
    "commented header": "# " + TABLE.to_csv(index=False, sep="\t"),
    "reordered, lower case": TABLE[[*"ZtYX"]].to_csv(index=False).lower(),
    "spreadsheet": "\ufeffMy 2nd run;;;\n\n"
    + TABLE.to_csv(index=False, sep=";", decimal=",")
    + ";;;\n",
    "windows": TABLE.to_csv(index=False, quoting=1, lineterminator="\r\n"),
    "with notes": TABLE.assign(note="fine").to_csv(index=False),
    "with an index": TABLE.to_csv(),
    **{
        header: header + "\n" + TABLE[[*"tXZY"]].to_csv(index=False, header=False, sep=separator)
        for header, separator in [
            ("time,X_tdi,Z_tdi,Y_tdi", ","),
            ("time,TDI-X,TDI-Z,TDI-Y", ","),
            ("t,chanX,chanZ,chanY", ","),
            ("Time (s),TDI X,TDI Z,TDI Y", ","),
            ("Time (s)  TDI X  TDI Z  TDI Y", " "),
            ("% t X Z Y", " "),
            ("# t X Z Y", ","),
            ("# t X Z Y\n# A and E are not included", " "),
            ("2027-01-05\nt_s;tdi2.x;tdi2.z;tdi2.y", ";"),
        ]
    },
    "joined": TABLE[:99].to_csv(index=False) + TABLE[99:].to_csv(index=False),
    "joined, with titles": "".join(
        "Run 2\n# " + part.to_csv(index=False, sep=" ") for part in (TABLE[:1], TABLE[1:])
    ),
    "with errors": TABLE.assign(X_error=1.0).to_csv(index=False),
    "A and E": AE.to_csv(index=False),
    "A, E and T": AE.assign(T=EXPECTED.channels[2]).to_csv(index=False),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(name, tmp_path):
    (tmp_path / "data.txt").write_text(TEXTS[name], encoding="utf-8", newline="")
    assert_expected(load(tmp_path / "data.txt").residual)


@pytest.mark.parametrize("data", [TABLE.to_numpy(), dict(AE), TABLE.to_records(index=False)])
def test_arrays(data):
    assert_expected(load(data).residual)


def test_a_word_among_the_numbers_is_named(tmp_path):
    (tmp_path / "data.csv").write_text(TEXTS["plain"].replace("11520200.0", "about 11520200"))
    with pytest.raises(InputError, match="'about 11520200' where a number must be"):
        load(tmp_path / "data.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXTS["plain"].replace("X,Y,Z", "ch1,ch3,ch2"), "under the names t, ch1, ch3, ch2"),
        (TEXTS["plain"].replace("X,Y,Z", "X,X,Z"), "name each once"),
        (TABLE[:99].to_csv() + "#" + TABLE[[*"tXZY"]][99:].to_csv(), "changes its columns"),
    ],
    ids=["unknown", "twice", "changed"],
)
def test_named_columns_are_never_read_by_position(text, message, tmp_path):
    (tmp_path / "data.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "data.csv")


@pytest.mark.parametrize("column", "tY")
def test_a_spreadsheets_error_is_a_gap_and_said_to_be(column, tmp_path):
    table = TABLE.astype(object)
    table.loc[50, column] = "#DIV/0!"
    table.to_csv(tmp_path / "data.csv", index=False)
    detections = load(tmp_path / "data.csv")
    assert detections.residual.gaps == [(11520450, 11520455)]
    assert "#DIV/0!" in detections.notes[0]


def test_missing_rows_and_empty_cells_are_gaps(tmp_path):
    table = TABLE.drop(range(10, 30))
    table.loc[50, "Y"] = np.nan
    table.to_csv(tmp_path / "data.csv", index=False)
    assert load(tmp_path / "data.csv").residual.gaps == [(11520250, 11520350), (11520450, 11520455)]


@pytest.mark.parametrize(
    ("data", "tables", "message"),
    [
        (TABLE, {"data": {}}, r"\[data\] tdi_generation .* and \[data\] orbits"),
        (TABLE, {"data": {"tdi_generation": 2}}, r"Set \[data\] orbits"),
        (AE, {"data": SAID | {"channels": "AET"}}, "no T channel"),
        (AE.assign(T=EXPECTED.channels[2]).to_numpy(), {}, "name them in a header"),
        (TABLE[["t", "X"]], {}, "Give t, X, Y, Z or t, A, E"),
        (TABLE.assign(t=TABLE["t"] / 86400), {}, "seconds"),
        (
            TABLE.mask(TABLE["t"].between(11521000, 11521100), 0).assign(t=TABLE["t"]),
            {},
            "exactly zero",
        ),
        ({"t": [0, 1], "A": [0]}, {}, "one length"),
    ],
)
def test_what_a_table_lacks_is_named(data, tables, message):
    with pytest.raises(InputError, match=message):
        load(data, **tables)


def test_a_users_spectrum(tmp_path):
    frequency = np.geomspace(5e-5, 0.029, 400)
    density = Spectrum(SPRITZ)(frequency)[0]
    noise = {"model": "table", "table": str(tmp_path / "psd.txt")}

    density[frequency < 1e-4] = 0
    np.savetxt(noise["table"], np.c_[frequency, 3 * density, 2 * density], header="f S_E S_A")
    ratio = load(TABLE, noise=noise).setup.spectrum.ratio(np.array([2e-4, 3e-3, 0.02]))
    np.testing.assert_allclose(ratio[:2], [[2] * 3, [3] * 3], rtol=0.01)
    for table, message in [
        (np.c_[frequency, density**0.5], "not amplitude"),
        (np.c_[frequency, density][200:], "cover"),
        (np.c_[frequency, density * (frequency < 0.01)], "not positive at 0.01"),
    ]:
        np.savetxt(noise["table"], table)
        with pytest.raises(InputError, match=message):
            load(TABLE, noise=noise)


@pytest.mark.parametrize("cadence", [0.25, 5.0])
def test_blocks_and_parts_of_a_file_give_what_the_whole_does(cadence, rng, monkeypatch):
    span = Span(1e7, cadence, 60_011)
    channels = rng.standard_normal((2, span.size))
    channels[:, 9000:23_000] = channels[:, 41_003] = np.nan
    whole = Recording(span, channels, SPRITZ).decimated()
    table = pd.DataFrame({"t": span.times, "A": channels[0], "E": channels[1]}).dropna()
    monkeypatch.setattr("merganser.data.rows.ROWS_AT_ONCE", 4000)
    with open_data(table, "2", SPRITZ.orbits) as file:
        for times in [(-np.inf, np.inf), span.times[[20_000, 50_000]]]:
            found, expected = file.read(*times), whole.between(*times)
            assert found.span == expected.span
            np.testing.assert_allclose(found.channels, expected.channels, atol=1e-12)
    table.iloc[[30_000, 40_000], 0] = table.iloc[[40_000, 30_000], 0]
    with open_data(table, "2", SPRITZ.orbits) as file, pytest.raises(InputError, match="must rise"):
        file.read()


def test_of_two_years_at_a_quarter_second_only_what_is_needed_is_read(tmp_path):
    """HDF5 stores only the chunks that are written, and the rest here read as gaps."""
    size, path = 2 * 365 * 86_400 * 4, shutil.copy(MOJITO_FILE, tmp_path)
    xyz = draw_noise(SPRITZ, Span(3e7, 0.25, 80_000), np.random.default_rng(0))
    with h5py.File(path, "r+") as file:
        file["tdis/sampling"].attrs.update(t0=0.0, dt=0.25, size=size)
        columns = [*(xyz * file.attrs["laser_frequency"]), np.zeros(80_000)]
        for name, values in zip(("X2", "Y2", "Z2", "tdi_flags"), columns, strict=True):
            del file[f"tdis/{name}"]
            column = file.create_dataset(
                f"tdis/{name}", (size,), float, chunks=True, fillvalue=np.nan
            )
            column[120_000_000:120_080_000] = values
    detections = load(path, merger=3e7)
    assert detections.extent == pytest.approx((0, size / 4), abs=200)
    assert detections.residual.span.duration < 35 * 86_400
    assert np.sum(~detections.residual.missing) == pytest.approx(4000, abs=60)
