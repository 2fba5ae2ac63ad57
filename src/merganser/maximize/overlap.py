"""How two mergers' fits depend on each other, to first order."""

import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.data.segment import Segment
from merganser.maximize.levenberg_marquardt import Tangent
from merganser.maximize.multistart import Fit, start_at

#: The sizes that are tried for a neighbour's errors, over those of its posterior.
SIZES = np.geomspace(0.3, 30, 21)

type Slopes = Float[Host, "channels n size"]


def slopes_of(fit: Fit, segment: Segment) -> Slopes:
    """How a fit's signal changes over the range that its parameters have before any data."""
    simulate, basis, position = start_at(segment, fit, fit.coordinates.prior)
    around, step, _ = Tangent.at(simulate, position)
    ratios = simulate.simulator.ratios(around).swapaxes(0, 1)
    return basis.nodes.to_time(np.nan_to_num(ratios[:, 1:] - ratios[:, :1]) / step)


def shared_variance(segment: Segment, first: Slopes, second: Slopes) -> float:
    """The largest share of any parameter's variance that holding the other merger would hide.

    It is the square of their first canonical correlation.
    """

    def scaled(slopes: Slopes) -> Host:
        _, sizes, axes = np.linalg.svd(np.hstack(_whitened(segment, slopes)), full_matrices=False)
        return axes * (sizes / np.hypot(1, sizes))[:, None]

    return float(np.linalg.norm(scaled(first) @ scaled(second).T, 2) ** 2)


def marginalising(segment: Segment, own: Slopes, others: Slopes) -> Slopes:
    """The `uncertain` shapes under which one merger's posterior comes nearest to its marginal.

    Each channel frees those shapes apart, which is too loose. So their size is the one whose
    Gaussian would be reweighted to the marginal most efficiently.
    """
    ours, theirs, count = _whitened(segment, own), _whitened(segment, others), own.shape[1]
    both = np.vstack([np.hstack(ours), np.hstack(theirs)])
    covariance = np.linalg.inv(both @ both.T + np.eye(len(both)))
    errors = np.linalg.cholesky(covariance[count:, count:]).T
    variance, axes = np.linalg.eigh(errors @ theirs @ theirs.mT @ errors.T)
    shared, root = (
        ours @ theirs.mT @ errors.T @ axes,
        np.linalg.cholesky(covariance[:count, :count]),
    )

    def log_efficiency(size: float) -> float:
        lost = shared / (variance + size**-2)[:, None] @ shared.mT
        precision = (ours @ ours.mT - lost).sum(axis=0) + np.eye(count)
        ratio = np.linalg.eigvalsh(root.T @ precision @ root).clip(1e-6, 1.99)
        # A Gaussian that is too wide has also moved, by about its excess.
        return float(np.sum(np.log(ratio * (2 - ratio)) / 2 - np.abs(1 - ratio) / (2 - ratio)))

    return max(SIZES, key=log_efficiency) * errors @ others


def _whitened(segment: Segment, slopes: Slopes) -> Float[Host, "channels n length"]:
    return np.array([c.whiten(x) for c, x in zip(segment.conditioning, slopes, strict=True)])
