"""Runs launches: their batches of work-items, and their turns."""
