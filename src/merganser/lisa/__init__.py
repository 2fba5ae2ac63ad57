"""Physics: sources, waveforms, orbits, the TDI response and the noise."""

from merganser.runtime import configure_jax

configure_jax()
