"""The cocotb engines' simulator: a child process that runs harness/cocotb_board.py."""

from __future__ import annotations

import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from ndpipe import cache, progress, tools
from ndpipe.errors import Error, RunError, ToolError
from ndpipe.job import Buffer
from ndpipe.sim import verilate
from ndpipe.sim.simulator import Setup, State, StrayWrite, Waiting

_BOARD = Path(__file__).with_name("harness") / "cocotb_board.py"
_LOG_LINES = 25
_SECONDS_TO_END = 10
"""How long a simulator may take to finish its request and its waves, before it is killed."""


@dataclass(frozen=True)
class _Program:
    """How to start a built simulator. It writes any waves to waves.vcd or waves.fst."""

    command: list[str | Path]
    environment: dict[str, str]
    patience: int


def on_icarus(setup: Setup) -> CocotbSimulator:
    from cocotb_tools import config

    sources = {"design.v": setup.verilog, "options": "+timescale+1ns/1ns\n"}
    flags = ["-g2012", "-f", "options", "-s", setup.top, "-o", "design.vvp", "design.v"]
    if setup.trace:
        dumper = f"{setup.top}__waves"
        sources["waves.v"] = (
            f'module {dumper}; initial begin $dumpfile("waves.{setup.trace}"); '
            f"$dumpvars(0, {setup.top}); end endmodule\n"
        )
        flags += ["-s", dumper, "waves.v"]

    def make(folder: Path) -> None:
        for name, text in sources.items():
            (folder / name).write_text(text, encoding="utf-8")
        with progress.task(f"Building the simulator of {setup.top}"):
            tools.run("iverilog", *flags, cwd=folder)

    # The result names Icarus's own modules by their paths.
    key = [*sources.values(), *flags, tools.version("iverilog"), str(tools.path("iverilog"))]
    program = cache.cached("icarus", key, make) / "design.vvp"
    plugin = config.lib_entry("vpi", "icarus")
    command = [tools.path("vvp"), "-n", "-m", plugin, program, f"-{setup.trace or 'none'}"]
    environment = _without_cocotb(tools.environment("vvp"))
    return CocotbSimulator(setup, _Program(command, environment, 50_000))


def on_verilator(setup: Setup) -> CocotbSimulator:
    from cocotb_tools import config

    buses = ("s_axi_control", *setup.manifest["masters"], *(s["port"] for s in setup.streams))
    harness = verilate.Harness(
        adapter=config.share_dir / "lib" / "verilator" / "verilator.cpp",
        vpi_ports=("ap_clk", "ap_rst_n", "interrupt", *(f"{bus}_*" for bus in buses)),
        link_flags=(
            f"-L{config.libs_dir}",
            f"-Wl,-rpath,{config.libs_dir}",
            "-Wl,--allow-shlib-undefined",
            "-rdynamic",
            "-lcocotbvpi_verilator",
            "-ldl",
        ),
    )
    command: list[str | Path] = [verilate.build(setup, harness).program]
    if setup.trace:
        command += ["--trace", "--trace-file", f"waves.{setup.trace}"]
    environment = {**_without_cocotb(os.environ), "COCOTB_TRUST_INERTIAL_WRITES": "1"}
    return CocotbSimulator(setup, _Program(command, environment, 100_000))


