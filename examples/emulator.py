"""TDI signals and their derivatives from the model that a run leaves."""

from pathlib import Path

import jax
import numpy as np

import merganser

HERE, OUT = Path(__file__).parent, Path("runs/emulator")

merganser.infer(HERE / "spritz-style.h5", OUT, waveform="IMRPhenomD", force=True)
model = merganser.load_model(OUT / "model.h5")
emulator = merganser.WaveformEmulator(model)
print(f"largest residual SNR² over the region: {emulator.errors().max():.2g}")

sources = model.draw(100, np.random.default_rng(0))
series = emulator.in_time()(sources)
spectrum = emulator.in_frequency(np.linspace(1e-3, 2e-2, 500))
print("A and E:", series.shape, "in time, and", spectrum(sources).shape, "in frequency")

direction = {name: np.full(100, float(name == "chirp_mass")) for name in sources}
_, slope = jax.jvp(spectrum, (sources,), (direction,))
print(f"largest derivative by the chirp mass: {np.abs(slope).max():.3g}")
assert np.isfinite(slope).all()
