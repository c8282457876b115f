"""What the live network keeps and does between its stages, and device tracking."""
