"""Pictures of a result. Each function takes one, and returns a Matplotlib figure.

>>> merganser.plots.sky_map(merganser.load_result("runs/first")).savefig("sky.pdf")
"""

from merganser.output.plots.corner import corner
from merganser.output.plots.data import noise_fit, spectrogram, whitened_data
from merganser.output.plots.machinery import likelihood_errors, losses, pca_spectrum, traces
from merganser.output.plots.sky import sky_map

__all__ = [
    "corner",
    "likelihood_errors",
    "losses",
    "noise_fit",
    "pca_spectrum",
    "sky_map",
    "spectrogram",
    "traces",
    "whitened_data",
]
