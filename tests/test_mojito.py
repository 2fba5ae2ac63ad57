"""Mojito's bricks, orbits, noise, catalogue and clock, and the LDC's irregular files."""

import shutil

import h5py
import lisaorbits
import numpy as np
import pytest
from astropy import units
from astropy.coordinates import BarycentricMeanEcliptic, SkyCoord
from astropy.time import Time, TimeDelta

import merganser
from merganser.errors import InputError
from merganser.lisa.clock import utc
from merganser.lisa.instrument import TO_AET, Instrument
from merganser.lisa.noise import Spectrum
from merganser.output.events import list_events
from merganser.pipeline.configuration import load_settings, to_toml
from merganser.pipeline.loading import load_detections
from merganser.pipeline.truth import read_sources
from tests import bricks, support
from tests.test_formats import EXPECTED, MOJITO_FILE, SAID, TABLE, assert_expected
from tests.test_input import command

EPOCH = "2035-01-01T00:00:00"
FREQUENCY = np.geomspace(1e-5, 1, 1000)
#: Row 16 of Mojito Light's catalogue.
ROW = {
    "PrimaryMassSSBFrame": 6353521.768,
    "SecondaryMassSSBFrame": 3319445.888,
    "PrimarySpinCompZ": 0.00035553,
    "SecondarySpinCompZ": -0.02802614,
    "LuminosityDistance": 106935.4153,
    "RightAscension": 4.68132268,
    "Declination": -1.27946283,
    "InclinationAngle": 2.07402262,
    "PolarisationAngle": 1.18256950,
    "TimeReferenceSSBFrame": 97729089.327664,
    "TimeCoalescencePhenomTPHMSSBFrame": 9623901.030910,
}


def load(data, /, **tables):
    return load_detections(data, load_settings(tables))


@pytest.fixture
def brick(tmp_path):
    """A share of the test file's data, less some of its groups."""

    def write(name, share=1.0, without=(), estimates=None):
        path = shutil.copy(MOJITO_FILE, tmp_path / f"{name}.h5")
        with h5py.File(path, "r+") as file:
            for channel in "XYZ":
                file[f"tdis/{channel}2"][...] *= share
            for group in without:
                del file[group]
            if estimates is not None:
                group = file.create_group("noise_estimates")
                group["XYZ"] = estimates * file.attrs["laser_frequency"] ** 2 + 0j
                times = {"t0": EXPECTED.span.start, "dt": 86_400.0, "size": len(estimates)}
                group.create_group("sampling").attrs.update(times)
                band = {"fmin": 1e-5, "fmax": 1.0, "size": estimates.shape[1]}
                group.create_group("log_frequency_sampling").attrs.update(band)
        return path

    return write


def michelson_noise(frequency):
    """The covariance of X, Y, Z, built link by link from Mojito's two noises on equal arms."""
    omega = 2 * np.pi * frequency
    delay = np.exp(-1j * omega * 2.5e9 / 299_792_458)
    readout = 15e-12 * omega / 299_792_458 * np.hypot(1, (2e-3 / frequency) ** 2)
    mass = 3e-15 / (omega * 299_792_458) * np.hypot(1, 4e-4 / frequency)
    mass *= np.hypot(1, (frequency / 8e-3) ** 2)

    def link(i, j):
        noises = np.zeros((2, 3, 3, len(frequency)), complex)
        noises[0, i, j], noises[1, i, j], noises[1, j, i] = readout, mass, mass * delay
        return noises.reshape(18, -1)

    arms = [(0, 1, 2), (1, 2, 0), (2, 0, 1)]
    xyz = [link(i, k) + delay * link(k, i) - link(i, j) - delay * link(j, i) for i, j, k in arms]
    xyz = np.array(xyz) * (1 - delay**2) * (1 - delay**4)
    return np.einsum("inf,jnf->fij", xyz, xyz.conj()).real


def test_bricks_add_up_and_share_their_flags_and_orbits(brick):
    placeholder = np.zeros((1, 1, 3, 3))
    bricks = [brick("source", 0.25, ["orbits", "ltts"], placeholder), brick("noise", 0.75)]
    assert_expected(load(bricks).residual)
    with h5py.File(bricks[0], "r+") as file:
        file["tdis/tdi_flags"][100:120] = 1
    assert load(bricks).residual.gaps == [(11520700, 11520800)]


