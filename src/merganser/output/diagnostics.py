"""The contents of `diagnostics.nc`: what the plots need beyond the posterior."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from jaxtyping import Float
from scipy import fft

from merganser.arrays import Host
from merganser.data.segment import Segment
from merganser.inference.findings import Findings
from merganser.lisa.noise import Spectrum
from merganser.surrogate.model import Model

FORMAT_VERSION = 1
NOISE_BINS = 120

type Variables = dict[str, Any]


class Truth(NamedTuple):
    """A catalogue's source, and the share of draws below it in each quantity."""

    values: dict[str, float]
    ranks: dict[str, float]


def diagnose(
    segment: Segment, signal: Float[Host, "channels size"], findings: Findings, truth: Truth | None
) -> xr.Dataset:
    """`signal` is the best fit's."""
    variables = _series(segment, signal) | _noise(segment, signal)
    if findings.posterior and findings.posterior.compared is not None and findings.model:
        exact, neural = findings.posterior.compared
        variables |= {"exact_log_likelihood": ("draw", exact)}
        variables |= {"neural_log_likelihood": ("draw", neural)}
    if findings.model:
        variables |= _training(findings.model)
    if truth:
        variables |= {
            "parameter": list(truth.values),
            "truth": ("parameter", list(truth.values.values())),
            "truth_rank": ("parameter", [truth.ranks.get(name, np.nan) for name in truth.values]),
            "truth_log_likelihood_rank": truth.ranks["log_likelihood"],
        }
    channels = {"channel": list("AET"[: segment.channels])}
    return xr.Dataset(variables, channels, {"format_version": FORMAT_VERSION})


def _series(segment: Segment, signal: Float[Host, "channels size"]) -> Variables:
    """Whitened, in units of the noise. The raw data still have their glitches."""

    def in_time(segment: Segment, series: Host) -> tuple[tuple[str, str], Host]:
        white = fft.irfft(segment.fourier(segment.whiten(series)))[:, : segment.span.size]
        white *= segment.fourier_length / 2 / np.sqrt(np.count_nonzero(segment.gain[0]))
        return ("channel", "time"), np.where(segment.missing, np.nan, white).astype(np.float32)

    return {
        "time": segment.span.times,
        "raw": in_time(replace(segment, glitches=()), segment.data),
        "whitened": in_time(segment, segment.data),
        "fit": in_time(segment, signal),
    }


def _noise(segment: Segment, signal: Float[Host, "channels size"]) -> Variables:
    """Spectral densities. The residual's is its whitened power, in bins, times the assumed one."""
    power = np.abs(segment.fourier(segment.residual(signal))) ** 2
    edges = np.geomspace(*segment.band, NOISE_BINS + 1)
    frequency, used = np.sqrt(edges[1:] * edges[:-1]), segment.gain > 0
    total, count = (
        np.array([np.histogram(segment.frequency, edges, weights=row)[0] for row in rows])
        for rows in (power, used * segment.freedom() / used.sum())
    )
    assumed, analytic = (
        spectrum(frequency)[: segment.channels]
        for spectrum in (segment.spectrum, Spectrum(segment.instrument))
    )
    measured = assumed * total / np.where(count > 0, count, np.nan)
    densities = {"assumed_noise": assumed, "analytic_noise": analytic, "residual_noise": measured}
    each = {name: (("channel", "frequency"), values) for name, values in densities.items()}
    return {"frequency": frequency, **each}


def _training(model: Model) -> Variables:
    variance, location, flow = model.history
    return {
        "component_variance": ("component", variance),
        "rank": len(model.likelihood.summary),
        **{
            f"{name}_{kind}_loss": (f"{name}_epoch", values)
            for name, losses in {"location": location, "flow": flow}.items()
            for kind, values in {
                "training": np.append(np.nan, losses.training),
                "validation": losses.validation,
            }.items()
        },
    }
