"""What `kostal info` says of a raw file."""
