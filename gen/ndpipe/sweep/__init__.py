"""Measures every point of a grid of macros and build options, on dask workers.

`cluster`, `plot` and `record` need the `sweep` extra, so they must be imported late.
"""
