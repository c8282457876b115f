"""Staying current: whether a scan is live, how old its images are, and what the operator is told of that."""
