"""Finds what is wrong with a running kernel, and words it."""
