"""Joining two sets of draws under a pair weight exp(a + b − x·y)."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from merganser.arrays import Host
from merganser.parallel import on_threads

ROWS_AT_ONCE, SWEEPS = 256, 400


class Side(NamedTuple):
    """Each draw's own log weight, and its vector."""

    log_weight: Float[Host, " rows"]
    vector: Float[Host, "rows n"]


def marginal_log_weight(own: Side, other: Side) -> Float[Host, " rows"]:
    """Each draw's weight, summed over all of the other side's."""
    vectors, weights = (
        x.astype(np.float32) for x in (-other.vector.T, other.log_weight - other.log_weight.max())
    )

    def block(rows: Host) -> Host:
        terms = rows.astype(np.float32) @ vectors + weights
        top = terms.max(axis=1, keepdims=True)
        return np.log(np.exp(np.maximum(terms - top, -60)).sum(axis=1)) + top[:, 0]

    blocks = np.array_split(own.vector, 1 + len(own.vector) // ROWS_AT_ONCE)
    return own.log_weight + np.concatenate(on_threads(block, blocks))


def paired(
    first: Float[Host, "rows n"], second: Float[Host, "rows n"], rng: np.random.Generator
) -> Int[Host, " rows"]:
    """The row of the second that goes with each of the first, for draws of the two marginals.

    Metropolis swaps of partners leave both sets as they are, so neither loses a draw.
    """
    partner = rng.permutation(len(first))
    for _ in range(SWEEPS):
        a, b = rng.permutation(len(first))[len(first) % 2 :].reshape(2, -1)
        gain = np.vecdot(first[a] - first[b], second[partner[a]] - second[partner[b]])
        accepted = gain > -rng.exponential(size=len(a))
        a, b = a[accepted], b[accepted]
        partner[a], partner[b] = partner[b], partner[a]
    return partner