class CocotbSimulator:
    """Implements `Simulator`. The child has its own copy of each mapped buffer."""

    def __init__(self, setup: Setup, program: _Program) -> None:
        self.patience = program.patience
        environment = _cocotb_environment(program.environment, setup.top)
        folder = tempfile.TemporaryDirectory(prefix="ndpipe-")
        self._log = Path(folder.name, "log")
        self._link, far_end = multiprocessing.Pipe()
        with far_end, self._log.open("wb") as log:
            try:
                self._child = subprocess.Popen(
                    program.command,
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
        self._finalizer = weakref.finalize(self, _clean_up, self._child, self._link, folder, setup)
        try:
            self._ask("open", dict(setup.manifest), setup.links, setup.memory, setup.seed)
        except BaseException:
            self.close()
            raise

    def write(self, address: int, value: int) -> None:
        self._ask("write", address, int(value))

    def read(self, address: int) -> int:
        return self._ask("read", address)

    def run(self, cycles: int) -> None:
        self._ask("run", cycles)

    def watch(self, cycles: int, bits: int) -> Waiting:
        return Waiting(*(seen & ((1 << bits) - 1) for seen in self._ask("watch", cycles)))

    def feed(self, port: str, data: bytes) -> None:
        self._ask("feed", port, data)

    def take(self, port: str) -> bytes:
        return self._ask("take", port)

    def map(self, buffer: Buffer) -> None:
        self._ask("map", id(buffer), int(buffer.address), buffer.data.tobytes())

    def update(self, buffer: Buffer) -> None:
        buffer.data[:] = np.frombuffer(self._ask("fetch", id(buffer)), np.uint8)

    def unmap(self, buffer: Buffer) -> None:
        self._ask("unmap", id(buffer))

    def forget(self) -> None:
        self._ask("forget")

    def close(self) -> None:
        self._finalizer()

    def _ask(self, *request: object) -> Any:
        if self._link.closed:
            raise RunError("the engine is closed")
        try:
            self._link.send(request)
            kind, result, state = self._link.recv()
        except (EOFError, OSError):
            raise self._failure() from None
        self.state = State(**state)
        if kind == "stray write":
            raise StrayWrite(result)
        if kind == "fault":
            raise RunError(f"{result} (cycle {self.state.cycle:,})")
        return result

    def _failure(self) -> RunError:
        """The child has gone: a bus model objected to the design, or the simulator crashed."""
        _end(self._child, self._link)
        lines = self._log.read_text(errors="replace").splitlines()
        said = [f"    {line.strip()}" for line in lines if line.strip()][-_LOG_LINES:]
        heading = f"the simulation under cocotb ended early, with status {self._child.returncode}"
        return RunError("\n".join([heading, *said]))


def _end(child: subprocess.Popen[bytes], link: Connection) -> None:
    link.close()
    try:
        child.wait(_SECONDS_TO_END)
    except subprocess.TimeoutExpired:
        pass
    finally:
        child.kill()
        child.wait()


def _clean_up(
    child: subprocess.Popen[bytes],
    link: Connection,
    folder: tempfile.TemporaryDirectory[str],
    setup: Setup,
) -> None:
    with folder:
        _end(child, link)
        # They are recorded under a plain name, since Icarus refuses any that is not ASCII.
        recorded = Path(folder.name, f"waves.{setup.trace}")
        if setup.waves and recorded.exists():
            try:
                shutil.copyfile(recorded, setup.waves)
            except OSError as error:
                raise Error(f"cannot write {setup.waves}: {error.strerror}") from error


def _without_cocotb(environment: Mapping[str, str]) -> dict[str, str]:
    """Settings meant for the user's own benches, such as a test filter, would break this one."""
    theirs = ("COCOTB_", "GPI_", "PYGPI_")
    return {name: value for name, value in environment.items() if not name.startswith(theirs)}


def _cocotb_environment(inherited: dict[str, str], top: str) -> dict[str, str]:
    """What cocotb's runner would set. The runner itself cannot leave a simulator running."""
    import find_libpython
    from cocotb_tools import config

    python = inherited.get("LIBPYTHON_LOC") or find_libpython.find_libpython()
    if not python:
        raise ToolError(
            "cocotb needs Python's shared library, and this Python has none\n"
            "Install it (libpython3 or python3-dev), or use the engine verilator."
        )
    return {
        **inherited,
        "GPI_USERS": f"{python};{config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join([str(_BOARD.parent), *map(os.path.abspath, sys.path)]),
        "TOPLEVEL_LANG": "verilog",
        "COCOTB_TOPLEVEL": top,
        "COCOTB_TEST_MODULES": _BOARD.stem,
        "COCOTB_LOG_LEVEL": "WARNING",
        "GPI_LOG_LEVEL": "ERROR",
        "COCOTB_ANSI_OUTPUT": "0",
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        "PYTHONWARNINGS": "ignore",
    }
