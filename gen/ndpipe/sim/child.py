"""A simulator that runs as a child process, at the far end of a socket."""

from __future__ import annotations

import multiprocessing
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from ndpipe.errors import Error, RunError, ToolError
from ndpipe.sim.setup import Setup

_LOG_LINES = 25
_SECONDS_TO_END = 10
"""How long a simulator may take to finish its request and its waves, before it is killed."""


class Child:
    """It finds its end of `link` in NDPIPE_BOARD_LINK, and must stop when that closes.

    It writes any waves to waves.vcd or waves.fst in its working directory.
    """

    def __init__(
        self, setup: Setup, command: Sequence[str | Path], environment: Mapping[str, str]
    ) -> None:
        folder = tempfile.TemporaryDirectory(prefix="ndpipe-")
        self._log = Path(folder.name, "log")
        self.link, far_end = multiprocessing.Pipe()
        with far_end, self._log.open("wb") as log:
            try:
                self._process = subprocess.Popen(
                    command,
                    cwd=folder.name,
                    env={**environment, "NDPIPE_BOARD_LINK": str(far_end.fileno())},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[far_end.fileno()],
                    # Ctrl-C is for this process, which then ends the child in good order.
                    start_new_session=True,
                )
            except OSError as error:
                raise ToolError(f"cannot start the simulator: {error}") from error
        self.close = weakref.finalize(self, _clean_up, self._process, self.link, folder, setup)

    def failure(self, under: str) -> RunError:
        """The child has gone: a bus model objected to the design, or the simulator crashed."""
        _end(self._process, self.link)
        lines = self._log.read_text(errors="replace").splitlines()
        said = [f"    {line.strip()}" for line in lines if line.strip()][-_LOG_LINES:]
        status = self._process.returncode
        heading = f"the simulation under {under} ended early, with status {status}"
        return RunError("\n".join([heading, *said]))


def _end(process: subprocess.Popen[bytes], link: Connection) -> None:
    link.close()
    try:
        process.wait(_SECONDS_TO_END)
    except subprocess.TimeoutExpired:
        pass
    finally:
        process.kill()
        process.wait()


def _clean_up(
    process: subprocess.Popen[bytes],
    link: Connection,
    folder: tempfile.TemporaryDirectory[str],
    setup: Setup,
) -> None:
    with folder:
        _end(process, link)
        # They are recorded under a plain name, since Icarus refuses any that is not ASCII.
        recorded = Path(folder.name, f"waves.{setup.trace}")
        if setup.waves and recorded.exists():
            try:
                shutil.copyfile(recorded, setup.waves)
            except OSError as error:
                with suppress(OSError):
                    setup.waves.unlink()
                raise Error(f"cannot write {setup.waves}: {error.strerror}") from error
