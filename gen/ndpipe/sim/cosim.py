"""The cocotb engines' simulator: a child process that runs harness/cocotb_board.py."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ndpipe import tools
from ndpipe.errors import RunError, ToolError
from ndpipe.job import Buffer
from ndpipe.runtime.transport import Access, State, StrayWrite, Waiting
from ndpipe.sim import icarus, verilate
from ndpipe.sim.child import Child
from ndpipe.sim.setup import Setup

_BOARD = Path(__file__).with_name("harness") / "cocotb_board.py"


def on_icarus(setup: Setup) -> CocotbSimulator:
    from cocotb_tools import config

    command = icarus.command(setup, config.lib_entry("vpi", "icarus"))
    environment = _without_cocotb(tools.environment("vvp"))
    return CocotbSimulator(setup, command, environment, icarus.PATIENCE)


def on_verilator(setup: Setup) -> CocotbSimulator:
    from cocotb_tools import config

    manifest = setup.manifest
    buses = ("s_axi_control", *manifest.masters, *(stream.port for stream in manifest.streams))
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
    command: list[str | Path] = [verilate.build(setup.rtl, harness).program]
    if setup.trace:
        command += ["--trace", "--trace-file", f"waves.{setup.trace}"]
    environment = {**_without_cocotb(os.environ), "COCOTB_TRUST_INERTIAL_WRITES": "1"}
    return CocotbSimulator(setup, command, environment, 100_000)


class CocotbSimulator:
    """A `Transport`. The child has its own copy of each mapped buffer."""

    sees_inside = True

    def __init__(
        self,
        setup: Setup,
        command: Sequence[str | Path],
        environment: dict[str, str],
        patience: int,
    ) -> None:
        self.patience = patience
        environment = _cocotb_environment(environment, setup.top)
        self._child = Child(setup, command, environment)
        try:
            self._ask("open", setup.manifest.as_json(), setup.links, setup.memory, setup.seed)
        except BaseException:
            self.close()
            raise

    def write32(self, address: int, value: int) -> None:
        self._ask("write", address, int(value))

    def read32(self, address: int) -> int:
        return self._ask("read", address)

    def run(self, cycles: int) -> None:
        self._ask("run", cycles)

    def watch(self, cycles: int, bits: int) -> Waiting:
        return Waiting(*(seen & ((1 << bits) - 1) for seen in self._ask("watch", cycles)))

    def peek(self, wires: Mapping[str, int]) -> bytes:
        return self._ask("peek", dict(wires))

    def feed(self, port: str, data: bytes) -> None:
        self._ask("feed", port, data)

    def take(self, port: str) -> bytes:
        return self._ask("take", port)

    def map(self, buffer: Buffer) -> None:
        self._ask("map", id(buffer), int(buffer.address), buffer.data.tobytes())

    def permit(self, buffer: Buffer, access: Access) -> None:
        self._ask("permit", id(buffer), access)

    def copy_in(self, buffer: Buffer, start: int, end: int) -> None:
        self._ask("store", id(buffer), start, buffer.data[start:end].tobytes())

    def copy_out(self, buffer: Buffer, start: int, end: int) -> None:
        data = self._ask("fetch", id(buffer), start, end)
        buffer.data[start:end] = np.frombuffer(data, np.uint8)

    def unmap(self, buffer: Buffer) -> None:
        self._ask("unmap", id(buffer))

    def forget(self) -> None:
        self._ask("forget")

    def close(self) -> None:
        self._child.close()

    def _ask(self, *request: object) -> Any:
        link = self._child.link
        if link.closed:
            raise RunError("the engine is closed")
        try:
            link.send(request)
            kind, result, state = link.recv()
        except (EOFError, OSError):
            raise self._child.failure("cocotb") from None
        self.state = State(**state)
        if kind == "stray write":
            raise StrayWrite(result)
        if kind == "fault":
            raise RunError(f"{result} (cycle {self.state.cycle:,})")
        return result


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
