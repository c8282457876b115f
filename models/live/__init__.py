"""The `kostal_live` network."""
