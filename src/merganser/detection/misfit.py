"""What a best fit leaves of its own merger, and how loud an event that could pass for.

A template of the wrong family leaves a burst where the merger is loudest, and weaker ones wherever
it is heard. So the burst at the merger measures the misfit, and sets a slack for all the others.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy import fft

from merganser.arrays import Host
from merganser.data.bursts import Burst, Slack, loudest_burst
from merganser.data.mitigation import Gate
from merganser.data.segment import Segment
from merganser.detection.matched_filter import LONGEST_TEMPLATE
from merganser.lisa.source import Binary
from merganser.lisa.waveform import cutoff_frequency
from merganser.maximize.multistart import Fit

#: Near a merger, a burst counts well before it could fail the residual check.
P_VALUE = 3e-8
#: The merger's core is where its SNR within a few cycles is over this share of the highest.
CORE = 0.3
#: A misfit's bursts reach this multiple of its SNR, times the merger's own over its highest.
#: For hours its ringing reaches the second.
HEADROOM, RINGING = 3.0, 0.1
#: A template has about this long (s) of its SNR² within a burst, over the time to its merger.
PASSAGE = 1800.0
#: The window's excess power counts as misfit up to this multiple of the burst's, and up to this
#: share of the merger's SNR.
MOST_SPREAD, MOST_MISFIT = 4.0, 0.25
#: An SNR² that biases no spectrum.
NEGLIGIBLE = 20.0


class Misfit(NamedTuple):
    """How a merger's SNR² builds up over its window, and the burst at its core, if there is one."""

    times: Float[Host, " size"]
    build_up: Float[Host, " size"]
    loudness: Float[Host, " size"]
    burst: Burst | None
    snr: float

    @classmethod
    def around(cls, signal: Float[Host, "channels size"], binary: Binary, segment: Segment) -> Self:
        """With no burst."""
        times = segment.span.times
        white = fft.irfft(segment.fourier(segment.whiten(signal))[:2])[:, : len(times)]
        build_up = ((white**2).sum(axis=0) * ~segment.missing).cumsum()
        build_up /= build_up[-1]
        reach = 300 + 8 / float(cutoff_frequency(binary))
        local = np.interp(times + reach, times, build_up) - np.interp(
            times - reach, times, build_up
        )
        return cls(times, build_up, np.sqrt(local / local.max()), None, 0.0)

    @classmethod
    def of(cls, fit: Fit, segment: Segment) -> Self:
        """`segment` holds the merger."""
        quiet = cls.around(signal := fit.signal(segment), fit.source.binary, segment)

        def elsewhere(time: Host) -> Host:
            return np.where(np.interp(time, quiet.times, quiet.loudness) > CORE, 0.0, np.inf)

        residual = segment.fourier(segment.residual(signal))
        burst = loudest_burst(residual, segment, elsewhere)
        if burst.p_value > P_VALUE:
            return quiet
        excess = (np.abs(residual) ** 2).sum() - segment.freedom()
        power = np.clip(excess, burst.power, MOST_SPREAD * burst.power)
        snr = float(min(np.sqrt(power), MOST_MISFIT * fit.snr))
        return quiet._replace(burst=burst, snr=snr)

    @property
    def power(self) -> float:
        return self.burst.power if self.burst else 0.0

    def as_gate(self, longest: float) -> Gate:
        """The times that hold all but `NEGLIGIBLE` of it, if it builds up as the signal does."""
        start = float(np.interp(NEGLIGIBLE / self.snr**2, self.build_up, self.times))
        end = float(self.times[-1])
        return Gate(max(start, end - longest), end, self.snr)

    def slack(self, time: Host) -> Host:
        """The SNR of a burst that the misfit could explain."""
        share = np.clip(HEADROOM * self.loudness, RINGING, 1.5)
        near = time < self.times[-1] + LONGEST_TEMPLATE
        return self.snr * np.interp(time, self.times, share, left=0, right=RINGING) * near

    def trigger_slack(self, time: Host) -> Host:
        """The same of a merger. A later one's template picks up the burst as it sweeps past."""
        delay = time - (self.burst.time if self.burst else 0)
        passing = np.sqrt(PASSAGE / (PASSAGE + np.abs(delay))) * (delay > 0)
        return np.maximum(self.slack(time), self.snr * passing * (delay < 2 * LONGEST_TEMPLATE))


def together(slacks: Sequence[Slack]) -> Slack:
    return lambda time: sum((slack(time) for slack in slacks), np.zeros_like(time))
