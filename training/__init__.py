"""Examples, losses and training loops."""
