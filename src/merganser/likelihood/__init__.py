"""The exact likelihood by relative binning, and models of non-Gaussian noise."""
