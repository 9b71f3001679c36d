"""Parameterised Amaranth components. They know nothing of the IR."""
