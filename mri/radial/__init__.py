"""Radial sampling: trajectories, gridding, projection, coil maps, delays, the outer volume and changes of plane."""
