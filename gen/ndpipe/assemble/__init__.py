"""Builds a scheduled kernel out of the blocks in `ndpipe.hw`."""
