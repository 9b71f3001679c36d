"""The NumPy golden model."""
