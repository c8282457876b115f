"""The `kostal` command: arguments and progress only."""
