"""Relaxation maps: Cartesian encoding, coil maps, signal models, matching, fitting and registration."""
