"""Measures of image quality, comparisons and their report."""
