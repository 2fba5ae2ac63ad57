"""Compression and conditional density estimation. Networks run in float32 on centred inputs."""
