"""Data: file formats, conditioning, noise estimation and glitch finding."""
