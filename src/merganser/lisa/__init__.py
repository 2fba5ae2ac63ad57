"""Physics: sources, waveforms, orbits, the TDI response and the noise."""

from merganser.runtime import enable_precision

enable_precision()
