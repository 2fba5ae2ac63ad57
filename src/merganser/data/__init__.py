"""Data: file formats, and the conditioning of time series."""
