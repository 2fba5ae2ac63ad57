"""The contents of `summary.json`."""

import platform
from collections import Counter
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from merganser.arrays import Host
from merganser.inference.checks import Check
from merganser.inference.posterior import Posterior
from merganser.inference.refinement import Findings
from merganser.output.draws import unwrap
from merganser.output.sky import credible_region
from merganser.parameters.prior import Prior
from merganser.sampling.importance import efficiency

FORMAT_VERSION = 1
REASONS = {
    "no_source": [
        "No merger stands out of the noise and the glitches, at the times asked for. "
        "`merganser search` lists what the whole file holds; check --time and [data] band."
    ],
    "unverified": ["A noisy simulator has no exact likelihood to check the network against."],
}


def summarise(findings: Findings, snr: float) -> dict[str, Any]:
    """Plain JSON values. Figures that a run did not reach are null; `snr` is the search's."""
    checks = {check.name: check for check in findings.checks}
    failed = [check for check in findings.checks if not check.passed]
    posterior, own = findings.posterior, findings.own_calls
    verified = posterior if posterior and posterior.verified else None
    verdict = (
        "failed" if failed else "passed" if verified else "unverified" if checks else "no_source"
    )
    sky_modes = _sky_modes(posterior) if posterior else []
    reasons = [check.advice for check in failed] + REASONS.get(verdict, [])
    return {
        "format_version": FORMAT_VERSION,
        "verdict": verdict,
        "reasons": list(dict.fromkeys(reasons)),
        "checks": {name: _describe(check) for name, check in checks.items()},
        "snr": float(np.median(posterior.snr) if posterior else snr),
        "importance_efficiency": verified and efficiency(verified.log_weight),
        **{
            name: _finite(checks[name].value) if name in checks else None
            for name in ("pareto_k", "effective_sample_size", "r_hat")
        },
        "log_bayes_factor": posterior and _finite(posterior.log_bayes_factor),
        "log_bayes_factor_error": posterior and _finite(posterior.log_bayes_factor_error),
        "nan_log_densities": posterior and posterior.not_a_number,
        "rounds": findings.rounds,
        "simulator_calls": findings.simulator_calls,
        "own_simulator": own
        and {
            "calls": own.count,
            "failures": len(own.failures),
            "commonest_failures": dict(Counter(own.failures).most_common(5)),
        },
        "sky_area_90": posterior and sum(mode["sky_area_90"] for mode in sky_modes),
        "sky_modes": sky_modes,
        "parameters": _intervals(posterior.variables) if posterior else {},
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
    packages = "merganser", "jax", "blackjax", "ripplegw", "lisaorbits"
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


def describe_prior(prior: Prior) -> dict[str, dict[str, Any]]:
    return {
        name: {"low": float(each.low), "high": float(each.high), "shape": each.shape}
        for name, each in prior._asdict().items()
    }


def _describe(check: Check) -> dict[str, Any]:
    return {"value": _finite(check.value), "limit": check.limit, "passed": check.passed}


def _finite(value: float) -> float | None:
    return value if np.isfinite(value) else None


def _sky_modes(posterior: Posterior) -> list[dict[str, Any]]:
    modes, counts = np.unique_counts(posterior.sky_mode)
    sky = posterior.variables["ecliptic_longitude"], posterior.variables["ecliptic_latitude"]
    area = credible_region(*sky, posterior.sky_mode).area
    return [
        {
            "sky_mode": int(mode),
            "quarter_turns": int(mode % 4),
            "reflected": bool(mode >= 4),
            "weight": float(count / counts.sum()),
            "sky_area_90": area[mode],
            "parameters": _intervals(
                {name: x[posterior.sky_mode == mode] for name, x in posterior.variables.items()}
            ),
        }
        for count, mode in sorted(zip(counts, modes, strict=True), reverse=True)
    ]


def _intervals(variables: dict[str, Host]) -> dict[str, dict[str, float]]:
    """Medians and central 90% intervals. A longitude's interval may pass 0 or 2π."""
    intervals = {}
    for name, values in variables.items():
        if "longitude" in name:
            values = unwrap(values, 2 * np.pi)
        quantiles = np.quantile(values, [0.5, 0.05, 0.95]).tolist()
        intervals[name] = dict(zip(("median", "low", "high"), quantiles, strict=True))
    return intervals
