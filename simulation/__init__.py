"""Simulated anatomy, receivers and scans."""
