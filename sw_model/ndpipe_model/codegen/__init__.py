"""Prints a flat kernel as Python."""
