"""Adds to a flat kernel the operations that the checks and the watchdog need."""
