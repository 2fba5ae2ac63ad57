"""How two mergers' fits depend on each other, to first order."""

import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.data.segment import Segment
from merganser.maximize.levenberg_marquardt import Tangent
from merganser.maximize.multistart import Fit, start_at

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
        white = np.hstack([c.whiten(x) for c, x in zip(segment.conditioning, slopes, strict=True)])
        _, sizes, axes = np.linalg.svd(white, full_matrices=False)
        return axes * (sizes / np.hypot(1, sizes))[:, None]

    return float(np.linalg.norm(scaled(first) @ scaled(second).T, 2) ** 2)
