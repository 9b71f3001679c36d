"""Arithmetic and the built-in functions, on words."""
