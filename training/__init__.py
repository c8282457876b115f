"""Simulation, losses and training loops."""
