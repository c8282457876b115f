"""What the radial gadgets share."""
