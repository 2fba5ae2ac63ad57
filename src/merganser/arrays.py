"""Array types for annotations."""

from typing import TypeAlias

import jax
import numpy as np
from jaxtyping import Float

Host: TypeAlias = np.ndarray
Array: TypeAlias = jax.Array | np.ndarray
Key: TypeAlias = jax.Array
Scalar: TypeAlias = Float[Array, ""] | float
