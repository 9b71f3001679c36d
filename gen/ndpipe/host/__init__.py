"""The Python API: checks launches, places their buffers, and drives an engine."""
