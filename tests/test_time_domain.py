"""IMRPhenomTHM and LAL's other approximants, against transforms of LAL's own polarisations."""

from dataclasses import replace

import jax
import lal
import lalsimulation
import numpy as np
import pytest
from scipy import optimize

from merganser.errors import InputError
from merganser.likelihood.exact import ExactTarget
from merganser.lisa.approximants import PHENOM_THM, waveform_named
from merganser.lisa.lal_approximants import ANCHOR
from merganser.lisa.phenom_x import MEGAPARSEC, real_sequence
from merganser.lisa.signal import smooth_step
from merganser.lisa.source import circular_amplitudes
from merganser.maximize.levenberg_marquardt import maximize
from merganser.maximize.multistart import start_at
from merganser.pipeline.configuration import load_settings
from merganser.pipeline.loading import families_of
from merganser.sampling.target import evaluate
from tests import support
from tests.support import DAY, SOURCE

#: In units of the total mass.
FREQUENCY = np.geomspace(0.012, 0.15, 200)


def bodies(binary):
    return binary.mass_1 * lal.MSUN_SI, binary.mass_2 * lal.MSUN_SI, binary.chi_1, binary.chi_2


def seconds(binary):
    return (binary.mass_1 + binary.mass_2) * lal.MTSUN_SI


def transformed(series, mass, sign=1):
    times = (float(series.epoch) + series.deltaT * np.arange(series.data.length)) / mass
    wave = series.data.data if sign > 0 else series.data.data.conj()
    wave = wave * smooth_step(times, times[0], times[0] / 2)
    return series.deltaT * wave @ np.exp(-2j * np.pi * np.outer(times, FREQUENCY))


def polarisations(name, source):
    """The Fourier transforms of LAL's h₊ and h× at 1 Mpc."""
    (m1, m2, chi_1, chi_2), mass = bodies(source.binary), seconds(source.binary)
    binary, number = (
        (m1, m2, 0, 0, chi_1, 0, 0, chi_2),
        lalsimulation.GetApproximantFromString(name),
    )
    if lalsimulation.SimInspiralImplementedFDApproximants(number):
        both = lalsimulation.SimInspiralChooseFDWaveformSequence(
            0.3,
            *binary,
            ANCHOR / mass,
            MEGAPARSEC,
            source.inclination,
            None,
            number,
            real_sequence(FREQUENCY / mass),
        )
        return np.array([x.data.data for x in both])
    both = lalsimulation.SimInspiralChooseTDWaveform(
        *binary,
        MEGAPARSEC,
        source.inclination,
        0.3,
        0,
        0,
        0,
        mass,
        *[0.003 / mass] * 2,
        None,
        number,
    )
    return np.array([transformed(x, mass) for x in both])


def from_modes(source):
    """The same of IMRPhenomTHM, from LAL's modes and harmonics, with no negative frequencies."""
    mass, both = seconds(source.binary), 0
    series = lalsimulation.SimIMRPhenomTHM_Modes(
        *bodies(source.binary), MEGAPARSEC, mass, *[0.003 / mass] * 2, 0, None
    )
    for ell, m in PHENOM_THM.modes:
        wave = transformed(lalsimulation.SphHarmTimeSeriesGetMode(series, ell, m), mass, -1) / 2
        ahead, behind = (
            lal.SpinWeightedSphericalHarmonic(source.inclination, 0.3, -2, ell, x) for x in (m, -m)
        )
        ahead, behind = np.conj(ahead), (-1) ** ell * behind
        both += np.outer([behind + ahead, 1j * (behind - ahead)], wave)
    return both


