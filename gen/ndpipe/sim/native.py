"""The simulator of the engines `verilator` and `icarus`: harness/'s C++, in this process."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ndpipe import tools
from ndpipe.errors import RunError, ToolError
from ndpipe.job import Buffer
from ndpipe.runtime.transport import Access, State, StrayWrite, Waiting
from ndpipe.sim import icarus, verilate
from ndpipe.sim.child import Child
from ndpipe.sim.setup import Setup

_SOURCES = Path(__file__).with_name("harness")
_HARNESS = verilate.Harness(
    adapter=_SOURCES / "design.cpp",
    sources=(_SOURCES / "harness.cpp",),
    headers=tuple(sorted(_SOURCES.glob("*.h"))),
    defines=("-DVL_USER_FATAL",),
    link_flags=verilate.SHARED_LIBRARY,
)

_FAULT, _STRAY_WRITE, _LOST = 1, 2, 3
_PIECE_BYTES = 1 << 16

_LEAST_PATIENCE, _MOST_PATIENCE = 200_000, 30_000_000
_BYTE_CYCLES_A_MINUTE = 10**13
"""Cycles a minute times the size of the model. A clock would make a run's fate vary."""


class _Report(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint64) for name in ("cycle", "interrupt", "moves", "retired")),
        *((name, ctypes.c_uint64) for name in ("transfers", "channel_transfers", "fed")),
        *((name, ctypes.c_uint64) for name in ("fresh", "open_writes")),
        *((name, ctypes.c_uint64) for name in ("has_stray_read", "stray_read", "stray_write")),
        ("fault", ctypes.c_char_p),
    )


def on_verilator(setup: Setup) -> NativeSimulator:
    build = verilate.build(setup.rtl, _HARNESS)
    minute = _BYTE_CYCLES_A_MINUTE // build.size
    patience = max(_LEAST_PATIENCE, min(minute, _MOST_PATIENCE))
    return NativeSimulator(setup, build.program, patience)


def on_icarus(setup: Setup) -> NativeSimulator:
    def linked(name: str, *sources: Path) -> Path:
        return verilate.link_alone(name, sources, _HARNESS.headers, _HARNESS.link_flags)

    board = linked("board.so", _SOURCES / "remote.cpp", *_HARNESS.sources)
    command = icarus.command(setup, linked("board.vpi", _SOURCES / "icarus.cpp"))
    environment = {**tools.environment("vvp"), "NDPIPE_TOP": setup.top}
    return NativeSimulator(setup, board, icarus.PATIENCE, Child(setup, command, environment))


