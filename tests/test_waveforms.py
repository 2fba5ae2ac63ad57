"""Every waveform model against LAL or lisabeta."""

import jax
import lal
import lalsimulation
import lisabeta.lisa.lisa as lisabeta
import numpy as np
import pytest
from ripplegw.waveforms.cbc.IMRPhenomD.IMRPhenomD_utils import (
    get_coeffs,
    get_transition_frequencies,
)

from merganser.lisa.approximants import PHENOM_D, PHENOM_HM, WAVEFORMS
from merganser.lisa.response import tdi_spectrum
from merganser.lisa.source import Binary, circular_amplitudes
from merganser.lisa.waveform import cutoff_frequency
from tests.support import SANGRIA, TO_AE, random_source


def polarisations(waveform, source, frequency):
    """h₊ and h× at 1 Mpc, for each mode."""
    strains = waveform.dense(source.binary, [frequency] * len(waveform.modes))
    waves = np.array([x.amplitude * np.exp(-1j * x.phase) for x in strains])
    left, right = np.asarray(circular_amplitudes(waveform.modes, source.inclination, 0.0, 0.0))
    return np.array([left + right, 1j * (left - right)]).T[..., None] * waves[:, None]


def from_lal(name, source, frequency, modes):
    sequence = lal.CreateREAL8Sequence(len(frequency))
    sequence.data = frequency
    options, chosen = lal.CreateDict(), lalsimulation.SimInspiralCreateModeArray()
    for ell, m in modes:
        lalsimulation.SimInspiralModeArrayActivateMode(chosen, ell, m)
        if "X" in name:
            lalsimulation.SimInspiralModeArrayActivateMode(chosen, ell, -m)
    if "HM" in name:
        lalsimulation.SimInspiralWaveformParamsInsertModeArray(options, chosen)
    binary = source.binary
    theta = np.array([binary.mass_1, binary.mass_2, *binary[2:]])
    peak = float(get_transition_frequencies(theta, *get_coeffs(theta)[5:7])[3])
    both = lalsimulation.SimInspiralChooseFDWaveformSequence(
        0.0,
        *(binary.mass_1 * lal.MSUN_SI, binary.mass_2 * lal.MSUN_SI),
        *(0, 0, binary.chi_1, 0, 0, binary.chi_2),
        *(peak, 1e6 * lal.PC_SI, source.inclination, options),
        *(lalsimulation.GetApproximantFromString(name), sequence),
    )
    return np.array([x.data.data for x in both])


def errors_against_lal(name, seed):
    """Each mode's relative error, under one time shift and one orbital phase."""
    waveform, source = WAVEFORMS[name], random_source(np.random.default_rng(seed), 0, 1)
    frequency = np.geomspace(0.02, 0.7, 300) * cutoff_frequency(source.binary)
    ours = polarisations(waveform, source, frequency)
    theirs = np.array([from_lal(name, source, frequency, [mode]) for mode in waveform.modes])
    line = np.polynomial.Polynomial.fit(
        frequency, np.unwrap(np.angle(theirs[0, 0] / ours[0, 0])), 1
    )
    m, common = np.array(waveform.modes)[:, 1, None, None], line(0)
    orbital = common / 2 + np.array([0, np.pi])
    if waveform is PHENOM_HM:
        # LAL's modes also share a constant that lisabeta's lack. The (3,3) mode gives it.
        orbital = [np.angle(np.vdot(ours[2] * np.exp(1j * line(frequency)), theirs[2]))]

    def errors(angle):
        turned = ours * np.exp(1j * (line(frequency) + (m - 2) * angle))
        return np.linalg.norm(turned - theirs, axis=(1, 2)) / np.linalg.norm(theirs, axis=(1, 2))

    return min(map(errors, orbital), key=np.sum)


