"""Pictures of a posterior."""

import corner
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from merganser.output.draws import unwrap

LABELS = {
    "chirp_mass": "chirp mass\n[10⁶ M☉]",
    "mass_ratio": "mass ratio",
    "chi_1": "χ₁",
    "chi_2": "χ₂",
    "luminosity_distance": "distance\n[Gpc]",
    "inclination": "inclination",
    "polarization": "polarisation\nmod π/2",
    "phase": "phase\nmod π/2",
    "ecliptic_longitude": "longitude",
    "ecliptic_latitude": "latitude",
    "coalescence_time": "time [s] after\n{time:,.0f} s",
}
SCALES = {"chirp_mass": 1e6, "luminosity_distance": 1e3}
PERIODS = {"polarization": np.pi / 2, "phase": np.pi / 2, "ecliptic_longitude": 2 * np.pi}


def corner_plot(posterior: xr.Dataset) -> Figure:
    """All pairs of the free parameters, with contours at 50% and 90%.

    The rarest 0.2% of each marginal is left out, so that a faint sky mode cannot shrink the rest.
    """
    columns = {name: posterior[name].values.ravel() / SCALES.get(name, 1) for name in LABELS}
    for name, period in PERIODS.items():
        columns[name] = unwrap(columns[name], period)
    time = np.median(columns["coalescence_time"]).round()
    columns["coalescence_time"] -= time
    columns = {name: values for name, values in columns.items() if np.ptp(values) > 0}
    figure = corner.corner(
        np.column_stack(list(columns.values())),
        fig=Figure(figsize=(20, 20)),
        labels=[LABELS[name].format(time=time) for name in columns],
        range=[0.998] * len(columns),
        bins=40,
        smooth=1.0,
        levels=(0.5, 0.9),
        color="#1f5c8b",
        plot_datapoints=False,
        plot_density=False,
        fill_contours=True,
        max_n_ticks=3,
        labelpad=0.12,
        label_kwargs={"fontsize": 13},
        quiet=True,
    )
    figure.subplots_adjust(left=0.07, bottom=0.07, right=0.99, top=0.99)
    figure.text(0.8, 0.9, f"verdict: {posterior.attrs['verdict']}\nangles in radians", fontsize=20)
    return figure