class NativeSimulator:
    """A `Transport`. The design reads and writes the buffers' arrays directly.

    The design is part of `library`, unless a `child` simulates it.
    """

    sees_inside = True

    def __init__(
        self, setup: Setup, library: Path, patience: int, child: Child | None = None
    ) -> None:
        self.patience = patience
        self._child = child
        self._board = ctypes.c_void_p()
        self._report = _Report()
        # The harness holds bare pointers into these.
        self._mapped: set[Buffer] = set()
        try:
            self._open(setup, library)
        except BaseException:
            self.close()
            raise

    def _open(self, setup: Setup, library: Path) -> None:
        try:
            self._library = ctypes.CDLL(str(library))
        except OSError as error:
            raise ToolError(
                f"cannot load the simulator: {error}\nDelete {library.parent} to rebuild it."
            ) from error
        masters = " ".join(setup.manifest.masters).encode()
        outlet = os.fsencode(str(self._child.link.fileno()) if self._child else setup.waves or "")
        bus_bits = setup.manifest.bus_bits
        streams = " ".join(f"{s.port} {s.bytes} {s.direction}" for s in setup.manifest.streams)
        memory = setup.memory.encode()
        self._call("open", masters, streams.encode(), bus_bits, memory, setup.seed, outlet)
        for output, input_ in setup.links.items():
            self._call("link", output.encode(), input_.encode())

    @property
    def state(self) -> State:
        report = self._report
        return State(
            report.cycle,
            bool(report.interrupt),
            report.moves,
            report.retired,
            report.transfers,
            report.channel_transfers,
            report.fed,
            report.fresh,
            report.open_writes,
            report.stray_read if report.has_stray_read else None,
        )

    def reset(self, cycles: int) -> None:
        """Holds the design in reset. Bursts under way and elements not yet taken are dropped."""
        self._call("reset", cycles)

    def write32(self, address: int, value: int) -> None:
        self._call("write", address, value)

    def read32(self, address: int) -> int:
        value = ctypes.c_uint32()
        self._call("read", address, ctypes.byref(value))
        return value.value

    def run(self, cycles: int) -> None:
        self._call("run", cycles)

    def watch(self, cycles: int, bits: int) -> Waiting:
        ever, always = (ctypes.create_string_buffer(bits // 8 + 1) for _ in range(2))
        self._call("watch", cycles, ever, always, len(ever))
        mask = (1 << bits) - 1
        return Waiting(*(int.from_bytes(seen.raw, "little") & mask for seen in (ever, always)))

    def peek(self, wires: Mapping[str, int]) -> bytes:
        values = ctypes.create_string_buffer(sum(wires.values()))
        request = " ".join(f"{name} {size}" for name, size in wires.items())
        self._call("peek", request.encode(), values)
        return values.raw

    def feed(self, port: str, data: bytes) -> None:
        self._call("feed", port.encode(), data, len(data))

    def take(self, port: str) -> bytes:
        taken = bytearray()
        piece, size = ctypes.create_string_buffer(_PIECE_BYTES), ctypes.c_uint64(_PIECE_BYTES)
        while size.value == _PIECE_BYTES:
            self._call("take", port.encode(), piece, ctypes.byref(size))
            taken += ctypes.string_at(piece, size.value)
        return bytes(taken)

    def map(self, buffer: Buffer) -> None:
        if not (buffer.data.flags.c_contiguous and buffer.data.flags.writeable):
            raise ValueError(f"the data of buffer '{buffer.name}' must be contiguous and writable")
        self._mapped.add(buffer)
        self.permit(buffer, "write")

    def permit(self, buffer: Buffer, access: Access) -> None:
        size = 0 if access == "none" else buffer.data.nbytes
        self._call("map", buffer.address, buffer.data.ctypes.data, size, access == "write")

    def copy_in(self, buffer: Buffer, start: int, end: int) -> None:
        """The array is the memory."""

    def copy_out(self, buffer: Buffer, start: int, end: int) -> None:
        """The array is the memory."""

    def unmap(self, buffer: Buffer) -> None:
        self.permit(buffer, "none")
        self._mapped.remove(buffer)

    def checkpoint(self, buffer: Buffer) -> None:
        """Begins to keep what the design overwrites, which costs far less than a whole copy."""
        self._call("checkpoint", buffer.address)

    def at_checkpoint(self, buffer: Buffer) -> Buffer:
        """A copy of a mapped buffer, without the design's writes since its `checkpoint`."""
        data = buffer.data.copy()
        self._call("roll_back", buffer.address, data.ctypes.data)
        return replace(buffer, data=data)

    def forget(self) -> None:
        self._call("forget")

    def close(self) -> None:
        if self._board:
            self._call("close")
        self._mapped.clear()
        if self._child:
            self._child.close()

    def __del__(self) -> None:
        self.close()

    def _call(self, name: str, *arguments: object) -> None:
        # At exit the child may be closed first, and its socket's number may then be another's.
        severed = self._child and self._child.link.closed and name != "close"
        if severed or (not self._board and name != "open"):
            raise RunError("the engine is closed")
        status = getattr(self._library, f"board_{name}")(
            ctypes.byref(self._board),
            ctypes.byref(self._report),
            *(ctypes.c_uint64(value) if isinstance(value, int) else value for value in arguments),
        )
        if status == _STRAY_WRITE:
            raise StrayWrite(self._report.stray_write)
        if status == _LOST and self._child:
            raise self._child.failure("Icarus")
        if status == _FAULT:
            when = f" (cycle {self._report.cycle:,})" if self._board else ""
            raise RunError(self._report.fault.decode(errors="replace") + when)
