"""External programs: the one place that finds, fetches and runs them.

By default they come from conda-forge at pinned versions, a group at a time when first needed.
NDPIPE_TOOLS=path selects the programs on PATH instead.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ndpipe.errors import ToolError
from ndpipe.tools import catalog, managed, processes, system

_LINES_OF_FAILURE = 30
_USUAL_TMPDIR = "/tmp"

# Build flags meant for another compiler, and the root of another Verilator, break the fetched ones.
_FOREIGN_SETTINGS = ("VERILATOR_ROOT", "VERILATOR_BIN", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")


class Row(NamedTuple):
    """What `ndpipe tools` says of one program."""

    program: str
    version: str
    location: str
    """Its path, or why it has none."""


class Folders(NamedTuple):
    """Where to find headers and libraries. Those of the system need no folder."""

    includes: tuple[Path, ...] = ()
    libraries: tuple[Path, ...] = ()


def opencl() -> Folders:
    """Of Khronos's headers and the ICD loader, after fetching them if need be."""
    if _from_path():
        return Folders()
    prefix = managed.ensure(catalog.OPENCL)
    return Folders((prefix / "include",), (prefix / "lib",))


def path(program: str) -> Path:
    """Where the program is, after fetching it if need be."""
    if _from_path():
        return system.find(program)[0]
    entry = catalog.PROGRAMS[program]
    if isinstance(entry.group, catalog.Wheel):
        return _command_of(entry.group)
    return managed.ensure(entry.group) / "bin" / entry.commands[0]


def _command_of(wheel: catalog.Wheel) -> Path:
    """Wherever pip has put it, which need not be on PATH."""
    from importlib import metadata

    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files(wheel.name) or ():
            if file.name == wheel.command:
                return Path(file.locate()).resolve()
    raise ToolError(f"the Python package {wheel.name} is missing; install ndpipe again with pip")


def version(program: str) -> str:
    """The version of the program that `path` would give. Fetches nothing."""
    return system.find(program)[1] if _from_path() else catalog.PROGRAMS[program].pinned


def environment(program: str) -> dict[str, str]:
    """The environment in which the program finds the rest of its group.

    For Verilator's group, OBJCACHE names ccache, as Verilator's makefiles expect.
    """
    variables = dict(os.environ)
    folder = path(program).parent
    if not _from_path():
        python = os.path.dirname(sys.executable)
        variables["PATH"] = os.pathsep.join([str(folder), python, *os.get_exec_path()])
        for name in _FOREIGN_SETTINGS:
            variables.pop(name, None)
    compiles = catalog.PROGRAMS[program].group is catalog.VERILATOR
    if compiles and shutil.which("ccache", path=variables.get("PATH")):
        variables.setdefault("OBJCACHE", "ccache")
        variables.setdefault("CCACHE_DIR", str(managed.directory() / "ccache"))
    return variables


def run(
    program: str,
    *args: str | os.PathLike[str],
    input: str | None = None,
    cwd: str | os.PathLike[str] | None = None,
    check: bool = True,
    ccache: bool = False,
    watch: Callable[[], None] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs the program and captures its output. With `check`, failure is a `ToolError`.

    Its temporary files are deleted even if it is killed. `ccache` is for the C++ compiler.
    `watch` is called every second, and may raise to end the program.
    """
    variables = environment(program)
    launcher = variables.get("OBJCACHE", "").split() if ccache else []
    command = [*launcher, path(program), *args]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    try:
        with _temporary_folder() as folder:
            variables |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), folder)
            with processes.started(
                command, cwd=cwd, env=variables, encoding="utf-8", errors="replace", **streams
            ) as process:
                stdout, stderr = _output(process, input or "", watch)
    except OSError as error:
        check_intact(program)
        group = _fetched_group(program)
        hint = f"\nDelete {managed.prefix(group)} to fetch it afresh." if group else ""
        raise ToolError(f"cannot run {program}: {error}{hint}") from error
    result = subprocess.CompletedProcess(command, process.returncode, stdout, stderr)
    if result.returncode:
        check_intact(program)
    if check and result.returncode:
        status = result.returncode
        ending = f"was ended by signal {-status}" if status < 0 else f"failed with status {status}"
        lines = (result.stderr.strip() or result.stdout.strip()).splitlines()
        raise ToolError("\n".join([f"{program} {ending}", *lines[-_LINES_OF_FAILURE:]]))
    return result


def _output(
    process: subprocess.Popen[str], input: str | None, watch: Callable[[], None] | None
) -> tuple[str, str]:
    while watch:
        try:
            return process.communicate(input, timeout=1)
        except subprocess.TimeoutExpired:
            input = None
            watch()
    return process.communicate(input)


def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """Icarus and Yosys paste its path into commands, so an odd TMPDIR is passed over."""
    odd = managed.SHELL_SYNTAX.search(tempfile.gettempdir())
    parent = _USUAL_TMPDIR if odd else None
    return tempfile.TemporaryDirectory(prefix="ndpipe-", dir=parent, ignore_cleanup_errors=True)


def check_intact(program: str) -> None:
    """For after a failure: raises if the program's folder is damaged, and has it fetched anew."""
    if group := _fetched_group(program):
        managed.check_intact(group)


def install() -> None:
    """Fetches every program now; with NDPIPE_TOOLS=path, checks that all are there."""
    for program in catalog.PROGRAMS:
        path(program)
    opencl()


def describe() -> list[Row]:
    """A row for each program. Fetches nothing."""
    rows: list[Row] = []
    for name, entry in catalog.PROGRAMS.items():
        if (group := _fetched_group(name)) and not managed.installed(group):
            rows.append(Row(name, entry.pinned, "not fetched yet"))
            continue
        try:
            rows.append(Row(name, version(name), str(path(name))))
        except ToolError as error:
            rows.append(Row(name, "-", str(error).splitlines()[0]))
    return rows


def _fetched_group(program: str) -> catalog.Group | None:
    group = catalog.PROGRAMS[program].group
    return group if isinstance(group, catalog.Group) and not _from_path() else None


def _from_path() -> bool:
    setting = os.environ.get("NDPIPE_TOOLS") or "conda"
    if setting not in ("conda", "path"):
        raise ToolError(f"NDPIPE_TOOLS must be conda or path, not '{setting}'")
    return setting == "path"
