"""The diffusion prior of PGDS, and its sampler."""
