"""Mojito-style files from the reference folder's maker, and their truths."""

import tomllib

import numpy as np
import tomli_w
from scipy import stats

from merganser.data.recording import Recording
from merganser.lisa.approximants import PHENOM_THM, PHENOM_XHM
from merganser.lisa.instrument import Instrument
from merganser.lisa.signal import Span
from merganser.lisa.source import Binary, Source
from tests import support

#: Phase and time follow each family's own convention, so only these are compared.
COMPARED = (*Binary._fields, "luminosity_distance", "inclination", "ra", "dec")
#: Within the default prior (Mpc).
DISTANCES = 1.5e3, 2.3e5


def truth_of(case):
    (source,) = tomllib.loads(case.read_text())["sources"]
    spins = source["spin_1"][2], source["spin_2"][2]
    values = source | Binary.from_masses(source["mass_1"], source["mass_2"], *spins)._asdict()
    return {name: values[name] for name in COMPARED}


def _offsets(draws, truth):
    """The draws less the truth, in the sky mode that comes nearest to it."""
    turn = (draws["ra"] - truth["ra"] + np.pi) % (2 * np.pi) - np.pi
    nearness = np.sin(draws["dec"]) * np.sin(truth["dec"])
    nearness += np.cos(draws["dec"]) * np.cos(truth["dec"]) * np.cos(turn)
    draws = draws.assign(ra=truth["ra"] + turn)
    draws = draws[draws["sky_mode"] == draws["sky_mode"][nearness.idxmax()]]
    return {name: draws[name].to_numpy() - value for name, value in truth.items()}


def truth_quantiles(draws, truth):
    """The share of draws below the truth."""
    return {name: float(np.mean(x < 0)) for name, x in _offsets(draws, truth).items()}


def worst_sigma(draws, truth):
    """By its quantile. A truth beyond every draw is at least as far as the last, by their width."""
    sigmas = []
    for x in _offsets(draws, truth).values():
        by_rank = abs(stats.norm.ppf((np.sum(x < 0) + 0.5) / (len(x) + 1)))
        sigmas.append(by_rank + np.abs(x).min() / x.std() * (x.min() > 0 or x.max() < 0))
    return float(max(sigmas))


def write_case(path, seed, number):
    """IMRPhenomTHM over Mojito's range, with an SNR that is log-uniform from 50 to 2000."""
    rng = np.random.default_rng([seed, number])
    total, snr = np.exp(rng.uniform(np.log([5e5, 50]), np.log([2.5e7, 2000])))
    start, source = _draw(rng, total, snr)
    source["luminosity_distance"] = np.clip(source["luminosity_distance"], *DISTANCES)
    source |= {"approximant": "IMRPhenomTHM", "modes": [list(mode) for mode in PHENOM_THM.modes]}
    path.write_text(tomli_w.dumps({"seed": seed + number, "start": start, "sources": [source]}))
    return path


def write_foreign_case(path, seed, number):
    """Of a family that no run is offered, with an SNR that is log-uniform from 30 to 3000."""
    rng, source = np.random.default_rng([seed, number]), {"luminosity_distance": 0}
    snr = np.exp(rng.uniform(np.log(30), np.log(3000)))
    while not DISTANCES[0] < source["luminosity_distance"] < DISTANCES[1]:
        start, source = _draw(rng, np.exp(rng.uniform(np.log(4e5), np.log(4e7))), snr)
    source["approximant"] = "TEOBResumS" if number % 4 == 3 else "SEOBNRv4HM"
    path.write_text(tomli_w.dumps({"seed": seed + number, "start": start, "sources": [source]}))
    return path


def _draw(rng, total, snr):
    """The start of four days, and a source in them. Its sky is only roughly accounted for."""
    ratio, (chi_1, chi_2) = rng.uniform(0.1, 1), rng.uniform(-0.9, 0.9, 2)
    start = 5.0 * rng.integers(2e7, 3e7)
    source = {
        "mass_1": total / (1 + ratio),
        "mass_2": total * ratio / (1 + ratio),
        "spin_1": [0.0, 0.0, chi_1],
        "spin_2": [0.0, 0.0, chi_2],
        "inclination": np.arccos(rng.uniform(-1, 1)),
        "phase": rng.uniform(0, 2 * np.pi),
        "polarization": rng.uniform(0, np.pi),
        "ra": rng.uniform(0, 2 * np.pi),
        "dec": np.arcsin(rng.uniform(-1, 1)),
        "time": start + rng.uniform(2e5, 3.2e5),
    }
    span, instrument = Span(source["time"] - 79_200, 5.0, 17_280), Instrument(noise_levels="mojito")
    binary = Binary.from_masses(source["mass_1"], source["mass_2"], chi_1, chi_2)
    rough = Source(*binary, 1.0, source["inclination"], 0.5, 0.0, 1.0, 0.5, source["time"])
    segment = support.segment_of(Recording(span, np.zeros((3, span.size)), instrument))
    at_1_mpc = np.linalg.norm(segment.whiten(segment.signal(rough, PHENOM_XHM)))
    return start, source | {"luminosity_distance": at_1_mpc / snr}
