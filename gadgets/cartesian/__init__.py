"""What the mapping gadgets share."""