def error_against(theirs, waveform, source):
    """Relative, with the time and the orbital phase free."""
    mass = seconds(source.binary)
    strains = waveform.dense(source.binary, [FREQUENCY / mass] * len(waveform.modes))
    waves = np.array([x.amplitude * np.exp(-1j * x.phase) for x in strains]) * FREQUENCY
    left, right = np.asarray(circular_amplitudes(waveform.modes, source.inclination, 0.0, 0.0))
    ours, m = np.array([left + right, 1j * (left - right)]), np.array(waveform.modes)[:, 1]
    theirs = theirs * FREQUENCY

    def errors(x):
        turned = ours * np.exp(1j * m * x[0]) @ waves * np.exp(2j * np.pi * FREQUENCY * x[1])
        return (turned - theirs).ravel().view(float) / np.linalg.norm(theirs)

    starts = [(phase, time) for phase in np.arange(0, 6.3, 0.2) for time in range(-30, 30, 2)]
    starts.sort(key=lambda x: np.linalg.norm(errors(x)))
    return min(np.linalg.norm(optimize.least_squares(errors, x).fun) for x in starts[:4])


def drawn(seed):
    source = support.random_source(np.random.default_rng(seed), 0, 1)
    return source._replace(
        chirp_mass=float(source.chirp_mass), mass_ratio=min(source.mass_ratio, 0.8)
    )


@pytest.mark.parametrize("seed", range(6))
def test_imrphenomthm_matches_lal(seed):
    """This error is an SNR² of 1 at SNR 2000."""
    assert error_against(from_modes(drawn(seed)), PHENOM_THM, drawn(seed)) < 5e-4


def test_imrphenomthm_has_no_step_where_a_ringdown_rate_is_capped():
    binaries = support.SOURCE.binary._replace(mass_ratio=0.1, chi_1=np.linspace(0.5, 0.99, 96))
    grids = [np.array([0.11 / 15.6])] * len(PHENOM_THM.modes)
    for mode in PHENOM_THM.strains(binaries, grids):
        size = np.log(np.abs(mode.amplitude[:, 0]))
        assert np.abs(np.diff(size, 2)).max() < 0.2


@pytest.mark.parametrize(
    ("name", "modes", "slow"),
    [
        ("IMRPhenomT", 1, True),
        pytest.param("SEOBNRv4HM", 5, True, marks=pytest.mark.slow),
        ("IMRPhenomXPHM", 5, False),
    ],
)
def test_an_approximant_by_name_matches_lal(name, modes, slow):
    waveform = waveform_named(name)
    assert (len(waveform.modes), waveform.slow) == (modes, slow)
    assert error_against(polarisations(name, drawn(3)), waveform, drawn(3)) < 5e-3


def test_an_approximant_that_cannot_be_used_is_refused_with_its_cause(capfd):
    assert load_settings(None, waveform="seobnrv4hm").waveform == "SEOBNRv4HM"
    for name, message in [
        ("SEOBNRv4HM", "too slow for a posterior"),
        ("IMRPhenomQ", "another of LAL's approximants"),
        ("NR_hdf5", "LAL cannot make NR_hdf5"),
    ]:
        with pytest.raises(InputError, match=message):
            families_of(load_settings(None, waveform=name))


@pytest.mark.slow
def test_a_model_in_the_time_domain_is_fitted_and_its_fast_likelihood_is_the_dense_one(rng):
    waveform = PHENOM_THM
    source = SOURCE._replace(luminosity_distance=2e5)
    segment = support.segment_of(support.record([source], rng, waveform=waveform))
    fixed = {name: getattr(source, name) for name in ("mass_ratio", "chi_1", "chi_2")}
    fit = support.fit_near(source, support.segment_of(support.record([source], rng)))
    start = start_at(
        segment, replace(fit, waveform=waveform, source=source), support.default_prior(DAY, **fixed)
    )
    simulator = start.simulate.simulator
    truth = simulator.place(jax.tree.map(np.atleast_1d, source))
    maxima = maximize(start.simulate, truth)
    around = maxima.position + 1e-2 * rng.standard_normal((4, truth.shape[1])) / np.array(fit.snr)
    fast = simulator(around)
    assert 0 < fast.log_likelihood.max() - segment.log_likelihood(source, waveform) < 20
    dense = [segment.log_likelihood(fast.located.source.take(row), waveform) for row in range(4)]
    np.testing.assert_allclose(fast.log_likelihood, dense, atol=0.05)
    traced = evaluate(ExactTarget(simulator), around).log_likelihood
    np.testing.assert_allclose(traced, fast.log_likelihood, atol=1e-4)
