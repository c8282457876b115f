"""The KOSTAL paper's network."""