@pytest.mark.parametrize("name", [name for name in WAVEFORMS if name != "IMRPhenomTHM"])
@pytest.mark.parametrize("seed", range(3))
def test_every_mode_matches_lal(name, seed):
    assert errors_against_lal(name, seed).max() < 1e-3


@pytest.mark.parametrize("name", WAVEFORMS)
def test_a_model_gives_one_strain_in_rows_alone_and_under_jit(name, rng, capfd):
    """The rows repeat, and hold a spin past 1, a mass that ends below the grids, and a NaN."""
    waveform, binary = WAVEFORMS[name], np.array(random_source(rng, 0, 1).binary)
    rows = np.array([binary, [1e6, 1.0, 1.01, -0.3], binary, [3e8, 0.1, 0, 0], [np.nan] * 4])
    sizes = [70, *[3] * len(waveform.higher_modes)]
    grids = [rng.uniform(1e-4, 1e-3, size) for size in sizes]
    together = waveform.strains(Binary(*rows.T), grids)
    assert np.isfinite(together[0].phase[:4]).all()
    assert np.isnan(together[0].phase[4]).all()
    alone = waveform.dense(Binary(*rows[1]), grids)
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y[1], 1e-9), alone, together)
    if name not in (
        "IMRPhenomHM",
        "IMRPhenomTHM",
    ):  # They are slow to compile, and `strains` is the same trace.
        traced = jax.jit(jax.vmap(waveform.traced, (0, None)))(Binary(*rows[:3].T), grids)
        jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y[:3], 1e-7), traced, together)
    assert capfd.readouterr() == ("", "")


def test_lals_models_keep_their_slope_past_the_highest_spin():
    spins = np.array([0.997, 0.998, 1.009, 1.01])
    (strain,) = WAVEFORMS["IMRPhenomXAS"].strains(Binary(1e6, 0.5, spins, 0.2), [np.array([1e-3])])
    inside, outside = np.diff(strain.phase[:, 0])[::2]
    assert outside == pytest.approx(inside, rel=0.2)


@pytest.mark.parametrize("waveform", [PHENOM_D, PHENOM_HM], ids=lambda model: model.name)
@pytest.mark.parametrize("seed", range(4))
def test_every_modes_response_matches_lisabeta_on_equal_arms(waveform, seed):
    source, second = random_source(np.random.default_rng(seed), 2e6, 3e7), seed % 2 == 1
    names = "chi1", "chi2", "dist", "inc", "psi", "phi", "lambda", "beta", "Deltat"
    parameters = dict(zip(names, source[2:], strict=True))
    parameters |= {"m1": source.binary.mass_1, "m2": source.binary.mass_2}
    top = min(0.025, 0.45 * cutoff_frequency(source.binary))  # where its (2,1) mode ends
    frequency = np.geomspace(top / 10, top, 100)
    wave = lisabeta.GenerateLISATDI_SMBH(
        parameters,
        minf=1e-5,
        maxf=0.1,
        TDI="TDI2AET" if second else "TDIAET",
        TDIrescaled=False,
        approximant=waveform.name,
        acc=1e-6,
        DeltalnMf_max=0.002,
    )
    modes = lisabeta.EvaluateTDIFreqseries(lisabeta.GetCAmpPhaseTDI(wave), frequency)
    orbit = SANGRIA.orbit(source.coalescence_time - 3e6, source.coalescence_time + 1e4)
    strains = waveform.dense(source.binary, [frequency] * len(waveform.modes))
    circular = circular_amplitudes(waveform.modes, *source[5:8]) / source.luminosity_distance
    for mode, strain, pair in zip(waveform.modes, strains, circular.T, strict=True):
        theirs = np.conj([modes[mode]["chan1"], modes[mode]["chan2"]])
        xyz = tdi_spectrum(source, strain, pair[:, None], frequency, orbit, np.array(second), 0.0)
        assert np.linalg.norm(TO_AE @ xyz - theirs) < 2e-3 * np.linalg.norm(theirs), mode