def test_bricks_that_do_not_belong_together_are_named(brick):
    estimates = michelson_noise(FREQUENCY)[None]
    first, late, moved = (
        brick("first", estimates=estimates),
        brick("late", 0.5),
        brick("moved", 0.2),
    )
    with h5py.File(late, "r+") as file:
        file["tdis/sampling"].attrs["t0"] += 50.5
    with h5py.File(moved, "r+") as file:
        for number in "123":
            file[f"orbits/sc_position_{number}"][:, 0] += 1e9
    for other, message in [
        (first, "first.h5 and .*first.h5 are the same brick"),
        (brick("copy"), "first.h5 and .*copy.h5 are the same brick"),
        (late, "first.h5 has .* but .*late.h5 has"),
        (moved, "orbits of .*first.h5 and .*moved.h5"),
        (brick("cocktail", 0.9, estimates=estimates), "cocktail.h5 both hold noise"),
        (support.SPRITZ_FILE, "spritz-style.h5 is not one"),
    ]:
        with pytest.raises(InputError, match=message):
            load([first, other])


def test_a_signals_brick_alone_gets_mojitos_analytic_noise(tmp_path):
    bricks.write_bricks(tmp_path)
    detections = load(tmp_path / "source16.h5")
    assert detections.setup.spectrum.instrument.noise_levels == "mojito"
    assert "no noise" in detections.notes[0]


def test_mojitos_analytic_noise_is_that_of_its_links():
    frequency = np.geomspace(1e-4, 0.028, 50)
    expected = np.einsum("ci,fij,cj->cf", TO_AET, michelson_noise(frequency), TO_AET)
    np.testing.assert_allclose(
        Spectrum(Instrument(noise_levels="mojito"))(frequency), expected, 1e-6
    )


def test_the_noise_estimates_are_those_of_the_mergers_day(brick):
    estimates = michelson_noise(FREQUENCY) * np.array([1.5, 3.0])[:, None, None, None]
    setup = load(brick("noise", estimates=estimates), noise={"model": "from_file"}).setup
    for days, level in [(0.1, 1.5), (0.9, 3.0)]:
        spectrum = setup.spectrum.at(EXPECTED.span.start + days * 86_400)
        np.testing.assert_allclose(spectrum.ratio(np.array([2e-4, 3e-3, 0.01]))[:2], level, 0.03)
    with pytest.raises(InputError, match="needs Mojito data with noise_estimates"):
        load(MOJITO_FILE, noise={"model": "from_file"})


def test_a_reduced_file_takes_its_orbits_from_positions_or_another_file(brick):
    assert_expected(load(brick("no travel times", without=["ltts"])).residual)
    bare = brick("bare", without=["ltts", "orbits"])
    with pytest.raises(
        InputError, match="Add a brick that holds the orbits, or give ESA's"
    ) as info:
        load(bare)
    assert "keplerian" not in str(info.value)
    assert_expected(load(bare, data={"orbits": str(MOJITO_FILE)}).residual)


def write_oem(folder):
    """The Keplerian orbits, in the form of ESA's files."""
    times = np.arange(1.1e7, 1.2e7, 86_400.0)
    dates = (Time(EPOCH, scale="tcb") + TimeDelta(times, format="sec")).isot
    orbits = lisaorbits.KeplerianOrbits()
    states = np.dstack([orbits.compute_position(times), orbits.compute_velocity(times)]) / 1e3
    head = (
        "CCSDS_OEM_VERS = 2.0\nCREATION_DATE = 2024-01-01T00:00:00\nORIGINATOR = TEST\n\n"
        "META_START\nOBJECT_NAME = LISA\nOBJECT_ID = -1000\nCENTER_NAME = SUN\n"
        f"REF_FRAME = EME2000\nTIME_SYSTEM = TCB\nSTART_TIME = {dates[0]}\n"
        f"STOP_TIME = {dates[-1]}\nMETA_STOP\n\n"
    )
    folder.mkdir()
    for number in range(3):
        rows = (" ".join(map(str, [x, *y])) for x, y in zip(dates, states[:, number], strict=True))
        (folder / f"orbit.oem{number + 1}").write_text(head + "\n".join(rows) + "\n")
    return sorted(map(str, folder.iterdir()))


def test_oem_files_as_a_folder_or_a_list(tmp_path, capfd):
    names = write_oem(tmp_path / "esa")
    for orbits in (tmp_path / "esa", names):
        settings = load_settings({"data": SAID | {"orbits": orbits}})
        assert_expected(load_detections(TABLE, settings).residual)
        (tmp_path / "again.toml").write_text(to_toml(settings))
        assert load_settings(tmp_path / "again.toml") == settings
    assert capfd.readouterr() == ("", "")
    for orbits, message in [(names[0], "three OEM files"), (names[:1] * 3, "two are the same")]:
        with pytest.raises(InputError, match=message):
            load(TABLE, data=SAID | {"orbits": orbits})


