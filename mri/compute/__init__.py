"""Numba, threads and operation counts."""
