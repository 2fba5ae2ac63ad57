import numpy as np
import pytest

from merganser.runtime import enable_cache

enable_cache()


@pytest.fixture
def rng():
    return np.random.default_rng(1)