@pytest.mark.parametrize("path", [MOJITO_FILE, support.SPRITZ_FILE])
def test_orbits_that_contradict_the_files_are_refused(path):
    assert load(path, data={"orbits": "keplerian"}).residual.span.size
    with pytest.raises(InputError, match="light seconds from where the data's own orbits"):
        load(path, data={"orbits": "equal_armlength"})


def test_a_merger_beyond_the_orbits_is_refused():
    with pytest.raises(InputError, match=r"The orbits end at \d+ s, before --time"):
        load(MOJITO_FILE, merger=EXPECTED.span.end + 20 * 86_400)


@pytest.mark.parametrize("step", [1, -1])
def test_a_transient_at_either_end_is_a_gap_and_is_reported(step):
    table, rows = TABLE.copy(), TABLE.index[::step][:60]
    table.loc[rows, "X"] += 1e-9 * np.exp(-np.arange(60) / 2)
    detections = load(table, data=SAID)
    missing = detections.residual.missing[::step]
    assert missing[:45].all()
    assert not missing[100:].any()
    assert "transient" in list_events(detections)["notes"][0]
    table.loc[1000, "X"] = 1e-9
    with pytest.raises(InputError, match="which no signal or glitch does"):
        load(table, data=SAID)


def test_the_catalogue_is_turned_to_the_ecliptic_and_the_mission_clock(tmp_path):
    with h5py.File(path := tmp_path / "catalogue.hdf5", "w") as file:
        file.create_group("Binaries").update({name: [value] * 2 for name, value in ROW.items()})
    source, _ = read_sources(path)
    sky = SkyCoord(ROW["RightAscension"], ROW["Declination"], unit="rad")
    north = sky.directional_offset_by(0 * units.rad, 1e-5 * units.rad)
    sky, north = (x.transform_to(BarycentricMeanEcliptic()) for x in (sky, north))
    # ψ counts from west to north, as a position angle does.
    polarization = (ROW["PolarisationAngle"] + sky.position_angle(north).rad) % np.pi
    found = source.ecliptic_longitude, source.ecliptic_latitude, source.polarization
    np.testing.assert_allclose(found, [sky.lon.rad, sky.lat.rad, polarization], atol=1e-5)
    assert source.binary.mass_2 == pytest.approx(ROW["SecondaryMassSSBFrame"])
    assert utc(EPOCH, source.coalescence_time).startswith("2038-05-27T12:14:51.1")
    with pytest.raises(InputError, match="is a catalogue, not data"):
        load(path)
    with pytest.raises(InputError, match="lists no sources"):
        read_sources(MOJITO_FILE)


def test_the_ldcs_irregular_files(tmp_path):
    path = shutil.copy(support.SANGRIA_FILE, tmp_path)
    with h5py.File(path, "r+") as file:
        del file["obs/config/orbit_type"]
        file["obs/config/orbit_type"] = "analytic"
    assert load(path).residual.instrument == support.SANGRIA
    with h5py.File(path, "r+") as file:
        del file["obs/config"], file["instru"]
    with h5py.File(radler := tmp_path / "radler.hdf5", "w") as file:
        file["H5LISA/PreProcess/TDIdata"] = TABLE.to_numpy()
    for blind in (path, radler):
        with pytest.raises(InputError, match=r"Sangria and Radler have 1\.5 and .equal_armlength"):
            load(blind)
    assert_expected(load(radler, data=SAID).residual)


@pytest.mark.slow
def test_bricks_give_a_posterior_with_the_catalogues_truth_on_it(tmp_path):
    bricks.write_bricks(tmp_path)
    data, catalogue = (tmp_path / "noise.h5", tmp_path / "source16.h5"), tmp_path / "catalogue.hdf5"
    ended = command("infer", *data, "--catalogue", catalogue, "--out", tmp_path / "run")
    assert ended.exit_code == 0
    result = merganser.load_result(tmp_path / "run")
    assert result.summary["waveform"] == "IMRPhenomTHM"
    assert result.summary["coalescence_utc"]["median"].startswith("2038-05-27T12:1")
    ranks = result.diagnostics["truth_rank"].to_series()
    assert set(ranks.index) == set(bricks.SOURCE._fields) - {"phase"}
    assert ranks.between(0.0005, 0.9995).all()
    assert "<th>Truth</th>" in (tmp_path / "run/report.html").read_text()
