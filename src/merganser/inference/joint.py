"""The joint posterior of close mergers, from each one's own.

Each was sampled with its neighbours' errors marginalised to first order, which is nearly its
marginal. The exact likelihood of every pair of their draws then weighs the draws, and pairs them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from merganser.arrays import Host
from merganser.data.segment import Segment
from merganser.inference.checks import Check, at_least, failures
from merganser.inference.findings import Findings
from merganser.inference.posterior import mixing_checks, mixing_of
from merganser.inference.problem import Draws, Signals
from merganser.sampling.coupling import Side, marginal_log_weight, paired
from merganser.sampling.importance import efficiency, resample

LEAST_EFFICIENCY = 0.25
#: Directions in which the signals share less than this (nat) are left out.
LEAST_COUPLING = 2e-3


def join(
    whole: Segment,
    parts: Sequence[tuple[Segment, Findings]],
    effective_samples: int,
    rng: np.random.Generator,
) -> list[Findings]:
    """Each merger's findings, with draws that belong together row by row.

    `whole` holds all their signals, and each part has the segment that it was sampled on.
    """
    each = [findings for _, findings in parts]
    signals = [x.posterior.draws.signals for x in each if x.posterior and x.posterior.draws.signals]
    checks = [_neighbours_check(each, own) for own in each]
    if len(signals) < len(each):
        return [
            replace(x, checks=[*x.checks, check]) for x, check in zip(each, checks, strict=True)
        ]
    rows, least = _rows(whole, [segment for segment, _ in parts], signals, rng)
    joint = at_least(
        "joint_efficiency",
        least,
        LEAST_EFFICIENCY,
        "These mergers depend on each other too strongly to be joined, and no setting mends that. "
        "Each one's draws allow only roughly for the other.",
    )
    if not joint.passed:
        return [replace(x, checks=[*x.checks, joint]) for x in each]
    return [
        _taken(findings, own, [joint, check], effective_samples)
        for findings, own, check in zip(each, rows, checks, strict=True)
    ]


def _neighbours_check(each: Sequence[Findings], own: Findings) -> Check:
    failed = [x for x in each if x is not own and (failures(x.checks) or not x.posterior)]
    advice = (
        f"A merger that is sampled with this one failed. {failed[0].reasons[0]}" if failed else ""
    )
    return at_least("neighbours_passed", not failed, 1, advice)


def _rows(
    whole: Segment,
    segments: Sequence[Segment],
    signals: Sequence[Signals],
    rng: np.random.Generator,
) -> tuple[list[Int[Host, " rows"]], float]:
    """Each merger's rows in the joint draws, and the least efficiency. They join one at a time."""
    means, changes = zip(*(_whitened(whole, x) for x in signals), strict=True)
    residual, sides = whole.white.ravel() - sum(means), []
    for segment, own, change in zip(segments, signals, changes, strict=True):
        mean, sampled = _whitened(segment, own)
        centred = own.weights - own.weights.mean(axis=0)
        excess = _log_likelihood(residual, centred, change)
        sides.append(
            Side(excess - _log_likelihood(segment.white.ravel() - mean, centred, sampled), centred)
        )

    count, least = len(sides[0].vector), 1.0
    rows, group = [np.arange(count)], sides[0]
    for number, side in enumerate(sides[1:], 1):
        first, second = _coupled(group, side, np.vstack(changes[:number]) @ changes[number].T)
        weights = marginal_log_weight(first, second), marginal_log_weight(second, first)
        ours, theirs = (resample(x, count, rng) for x in weights)
        theirs = theirs[paired(first.vector[ours], second.vector[theirs], rng)]
        rows = [*(each[ours] for each in rows), theirs]
        group = Side(np.zeros(count), np.hstack([group.vector[ours], side.vector[theirs]]))
        least = min(least, *map(efficiency, weights))
    return rows, least


def _whitened(segment: Segment, signals: Signals) -> tuple[Host, Host]:
    """The mean signal, and each term's series, with the channels side by side."""
    pairs = zip(segment.conditioning, signals.series, strict=True)
    white = np.hstack([conditioning.whiten(series) for conditioning, series in pairs])
    return signals.weights.mean(axis=0) @ white, white


def _log_likelihood(
    residual: Float[Host, " n"], weights: Float[Host, "rows terms"], white: Float[Host, "terms n"]
) -> Float[Host, " rows"]:
    return np.vecdot(weights, white @ residual - weights @ (white @ white.T) / 2)


def _coupled(first: Side, second: Side, products: Float[Host, "terms others"]) -> tuple[Side, Side]:
    """With the fewest columns whose dot products are those of the signals."""
    (x, own), (y, other) = (np.linalg.qr(side.vector) for side in (first, second))
    left, sizes, right = np.linalg.svd(own @ products @ other.T, full_matrices=False)
    kept = sizes > LEAST_COUPLING * len(x)
    root = np.sqrt(sizes[kept])
    return first._replace(vector=x @ left[:, kept] * root), second._replace(
        vector=y @ right[kept].T * root
    )


def _taken(
    findings: Findings, rows: Int[Host, " rows"], more: list[Check], effective_samples: int
) -> Findings:
    assert findings.posterior
    posterior, draws = findings.posterior, findings.posterior.draws
    variables, statistics = (
        {name: x[rows] for name, x in each.items()} for each in (draws.variables, draws.statistics)
    )
    # Pairing shuffles the draws, which would hide how their chains mixed.
    mixing = mixing_of(
        {name: x[np.sort(rows)] for name, x in draws.variables.items()}, posterior.chains
    )
    checks = {check.name: check for check in findings.checks}
    for check in mixing_checks(mixing, effective_samples):
        if checks[check.name].passed or check.name == "effective_sample_size":
            checks[check.name] = check
    posterior = replace(
        posterior, draws=Draws(draws.space, variables, statistics), convergence=mixing
    )
    return replace(findings, checks=[*checks.values(), *more], posterior=posterior)
