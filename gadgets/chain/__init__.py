"""Finding gadgets by name, reading pipelines, and joining gadgets into a chain."""
