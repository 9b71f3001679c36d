"""Faults in the user's input or in a run, and how they are worded."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, order=True)
class Location:
    """A place in a source file. Lines and columns count from 1; column 0 means the whole line."""

    file: str
    line: int
    column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{max(self.column, 1)}"

    @property
    def brief(self) -> str:
        """The file's name and the line, the same wherever the file is kept."""
        return f"{Path(self.file).name}:{self.line}"

    def line_bytes(self) -> bytes:
        """The line as it is stored, or nothing if the file can no longer be read."""
        try:
            status = os.stat(self.file)
            lines = _lines(self.file, (status.st_ino, status.st_size, status.st_ctime_ns))
        except OSError:
            return b""
        return lines[self.line - 1] if 0 < self.line <= len(lines) else b""

    def source_line(self) -> str:
        return self.line_bytes().decode("utf-8-sig", "replace").rstrip()


@functools.lru_cache(maxsize=16)
def _lines(file: str, version: Hashable) -> list[bytes]:
    """A build quotes nearly every line. `version` tells the cache when the file has changed."""
    return Path(file).read_bytes().splitlines()


def describe(location: Location, severity: str, what: str, hint: str = "") -> str:
    """Words a message about source: `file:line:column: severity: what`, the line, what to try."""
    parts = [f"{location}: {severity}: {what}"]
    if line := location.source_line():
        parts.append(f"    {line}")
        if location.column:
            indent = "".join(c if c == "\t" else " " for c in line[: location.column - 1])
            parts.append(f"    {indent}^")
    if hint:
        parts.append(hint)
    return "\n".join(parts)


def with_severity(message: str, severity: str = "error") -> str:
    """As it is printed. An error about source already says what it is, and where."""
    about_source = re.search(r"^\S.*: (fatal )?error: ", message, re.MULTILINE)
    return message if about_source and severity == "error" else f"ndpipe: {severity}: {message}"


def unexpected(error: Exception) -> str:
    """Words an exception that is no `Error`."""
    return (
        f"unexpected {type(error).__name__}: {error}\n"
        "This may be a bug in ndpipe. Set NDPIPE_TRACEBACK=1 to see where it happened."
    )


class Error(Exception):
    """Any fault in the input or in a run. Its text is complete and meant for the user."""


class OptionError(Error):
    """A build or run option that is unknown or has a bad value."""


class SourceError(Error):
    """A source file that is missing, invalid, or uses something that ndpipe cannot build."""

    @classmethod
    def at(cls, location: Location, what: str, hint: str = "") -> SourceError:
        return cls(describe(location, "error", what, hint))


class DesignError(Error):
    """A built folder or an .aocx file that is missing, damaged or not ndpipe's."""


class LaunchError(Error):
    """A launch whose kernel, sizes or arguments do not fit the design."""


class RunError(Error):
    """A run that went wrong: a stray access, a bus fault, or no progress."""


class StallError(RunError):
    """A wait that was given up. The design is unharmed, so a later launch could still free it."""


class CheckError(RunError):
    """The hardware and the golden model disagree."""


class ToolError(Error):
    """An external program that is missing, cannot be fetched, or failed."""
