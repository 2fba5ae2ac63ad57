"""The contents of `summary.json`."""

import platform
from collections import Counter
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from merganser.arrays import Host
from merganser.inference.checks import Check
from merganser.inference.findings import Findings
from merganser.inference.problem import Draws
from merganser.output.draws import unwrap
from merganser.output.sky import credible_region
from merganser.parameters.aligned_spin import SOURCE
from merganser.parameters.prior import Prior
from merganser.parameters.space import ParameterSpace
from merganser.sampling.importance import efficiency

FORMAT_VERSION = 1


def summarise(findings: Findings, snr: float) -> dict[str, Any]:
    """Plain JSON values. Figures that a run did not reach are null; `snr` is the search's."""
    checks = {check.name: check for check in findings.checks}
    posterior, own = findings.posterior, findings.own_calls
    compared = posterior if posterior and posterior.compared is not None else None
    draws = posterior.draws if posterior else Draws(ParameterSpace(()), {}, {})
    sky_modes = _sky_modes(draws) if "sky_mode" in draws.statistics else []
    return {
        "format_version": FORMAT_VERSION,
        "verdict": findings.verdict,
        "reasons": findings.reasons,
        "checks": {name: _describe(check) for name, check in checks.items()},
        "snr": float(np.median(draws.statistics.get("snr", snr))),
        "importance_efficiency": compared and efficiency(compared.log_weight),
        **{
            name: _finite(checks[name].value) if name in checks else None
            for name in ("pareto_k", "effective_sample_size", "r_hat")
        },
        "log_bayes_factor": posterior and _finite(posterior.log_bayes_factor),
        "log_bayes_factor_error": posterior and _finite(posterior.log_bayes_factor_error),
        "waveforms": [
            each._asdict() | {"log_bayes_factor": _finite(each.log_bayes_factor)}
            for each in findings.waveforms
        ],
        "waveform_error": None
        if findings.error_probability is None
        else {"probability": findings.error_probability, "widening": findings.widening},
        "nan_log_densities": posterior and posterior.not_a_number,
        "rounds": findings.rounds,
        "refinement": {
            "stopped_by": findings.stopped_by,
            "remedies": [
                {"remedy": remedy, "check": x.name, "value": _finite(x.value), "limit": x.limit}
                for remedy, x in findings.remedies
            ],
        },
        "simulator_calls": findings.simulator_calls,
        "own_simulator": own
        and {
            "calls": own.count,
            "failures": len(own.failures),
            "commonest_failures": dict(Counter(own.failures).most_common(5)),
        },
        "sky_area_90": sum(mode["sky_area_90"] for mode in sky_modes) if sky_modes else None,
        "sky_modes": sky_modes,
        "parameters": _intervals(draws),
        "periods": {each.name: each.period for each in draws.space if each.period},
    }


def summarise_all(events: dict[str, Any], each: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """Of a run on all mergers, from its events and the summary in each merger's folder."""
    for entry, (folder, summary) in zip(events["mergers"], each.items(), strict=False):
        entry |= {"folder": folder, "verdict": summary["verdict"]}
    verdicts = (summary["verdict"] for summary in each.values())
    return {
        "format_version": FORMAT_VERSION,
        "verdict": max(verdicts, key=["passed", "unverified", "failed"].index),
        "reasons": [f"{name}: {reason}" for name in each for reason in each[name]["reasons"]],
        **events,
    }


def versions() -> dict[str, str]:
    packages = "merganser", "jax", "blackjax", "ripplegw", "lalsuite", "phentax", "lisaorbits"
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


def describe_prior(prior: Prior) -> dict[str, dict[str, Any]]:
    return {
        name: {"low": float(each.low), "high": float(each.high), "shape": each.shape}
        for name, each in prior.items()
    }


def prior_from(summary: Mapping[str, Any]) -> Prior:
    """The inverse of `describe_prior`, for a merger."""
    ranges = {name: (x["low"], x["high"], x["shape"]) for name, x in summary["prior"].items()}
    return Prior.of(SOURCE, ranges)


def _describe(check: Check) -> dict[str, Any]:
    return {"value": _finite(check.value), "limit": check.limit, "passed": check.passed}


def _finite(value: float) -> float | None:
    return value if np.isfinite(value) else None


def _sky_modes(draws: Draws) -> list[dict[str, Any]]:
    modes, counts = np.unique_counts(each := draws.statistics["sky_mode"])
    sky = draws.variables["ecliptic_longitude"], draws.variables["ecliptic_latitude"]
    area = credible_region(*sky, each).area
    return [
        {
            "sky_mode": int(mode),
            "quarter_turns": int(mode % 4),
            "reflected": bool(mode >= 4),
            "weight": float(count / counts.sum()),
            "sky_area_90": area[mode],
            "parameters": _intervals(draws, each == mode),
        }
        for count, mode in sorted(zip(counts, modes, strict=True), reverse=True)
    ]


def _intervals(draws: Draws, rows: Host | slice = slice(None)) -> dict[str, dict[str, float]]:
    """Medians and central 90% intervals. A periodic variable's may pass the ends of its range."""
    intervals = {}
    for parameter in draws.space:
        values = draws.variables[parameter.name][rows]
        values = unwrap(values, parameter.period) if parameter.period else values
        quantiles = np.quantile(values, [0.5, 0.05, 0.95]).tolist()
        intervals[parameter.name] = dict(zip(("median", "low", "high"), quantiles, strict=True))
    return intervals
