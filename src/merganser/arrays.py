"""Array types for annotations."""

import jax
import numpy as np
from jaxtyping import Float

type Host = np.ndarray
type Array = jax.Array | np.ndarray
type Key = jax.Array
type Scalar = Float[Array, ""] | float
