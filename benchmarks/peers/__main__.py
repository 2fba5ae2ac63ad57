"""Run one job on the arrays in a file, and put its results in their place."""

import pkgutil
import sys

import numpy as np

job, path = sys.argv[1:]
with np.load(path) as file:
    arrays = {name: values[()] for name, values in file.items()}
np.savez(path, **pkgutil.resolve_name(f"{__package__}.{job}")(**arrays))
