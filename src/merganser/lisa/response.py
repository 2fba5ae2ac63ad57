"""The frequency-domain TDI response on moving orbits with six unequal travel times."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Complex, Float

from merganser.arrays import Array, Scalar
from merganser.lisa.ephemeris import LINKS
from merganser.lisa.frames import arrival_time, wave_basis
from merganser.lisa.orbits import Orbit
from merganser.lisa.source import Source, phasor
from merganser.lisa.waveform import Strain


def tdi_spectrum(
    source: Source,
    strain: Strain,
    circular: Complex[Array, "2 #n"],
    frequency: Float[Array, " n"],
    orbit: Orbit,
    second_generation: Bool[Array, ""],
    epoch: Scalar,
) -> Complex[Array, "3 n"]:
    """The Fourier transform of X, Y, Z in fractional frequency, with time counted from `epoch`.

    `circular` holds the wave's two polarisations, and the source gives its direction and time.
    With D(τ) = exp(−2πifτ), and the geometry taken when each frequency arrives:

        y_rs = H(n_rs) [D(L_rs + k·x_s) − D(k·x_r)] / 2(1 − k·n_rs)
    """
    if jnp.iscomplexobj(strain.time):
        # The first correction to the stationary phase, in which the geometry changes with time.
        def at(time: Array) -> Array:
            real = strain._replace(time=time)
            return tdi_spectrum(source, real, circular, frequency, orbit, second_generation, epoch)

        value, change = jax.jvp(at, (strain.time.real,), (strain.time.imag,))
        return value + 1j * change
    omega = 2 * np.pi * frequency
    basis = wave_basis(source.ecliptic_longitude, source.ecliptic_latitude)
    time = arrival_time(source.coalescence_time + strain.time, basis[0], orbit)
    offset = orbit.offsets_along(basis, time)
    left, right = circular
    plus, cross = left + right, 1j * (left - right)

    wavefront = phasor(-omega * offset[:, 0])
    delay = dict(zip(LINKS, phasor(-omega * orbit.travel_times(time)), strict=True))
    link = {}
    for r, s in LINKS[:3]:
        along, west, north = offset[r] - offset[s]
        square = along**2 + west**2 + north**2
        cosine = along / jnp.sqrt(square)
        stretch = (plus * (west**2 - north**2) + cross * (2 * west * north)) * (0.5 / square)
        for i, j, sign in ((r, s, 1), (s, r, -1)):
            # The stretch vanishes with the denominator, for a wave that runs along the arm.
            gain = stretch * (1 / jnp.maximum(1 - sign * cosine, 1e-12))
            link[i, j] = gain * (delay[i, j] * wavefront[j] - wavefront[i])

    merger = source.coalescence_time - epoch + orbit.centre_along(basis[0], time)
    wave = strain.amplitude * phasor(-strain.phase - omega * merger)
    return wave * jnp.stack(michelson(link, delay, second_generation))


def michelson(
    link: dict[tuple[int, int], Any], delay: dict[tuple[int, int], Any], second_generation: Any
) -> list[Any]:
    """X, Y, Z from each link's spectrum y and delay D, in NumPy or in JAX.

    X1 = (1 − D12 D21)(y13 + D13 y31) − (1 − D13 D31)(y12 + D12 y21)
    X2 = (1 − D12 D21 D13 D31) X1
    """
    channels = []
    for i, j, m in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        trip_j, trip_m = delay[i, j] * delay[j, i], delay[i, m] * delay[m, i]
        first = (1 - trip_j) * (link[i, m] + delay[i, m] * link[m, i])
        first = first - (1 - trip_m) * (link[i, j] + delay[i, j] * link[j, i])
        channels.append(first * (1 - second_generation * trip_j * trip_m))
    return channels
