"""Saved images for the page: a reader for each format, and the recording that they fill."""
