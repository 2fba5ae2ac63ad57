"""The waveform emulator: a model's TDI signals, with no waveform call."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Complex, Float, Inexact

from merganser.arrays import Array, Host
from merganser.errors import InputError
from merganser.likelihood.relative_binning import Piece
from merganser.surrogate.model import Model, Parameters

#: A column of values for each free parameter.
type Batch = Mapping[str, Float[Array, " rows"]]


class WaveformEmulator:
    """A and E, and T if the model has it, in fractional frequency and single precision.

    Its functions are compiled and differentiable. Sources that the model does not cover give NaN.

    >>> emulator = WaveformEmulator(merganser.load_model("runs/first/model.h5"))
    >>> series = emulator.in_time()({"chirp_mass": masses, ...})  # rows × channels × emulator.times
    """

    def __init__(self, model: Model) -> None:
        if model.likelihood.correction:
            raise InputError("The emulator needs a model of the built-in simulator.")
        self._model, self._nodes = model, model.nodes
        #: The mission times (s) of the model's window.
        self.times: Float[Host, " size"] = model.nodes.span.times

    def in_time(self) -> Callable[[Batch], Float[Array, "rows channels size"]]:
        """The function from parameters to signals at `times`."""
        spectra = [piece.splines * piece.carrier for piece in self._pieces()]
        rows = np.hstack([self._nodes.grid.to_time(np.stack([x, 1j * x])) for x in spectra])
        real, imaginary = jnp.asarray(rows, jnp.float32)
        return self._compiled(lambda ratio: ratio.real @ real + ratio.imag @ imaginary)

    def in_frequency(
        self, frequency: Float[Host, " n"]
    ) -> Callable[[Batch], Complex[Array, "rows channels n"]]:
        """The function from parameters to ∫ h(t) exp(−2πif (t − times[0])) dt, at rising f (Hz).

        The inspiral fades in before the window, and nothing is kept above the band.
        """
        frequency = np.asarray(frequency, float)
        if frequency.ndim != 1 or not (np.diff(frequency, prepend=0) > 0).all():
            raise InputError("The frequencies must be positive and rising, in Hz.")
        pieces = [
            (jnp.asarray(splines, jnp.float32), jnp.asarray(carrier, jnp.complex64))
            for splines, carrier in self._pieces(frequency)
        ]
        edges = np.cumsum([len(splines) for splines, _ in pieces])[:-1]

        def expand(ratio: Array) -> Array:
            modes = zip(jnp.split(ratio, edges, axis=-1), pieces, strict=True)
            return sum(
                jax.lax.complex(own.real @ splines, own.imag @ splines) * carrier
                for own, (splines, carrier) in modes
            )

        return self._compiled(expand)

    def errors(self, count: int = 512, seed: int = 0) -> Float[Host, " count"]:
        """The SNR² between emulated and simulated signals, for fresh draws of `Model.draw`."""
        model = self._model
        parameters, matrix = model.draw(count, np.random.default_rng(seed)), model.simulator.matrix
        ratio = np.pad(self._compiled(lambda ratio: ratio)(parameters), [(0, 0), (0, 0), (1, 0)])
        parts = np.concatenate([ratio.real, ratio.imag], axis=2).swapaxes(0, 1)
        exact = model.simulator(model.simulator.place(model.source(parameters))).signal
        return ((np.hstack(parts @ matrix) - exact) ** 2).sum(axis=1)

    def _pieces(self, frequency: Float[Host, " n"] | None = None) -> list[Piece]:
        if not self._model.resolved:
            raise InputError(
                "This model's prior is too wide for one set of frequency nodes. Train on a "
                "narrower one, or load the model.h5 that `infer --model` writes for one merger."
            )
        return self._nodes.pieces(frequency)

    def _compiled(self, expand: Callable[[Array], Array]) -> Callable[[Batch], Array]:
        model = self._model

        def ratio(parameters: Parameters) -> Inexact[Array, "channels nodes"]:
            target = model.likelihood
            modes, _ = target.mean_model.ratios(*target.at_home(model.position(parameters)))
            parts = jnp.hstack([jnp.stack(mode) for mode in modes])[:, 1:]
            return jax.lax.complex(
                *jnp.split(jnp.where(model.covers(parameters), parts, jnp.nan), 2)
            )

        return jax.jit(lambda batch: expand(jax.vmap(ratio)(batch)))
