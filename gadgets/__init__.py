"""Gadgets, each a stream of messages in and out, and the chain that joins them."""
