"""The response as a series in spin-weighted harmonics of the sky, one for each polarisation.

The constellation moves, so the response depends a little on when each frequency arrives. Over a
whole prior the series therefore drifts: it is linear in the masses, the spins and the time too.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Complex, Float, Int

from merganser.arrays import Array, Host
from merganser.likelihood.relative_binning import Binning
from merganser.lisa.frames import Angles
from merganser.lisa.source import cosine_and_sine
from merganser.lisa.waveform import Waveform
from merganser.neural.location import least_squares
from merganser.neural.pca import Projection
from merganser.parameters.coordinates import Located
from merganser.runtime import in_batches

#: The response's harmonics go up to this l. The long-wavelength limit has l = 2 alone.
HIGHEST_HARMONIC = 4
#: Each harmonic is exp(imλ) (1 + sin β)^(i/2) (1 − sin β)^(j/2), or the same with β reversed.
_M, _I, _J = np.array(
    [
        (m, abs(2 + m) + 2 * n, abs(2 - m) + 2 * (HIGHEST_HARMONIC - max(abs(m), 2) - n))
        for m in range(-HIGHEST_HARMONIC, HIGHEST_HARMONIC + 1)
        for n in range(HIGHEST_HARMONIC - max(abs(m), 2) + 1)
    ],
    np.float32,
).T


def drift_of(located: Located, weights: Float[Host, " rows"]) -> Projection:
    """What standardises the drift's variables over these sources."""
    return Projection.whitening(np.asarray(_drifting(located)).T, weights)


def terms(
    waveform: Waveform, drift: Projection | None, located: Located
) -> Float[Array, "modes n"]:
    """The real parts of the series' terms, and then their imaginary parts."""
    circular = located.scale * waveform.polarizations(
        located.source, located.local.polarization, located.pivot_phase
    )
    x, y = (part.T[..., None].astype(jnp.float32) for part in (circular.real, circular.imag))
    u, v = _harmonics(located.local)
    each = jnp.stack([x * u - y * v, x * v + y * u], axis=1)
    if drift:
        each = each[..., None] * jnp.append(1, drift(_drifting(located))).astype(jnp.float32)
    return each.reshape(len(each), -1)


def fit_series(
    binning: Binning,
    drift: Projection | None,
    located: Located,
    response: Complex[Host, "rows channels nodes"],
    weights: Float[Host, " rows"],
) -> tuple[Host, ...]:
    """For each mode, the real matrix that acts as the complex regression on its `terms`."""
    parts = in_batches(partial(_terms_batch, binning.waveform, drift), located, size=1024)

    def design(mode: int, rows: slice) -> Host:
        real, imaginary = np.split(parts[rows, mode].astype(float), 2, axis=1)
        return real + 1j * imaginary

    return tuple(
        _as_real(least_squares(partial(design, mode), part.reshape(len(part), -1), weights))
        for mode, part in enumerate(binning.by_mode(response))
    )


def held_still(
    series: Float[Host, "terms outputs"],
    drift: Projection,
    located: Located,
    nodes: Int[Host, " kept"],
    factor: Complex[Host, " kept"],
    channels: int,
) -> Float[Host, "_terms _outputs"]:
    """One mode's series with no drift from one source, at some of its nodes, times a factor."""
    real, imaginary = np.split(series[: len(series) // 2], 2, axis=1)
    weights = np.append(1, drift(_drifting(located)))
    x = (real + 1j * imaginary).reshape(2 * len(_M), len(weights), channels, -1)[..., nodes]
    return _as_real((np.tensordot(weights, x, (0, 1)) * factor).reshape(len(x), -1))


def _as_real(x: Complex[Host, "terms outputs"]) -> Float[Host, "2*terms 2*outputs"]:
    return np.block([[x.real, x.imag], [-x.imag, x.real]]).astype(np.float32)


def _drifting(located: Located) -> Float[Array, "variables ..."]:
    binary = located.source.binary
    return jnp.array([located.delay, *binary._replace(chirp_mass=jnp.log(binary.chirp_mass))])


def _harmonics(sky: Angles) -> list[Float[Array, "2 harmonics"]]:
    halves = (jnp.log(1 + 1e-12 + np.array([1, -1]) * jnp.sin(sky.latitude)) / 2).astype(
        jnp.float32
    )
    size = jnp.exp(halves[:, None] * _I + halves[::-1, None] * _J)
    return [size * part for part in cosine_and_sine(_M * jnp.float32(sky.longitude))]


_terms_batch = jax.jit(jax.vmap(terms, (None, None, 0)), static_argnums=0)
