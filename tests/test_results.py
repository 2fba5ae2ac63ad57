"""The report, the plots, and a result in other libraries' forms."""

import shutil
from dataclasses import replace
from html.parser import HTMLParser

import bilby
import h5py
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import merganser
from merganser.adapters.bilby import to_result
from merganser.data.catalogue import to_source
from merganser.lisa.frames import wave_basis
from merganser.lisa.source import Source
from merganser.output.plots.common import Shown
from merganser.output.plots.corner import _Scale
from merganser.output.report import draw_all, report
from merganser.output.sky import credible_region
from merganser.pipeline.configuration import load_settings
from tests import support


@pytest.fixture(scope="module")
def result(run):
    return merganser.load_result(run)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += [data.strip()] * (
            self.lasttag not in ("title", "style") and bool(data.strip())
        )


def test_the_report_opens_offline_with_the_verdict_first_and_every_plot(result):
    page = Page((result.folder / "report.html").read_text())
    assert page.text[0] == "Verdict: passed"
    assert len(page.links) == len(merganser.plots.__all__)
    assert all(link.startswith("data:image/png;base64,iVBOR") for link in page.links)
    row = page.text[page.text.index("chirp_mass") :]
    interval = result.summary["parameters"]["chirp_mass"]
    assert list(map(float, row[1:4])) == pytest.approx(list(interval.values()), rel=1e-5)
    assert row[4] == "M☉"


def test_users_text_stays_text_and_a_failure_says_what_to_change(result):
    odd = """<script>alert("{{ 1 + 1 }}")</script> & <img src='x'>"""
    failed = result.summary | {"verdict": "failed", "reasons": [f"Widen [prior]. {odd}"]}
    html = report(replace(result, summary=failed), {}, odd + "\udcff", f"# </pre>{odd}").decode()
    page = Page(html)
    assert not {"script", "img"} & set(page.tags)
    assert page.text[:3] == [
        "Verdict: failed",
        "Do not rely on this posterior.",
        *failed["reasons"],
    ]
    assert sum(odd in text for text in page.text) == 3


@pytest.mark.parametrize("name", merganser.plots.__all__)
def test_labels_lie_within_the_figure_and_no_axis_has_an_offset(name, result):
    figure = getattr(merganser.plots, name)(result)
    figure.draw_without_rendering()
    for axes in figure.axes:
        assert not axes.xaxis.get_offset_text().get_text() + axes.yaxis.get_offset_text().get_text()
    assert any(text.get_text() for text in figure.findobj(Text))
    drawn, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert min(drawn.x0, drawn.y0, width - drawn.x1, height - drawn.y1) > -0.01


@pytest.mark.parametrize("distinct", [1, 2, 5])
def test_stuck_chains_still_get_their_plots(distinct, result):
    rows = np.arange(result.posterior.sizes["draw"]) % distinct
    stuck = result.posterior.isel(chain=np.zeros(result.posterior.sizes["chain"], int), draw=rows)
    images = draw_all(replace(result, posterior=stuck))
    assert set(merganser.plots.__all__) - set(images) == (
        {"corner", "traces"} if distinct == 1 else set()
    )


def test_a_plot_names_what_a_result_lacks(result):
    with pytest.raises(merganser.InputError, match="no posterior"):
        merganser.plots.corner(replace(result, posterior=None))


def test_the_plotted_residual_is_unit_noise_under_the_plotted_spectrum(result):
    diagnostics = result.diagnostics
    assert (diagnostics["whitened"] - diagnostics["fit"]).std() == pytest.approx(1, abs=0.05)
    ratio = diagnostics["residual_noise"] / diagnostics["assumed_noise"]
    assert ratio.median() == pytest.approx(1, abs=0.1)


def test_the_corner_plot_gives_each_narrow_mode_half_of_an_axis(rng):
    draws = np.r_[rng.normal(1, 1e-3, 7000), rng.normal(4, 1e-2, 3000)]
    places = _Scale.of(Shown("", draws, np.nan))(np.array([1, 1.002, 2.5, 4]))
    np.testing.assert_allclose(places, [0.25, 0.4, np.nan, 0.75], atol=0.04)


