"""Room for the few designs whose logic is deeper than Python's stack."""

from __future__ import annotations

import gc
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

from amaranth.hdl import UnusedElaboratable

from ndpipe.errors import Error

_RECURSION_LIMIT = 100_000
_FAILURE = "failure.pickle"


def however_deep(make: Callable[[Path], None]) -> Callable[[Path], None]:
    """For a function that only fills a folder, and recurses along combinational paths.

    The limit on recursion belongs to the user's process. So where it is too low, the work starts
    again in a child process that raises its own.
    """

    def filled(folder: Path) -> None:
        try:
            return make(folder)
        except RecursionError as error:
            # Amaranth would warn of each part that the first attempt left half built.
            with warnings.catch_warnings(action="ignore", category=UnusedElaboratable):
                error.__traceback__ = None
                gc.collect()
        if not (child := os.fork()):
            _finish_in_child(make, folder)
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        except BaseException:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            raise
        if (folder / _FAILURE).exists():
            raise pickle.loads((folder / _FAILURE).read_bytes())
        if status:
            raise Error(f"the process that generates the hardware ended with status {status}")

    return filled


def _finish_in_child(make: Callable[[Path], None], folder: Path) -> None:
    """It never returns, so that none of the parent's cleaning up runs twice."""
    try:
        sys.setrecursionlimit(_RECURSION_LIMIT)
        make(folder)
        os._exit(0)
    except Exception as error:
        (folder / _FAILURE).write_bytes(pickle.dumps(error))
    finally:
        os._exit(1)
