"""Mojito-style files, made with none of our code by the reference folder's `make_data.py`."""

import os
import tomllib

import numpy as np
import pytest
import tomli_w
from scipy import optimize

import merganser
from merganser.lisa.approximants import PHENOM_THM, WAVEFORMS
from merganser.lisa.ephemeris import FROM_ICRS
from merganser.lisa.frames import Angles, rotate
from merganser.lisa.source import Binary, Source
from tests import support
from validation import nested_sampling
from validation.mojito_cases import truth_of, worst_sigma, write_case

#: SEED in the environment gives another campaign.
SEED, SOURCES = int(os.environ.get("SEED", 20270110)), 20


@pytest.fixture(scope="session")
def case(reference, keep):
    """One of the reference folder's, or a copy with changes."""

    def path(name, label="", source=(), **changes):
        original = reference / f"mojito/cases/{name}.toml"
        if not label:
            return original
        tables = tomllib.loads(original.read_text()) | changes
        tables["sources"][0].update(source)
        (copy := keep / f"{name}-{label}.toml").write_text(tomli_w.dumps(tables))
        return copy

    return path


def finished(files, folder, **options):
    if not (folder / "summary.json").exists():
        merganser.infer(files, folder, **options)
    return merganser.load_result(folder)


def outcome(result, case):
    summary, truth = result.summary, truth_of(case)
    sigma = worst_sigma(result.to_dataframe(), truth) if result.posterior else np.nan
    weights = {x["name"]: round(x["weight"], 3) for x in summary["waveforms"] if x["weight"]}
    print(
        f"\n{case.stem}: {result.verdict}, SNR {summary['snr']:.0f}, {sigma:.1f} σ, {weights},",
        end=" ",
    )
    print(f"{summary['wall_seconds']:.0f} s", summary["reasons"])
    return sigma


def residual_at_snr_2000(path, case):
    """The SNR² that our signal leaves of a noise-free one, with only the time and phase free."""
    (listed,), truth = tomllib.loads(case.read_text())["sources"], truth_of(case)
    sky = rotate(Angles(truth["ra"], truth["dec"], listed["polarization"]), FROM_ICRS)
    binary, time = Binary(*(truth[name] for name in Binary._fields)), listed["time"]
    orientation = truth["luminosity_distance"], truth["inclination"], sky.polarization
    segment = support.segment_of(support.read_recording(path).between(time - 79_200, time + 7200))
    scale, mass = 2000 / np.linalg.norm(segment.white), 4.93e-6 * (binary.mass_1 + binary.mass_2)

    def residual(x):
        source = Source(*binary, *orientation, x[0], *sky[:2], time + x[1] * mass)
        return scale * segment.residual(segment.signal(source, PHENOM_THM)).ravel()

    start = min(
        ([x, 0.0] for x in np.arange(0, 6.3, 0.4)), key=lambda x: np.linalg.norm(residual(x))
    )
    return 2 * optimize.least_squares(residual, np.add(start, 0.1), diff_step=1e-3).cost


@pytest.mark.parametrize(
    ("name", "masses"),
    [
        ("thm-light", ()),
        ("thm-16", ()),
        ("thm-17", ()),
        ("thm-16", (1.6e7, 9e6)),
        ("thm-17", (2.25e7, 2.5e6)),
    ],
)
def test_our_signal_is_the_makers(name, masses, case, make):
    source = dict(zip(("mass_1", "mass_2"), masses, strict=False))
    clean = case(name, "heavy-clean" if masses else "clean", source, noise=False, bricks=False)
    print(left := residual_at_snr_2000(*make(clean), clean))
    assert left < 1


@pytest.mark.parametrize(
    ("name", "family"), [("thm-light", "THM"), ("thm-16", "THM"), ("thm-17", "THM"), ("xhm", "XHM")]
)
def test_a_case_passes_by_default(name, family, case, make, keep):
    result = finished(make(case(name)), keep / name)
    assert outcome(result, case(name)) < 3.29
    assert (result.verdict, result.summary["waveform"]) == ("passed", f"IMRPhenom{family}")


@pytest.mark.parametrize(
    "name", ["eob", "precessing-mild", "precessing-faint", "precessing-strong"]
)
def test_a_merger_of_another_family_is_one_event(name, case, make):
    events = merganser.search(make(case(name)))
    assert (len(events["mergers"]), events["glitches"], events["limits"]) == (1, [], [])


def campaign_run(number, make, keep):
    path = write_case(keep / f"campaign-{SEED}-{number}.toml", SEED, number)
    return finished(make(path), path.with_suffix("")), path


@pytest.mark.parametrize("number", range(SOURCES))
def test_a_fresh_source_has_no_wrong_pass_and_no_false_merger(number, make, keep):
    result, path = campaign_run(number, make, keep)
    sigma = outcome(result, path)
    assert result.verdict != "passed" or sigma < 4
    assert len(result.summary["mergers"]) == 1


def test_at_most_one_fresh_source_fails(make, keep):
    verdicts = [campaign_run(number, make, keep)[0].verdict for number in range(SOURCES)]
    assert verdicts.count("passed") >= SOURCES - 1


def test_two_families_agree_with_nested_sampling(case, make, keep):
    """Source 16 at SNR 90, where IMRPhenomXHM is still likely."""
    path = case("thm-16", "far", {"luminosity_distance": 6.4e5})
    data, evidence = make(path), {}
    for name in ("IMRPhenomTHM", "IMRPhenomXHM"):
        options = {"config": nested_sampling.CONFIG, "waveform": name}
        ours = finished(data, keep / f"far-{name}", **options)
        theirs = nested_sampling.sample(data, ours, WAVEFORMS[name], keep / f"far-{name}.hdf5")
        each = support.divergences(ours.posterior, theirs)
        divergence = max(x for name, x in each.items() if not name.startswith("ecliptic"))
        evidence[name] = ours.summary["log_bayes_factor"], theirs["log_bayes_factor"]
        print(name, ours.verdict, divergence, evidence[name], theirs["effective_sample_size"])
        assert ours.verdict == "passed"
        assert theirs["effective_sample_size"] >= 10_000
        assert divergence < 0.005
    assert abs(np.diff(np.diff(list(evidence.values()), axis=0)).item()) < 0.5