@pytest.mark.parametrize(("longitude", "latitude"), [(0.0, 0.3), (2.0, -1.5)])
@pytest.mark.parametrize("widths", [(1e-5, 3e-4), (0.01, 0.005)])
def test_the_sky_area_of_two_gaussians(longitude, latitude, widths, rng):
    x, y = (rng.standard_normal((20_000, 2)) * widths @ [[0.8, 0.6], [-0.6, 0.8]]).T
    k, west, north = np.asarray(wave_basis(longitude, latitude))
    mode = np.arange(len(x)) % 2
    points = (np.outer(x, west) + np.outer(y, north) - k) * (1 - 2 * mode)[:, None]
    sky = np.arctan2(points[:, 1], points[:, 0]), np.arctan2(points[:, 2], np.hypot(*points.T[:2]))
    area, inside = credible_region(sky[0] % (2 * np.pi), sky[1], mode)
    ellipse = -2 * np.pi * np.log(0.1) * np.degrees(widths).prod()
    assert list(area.values()) == pytest.approx([ellipse] * 2, rel=0.06)
    assert inside.mean() == pytest.approx(0.9, abs=0.015)


def test_the_area_of_the_whole_sky(rng):
    longitude, latitude = rng.uniform(0, 2 * np.pi, 20_000), np.arcsin(rng.uniform(-1, 1, 20_000))
    mode = (longitude // (np.pi / 2) + 4 * (latitude < 0)).astype(int)
    area = sum(credible_region(longitude, latitude, mode).area.values())
    assert area == pytest.approx(0.9 * 41_253, rel=0.12)


def test_pandas_reads_the_export_in_both_sets_of_columns(result, tmp_path):
    merganser.export(result.folder, tmp_path / "draws.csv")
    merganser.export(result.folder, tmp_path / "ldc.csv", columns="LDC")
    ours, theirs = (pd.read_csv(tmp_path / name) for name in ("draws.csv", "ldc.csv"))
    np.testing.assert_allclose(ours["mass_1"], result.posterior["mass_1"].values.ravel(), 1e-14)
    with h5py.File(support.SPRITZ_FILE) as file:
        assert set(theirs) == {*file["sky/cat"].dtype.names, "verdict"}
    assert set(ours["verdict"]) == set(theirs["verdict"]) == {"passed"}
    for row in (0, 5000, 20_000):
        back = np.array(to_source(dict(theirs.loc[row])))
        np.testing.assert_allclose(back, ours.loc[row, list(Source._fields)].tolist(), rtol=1e-9)
    with pytest.raises(merganser.InputError, match="--force"):
        merganser.export(result.folder, tmp_path / "draws.csv")


def test_bilby_saves_reads_and_summarises_a_result(result, tmp_path):
    to_result(result).save_to_file(outdir=tmp_path)
    theirs = bilby.read_in_result(tmp_path / "merganser_result.json")
    assert theirs.log_bayes_factor == result.summary["log_bayes_factor"]
    median = theirs.get_one_dimensional_median_and_error_bar("chirp_mass").median
    assert median == pytest.approx(result.summary["parameters"]["chirp_mass"]["median"])
    assert np.isfinite(theirs.priors.ln_prob(dict(theirs.posterior.loc[0, list(Source._fields)])))


def test_a_result_without_diagnostics_opens_and_a_damaged_one_is_named(run, tmp_path):
    for name in ("summary.json", "posterior.nc", "config.toml"):
        shutil.copy(run / name, tmp_path)
    assert len(merganser.load_result(tmp_path).to_dataframe()) > 20_000
    assert load_settings(tmp_path / "config.toml").seed == 5
    (tmp_path / "posterior.nc").write_bytes((run / "posterior.nc").read_bytes()[:9000])
    with pytest.raises(merganser.InputError, match="no whole result"):
        merganser.load_result(tmp_path)
