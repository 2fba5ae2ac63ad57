"""IMRPhenomXAS and IMRPhenomXHM (arXiv:2001.11412, 2001.10914) from LAL, mode by mode.

The (2,2) phase and time are zero at the ringdown frequency less its damping frequency. Mode mixing
leaves a higher mode no phase that is smooth in the parameters. So each takes the track of its
harmonic, the (2,2) mode's at 2f/m, and a complex amplitude holds the rest.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle
from typing import Any

import numpy as np
from jaxtyping import Float

from merganser.arrays import Host
from merganser.lisa.source import Binary
from merganser.lisa.waveform import Grids, Strain

with warnings.catch_warnings():
    # In a notebook LAL warns that passing its output on is slow. That is turned off for our calls.
    warnings.filterwarnings("ignore", "Wswiglal-redir-stdio")
    import lal
    import lalsimulation as lalsim

XHM_MODES = ((2, 2), (2, 1), (3, 3), (3, 2), (4, 4))
#: The widest prior ends here, and LAL refuses a little more.
HIGHEST_SPIN = 0.999
#: LAL gives no slope of the phase, so it is a central difference over these multiples of f.
STENCIL = 1 + 1e-4 * np.array([-1, 0, 1])
#: From LAL's mode to a face-on strain.
FACE_ON = np.sqrt(5 / (16 * np.pi))
MEGAPARSEC = 1e6 * lal.PC_SI
AMPLITUDE, PHASE = lalsim.SimIMRPhenomXHMAmplitude, lalsim.SimIMRPhenomXHMPhase


def phenom_x(binaries: Binary, grids: Grids) -> list[Strain]:
    """As many of `XHM_MODES` as there are grids.

    Strains carry on linearly past the highest spin, so that a peak there still has slopes.
    """
    spins = np.array([binaries.chi_1, binaries.chi_2])
    edge = np.clip(spins, -HIGHEST_SPIN, HIGHEST_SPIN)
    strains = _strains(binaries, edge, grids)
    if (beyond := (spins != edge).any(axis=0)).any():
        mirrored = np.clip(2 * edge - spins, -HIGHEST_SPIN, HIGHEST_SPIN)[:, beyond]
        inside = _strains(Binary(*np.array(binaries)[:, beyond]), mirrored, grids)
        for ours, theirs in zip(strains, inside, strict=True):
            for values, others in zip(ours, theirs, strict=True):
                np.asarray(values)[beyond] += values[beyond] - others
    return strains


def _strains(binaries: Binary, spins: Float[Host, "2 rows"], grids: Grids) -> list[Strain]:
    # At equal masses LAL may swap the bodies, which would turn the odd modes over.
    binaries = binaries._replace(mass_ratio=np.minimum(binaries.mass_ratio, 1 - 1e-6))
    rows = np.column_stack([binaries.mass_1, binaries.mass_2, *spins]).tolist()
    peak = np.reshape([_peak(*row) for row in rows], (-1, 1))
    arguments = [
        (m1 * lal.MSUN_SI, m2 * lal.MSUN_SI, 0, 0, chi_1, 0, 0, chi_2, MEGAPARSEC, 0, f, None)
        for (m1, m2, chi_1, chi_2), (f,) in zip(rows, peak.tolist(), strict=True)
    ]
    at_peak, slope = _phase_and_slope(peak, arguments)
    strains: list[Strain] = []
    for (ell, m), grid in zip(XHM_MODES, grids, strict=False):
        track = 2 / m * np.asarray(grid)[None]
        dominant, own_slope = _phase_and_slope(track, arguments)
        amplitude = FACE_ON * _each(AMPLITUDE, np.asarray(grid)[None], (ell, -m), arguments)
        if strains:
            own = _each(PHASE, np.asarray(grid)[None], (ell, -m), arguments)
            amplitude = amplitude * np.exp(1j * (own + ell * np.pi + m / 2 * dominant))
        phase = m / 2 * (dominant - at_peak - slope * (track - peak))
        strains.append(Strain(amplitude, phase, (own_slope - slope) / (2 * np.pi)))
    return strains


def _phase_and_slope(
    frequency: Float[Host, "#rows n"], arguments: list[tuple]
) -> tuple[Host, Host]:
    """Of the (2,2) mode."""
    around = np.hstack([frequency * factor for factor in STENCIL])
    below, at, above = np.split(_each(PHASE, around, (2, 2), arguments), len(STENCIL), axis=1)
    return at, (above - below) / (np.ptp(STENCIL) * frequency)


def _each(
    function: Callable[..., Any],
    frequency: Float[Host, "#rows n"],
    mode: tuple[int, int],
    arguments: list[tuple],
) -> Float[Host, "rows n"]:
    """A function of LAL for each binary. One that LAL refuses gets NaN."""
    # LAL prints a complaint if the first frequency lies above its cutoff.
    sequences = map(real_sequence, np.pad(frequency, [(0, 0), (1, 0)], constant_values=1e-9))
    values = np.full((len(arguments), frequency.shape[1]), np.nan)
    with lal.no_swig_redirect_standard_output_error():
        for row, sequence, rest in zip(values, cycle(sequences), arguments, strict=False):
            with suppress(RuntimeError):
                row[:] = function(sequence, *mode, *rest).data[1:]
    return values


def _peak(mass_1: float, mass_2: float, chi_1: float, chi_2: float) -> float:
    binary = mass_1 * mass_2 / (mass_1 + mass_2) ** 2, chi_1, chi_2
    spin = lalsim.SimIMRPhenomXFinalSpin2017(*binary)
    mass = lalsim.SimIMRPhenomXFinalMass2017(*binary) * (mass_1 + mass_2) * lal.MTSUN_SI
    return (lalsim.SimIMRPhenomXfring22(spin) - lalsim.SimIMRPhenomXfdamp22(spin)) / mass


def real_sequence(values: Float[Host, " n"]) -> Any:
    sequence = lal.CreateREAL8Sequence(len(values))
    sequence.data = values
    return sequence
