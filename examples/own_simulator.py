"""lisabeta's waveform and response as the simulator: slow, in NumPy, and with no gradient."""

from pathlib import Path

import lisabeta.lisa.lisa as lisabeta
import numpy as np
from scipy import special

import merganser

HERE, OUT = Path(__file__).parent, Path("runs/own-simulator")
NAMES = {
    "chi1": "chi_1",
    "chi2": "chi_2",
    "dist": "luminosity_distance",
    "inc": "inclination",
    "psi": "polarization",
    "phi": "phase",
    "lambda": "ecliptic_longitude",
    "beta": "ecliptic_latitude",
    "Deltat": "coalescence_time",
}
CONFIG = {"training": {"simulations": 2048}, "sampler": {"effective_samples": 2000, "chains": 32}}


def lisabeta_tdi(parameters, times):
    """A and E of TDI 1.5 at `times`, through an inverse Fourier transform three times as long."""
    chirp_mass, ratio = parameters["chirp_mass"], parameters["mass_ratio"]
    mass = chirp_mass * (1 + ratio) ** 0.2 / ratio**0.6
    theirs = {name: parameters[ours] for name, ours in NAMES.items()}
    cadence, length = times[1] - times[0], 3 * len(times)
    frequency = np.fft.rfftfreq(length, cadence)
    # The inspiral fades in before the first sample, so that it does not wrap around.
    earliest = parameters["coalescence_time"] - times[0] + 1.8 * len(times) * cadence
    low = (5 / (256 * earliest)) ** (3 / 8) / (np.pi * (chirp_mass * 4.9255e-6) ** (5 / 8))
    used = (frequency > low) & (frequency < 0.035)
    wave = lisabeta.GenerateLISATDI_SMBH(
        theirs | {"m1": mass, "m2": mass * ratio},
        minf=0.95 * low,
        maxf=0.04,
        TDI="TDIAET",
        TDIrescaled=False,
        approximant="IMRPhenomD",
    )
    modes = lisabeta.EvaluateTDIFreqseries(lisabeta.GetCAmpPhaseTDI(wave), frequency[used])
    fade = special.ndtr(30 * (frequency[used] / low - 1.13))
    fade *= special.ndtr((0.033 - frequency[used]) / 4e-4)
    spectrum = np.zeros((2, len(frequency)), complex)
    spectrum[:, used] = np.conj([modes[2, 2]["chan1"], modes[2, 2]["chan2"]]) * fade
    spectrum[:, used] *= np.exp(2j * np.pi * frequency[used] * times[0])
    return np.fft.irfft(spectrum, length)[:, : len(times)] / cadence


if __name__ == "__main__":
    simulator = merganser.OwnSimulator(lisabeta_tdi)
    result = merganser.infer(
        HERE / "sangria-style.h5", OUT, config=CONFIG, simulator=simulator, force=True
    )
    figures = "importance_efficiency", "effective_sample_size", "own_simulator", "reasons"
    print(result.verdict, {key: result.summary[key] for key in figures})
    assert result.verdict == "passed"
