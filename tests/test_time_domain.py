"""Models in the time domain, against direct Fourier transforms and through relative binning."""

from dataclasses import replace

import jax
import lal
import lalsimulation
import numpy as np
import pytest
from scipy.interpolate import make_interp_spline

from merganser.likelihood.exact import ExactTarget
from merganser.lisa.signal import smooth_step
from merganser.lisa.source import Binary
from merganser.lisa.time_domain import FourierTransformed, Series
from merganser.lisa.waveform import HostWaveform
from merganser.maximize.levenberg_marquardt import maximize
from merganser.maximize.multistart import start_at
from merganser.sampling.target import evaluate
from tests import support
from tests.support import DAY, SOURCE

MODES = (2, 2), (3, 3), (4, 4)


def phenom_thm(binary):
    """LAL's times, and its modes with the sign of rising phase."""
    mass = (binary.mass_1 + binary.mass_2) * lal.MTSUN_SI
    masses = binary.mass_1 * lal.MSUN_SI, binary.mass_2 * lal.MSUN_SI
    series = lalsimulation.SimIMRPhenomTHM_Modes(
        *masses,
        binary.chi_1,
        binary.chi_2,
        1e6 * lal.PC_SI,
        mass / 2,
        *[0.0015 / mass] * 2,
        0,
        None,
    )
    modes = [lalsimulation.SphHarmTimeSeriesGetMode(series, *mode) for mode in MODES]
    times = float(modes[0].epoch) + modes[0].deltaT * np.arange(modes[0].data.length)
    return times, [mode.data.data.conj() for mode in modes]


@pytest.mark.parametrize("seed", range(3))
def test_the_modes_of_imrphenomthm_match_their_direct_transforms(seed):
    binary = support.random_source(np.random.default_rng(seed), 0, 1).binary
    binary = Binary(*map(float, binary))._replace(mass_ratio=min(binary.mass_ratio, 0.8))
    times, waves = phenom_thm(binary)

    def at_times(_, wanted):
        """Earlier than LAL's series, the phase runs on as a power law."""
        modes, inside = [], np.clip(wanted, times[0], times[-1])
        for wave in waves:
            size = make_interp_spline(times, np.abs(wave))(inside) * (wanted < times[-1])
            phase = make_interp_spline(times, np.unwrap(np.angle(wave)), k=5)
            rate, earlier = phase(times[0], 1), np.maximum(wanted / times[0], 1)
            modes += [Series(size, phase(inside) + 1.6 * rate * times[0] * (earlier**0.625 - 1))]
        return modes

    mass = (binary.mass_1 + binary.mass_2) * lal.MTSUN_SI
    grids = [np.geomspace(0.003, 0.12, 60) * m / 2 / mass for _, m in MODES]
    waveform = HostWaveform("IMRPhenomTHM", MODES, FourierTransformed(at_times))
    fade = smooth_step(times, times[0], times[0] / 2)
    for grid, wave, strain in zip(grids, waves, waveform.dense(binary, grids), strict=True):
        direct = np.exp(-2j * np.pi * np.outer(grid, times)) @ (wave * fade) * mass / 4
        error = strain.amplitude * np.exp(-1j * strain.phase) - direct
        size, merging = np.linalg.norm(direct * grid), slice(len(grid) // 2, None)
        assert np.linalg.norm((error * grid)[merging]) < 1e-5 * size
        # The model's kinks leak into the inspiral's band. This is an SNR² of 1 at SNR 2000.
        assert np.linalg.norm(error * grid) < 5e-4 * size


def chirp(binary, times):
    """A leading-order inspiral that runs smoothly into a ringdown."""
    mass = (binary.mass_1 + binary.mass_2) * lal.MTSUN_SI
    ringing = (0.5 + 0.1 * binary.chi_1 + 0.02 * binary.chi_2) / mass
    scale = 5 / 256 * (binary.chirp_mass * lal.MTSUN_SI) ** (-5 / 3) * (ringing / 2) ** (-8 / 3)
    before = 8 * mass * np.logaddexp(0, -times / (8 * mass))
    phase = ringing * (times + before - 1.6 * scale * (1 + before / scale) ** 0.625)
    size = 0.2 * mass * lal.C_SI / (1e6 * lal.PC_SI) * (1 + before / scale) ** -0.25
    return [Series(size * np.exp(-(times + before) / (12 * mass)), phase)]


def test_a_model_in_the_time_domain_is_fitted_and_its_fast_likelihood_is_the_dense_one(rng):
    waveform = HostWaveform("Chirp", MODES[:1], FourierTransformed(chirp))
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
