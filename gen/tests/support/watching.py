"""Watches what other threads and processes do, and what they leave on the disk."""

import time

import pytest

_PAUSE_SECONDS = 0.05
_MOST_TRIES = 6000


def until(condition):
    """Waits for `condition()` to hold. The limit only keeps a broken test from hanging."""
    for _ in range(_MOST_TRIES):
        if condition():
            return
        time.sleep(_PAUSE_SECONDS)
    pytest.fail("it never happened")


def contents(folder):
    """The bytes of every file under `folder`, by relative path."""
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}
