"""The board around a design under cocotb. It runs inside the simulator and serves cosim.py.

It is loaded by its own name and imports nothing of ndpipe, which would slow every start.
"""

from __future__ import annotations

import os
import random
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import FallingEdge, First, RisingEdge, SimTimeoutError, Timer, with_timeout
from cocotb_streams import Streams  # pyright: ignore[reportMissingImports]
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiResp, AxiSlave

PERIOD_NS = 10
RESET_CYCLES = 4
CONTROL_TIMEOUT = 1000


class Fault(Exception):
    """Ends the run; the text is for the user."""


class Space:
    """Global memory, as the target of the slave models. They answer an exception with an error."""

    def __init__(self, beat_bytes: int) -> None:
        self.buffers: dict[int, tuple[int, bytearray]] = {}
        self.access: dict[int, str] = {}
        self.visited: set[tuple[bool, int]] = set()
        self.transfers = 0
        self.stray_read: int | None = None
        self.stray_write: int | None = None
        self._beat_bytes = beat_bytes

    async def read(self, address: int, length: int) -> bytes:
        self.transfers += 1
        parts = list(self._parts(address, length, "read"))
        if not parts:
            self.stray_read = address if self.stray_read is None else self.stray_read
            raise LookupError(address)
        beat = bytearray(((address + lane) * 74 | 0x81) & 0xFF for lane in range(length))
        for lanes, view in parts:
            beat[lanes] = view
        self.visited.add((False, address // self._beat_bytes))
        return bytes(beat)

    async def write(self, address: int, data: bytes) -> None:
        self.transfers += 1
        placed = bytearray(len(data))
        for lanes, view in self._parts(address, len(data), "write"):
            view[:] = data[lanes]
            placed[lanes] = b"\1" * len(view)
        if 0 in placed and self.stray_write is None:
            self.stray_write = address + placed.index(0)
        self.visited.add((True, address // self._beat_bytes))

    def _parts(self, address: int, length: int, access: str) -> Iterator[tuple[slice, memoryview]]:
        """Each stretch of an access that is in a buffer that allows it, and those bytes."""
        for key, (start, data) in self.buffers.items():
            low, high = max(address, start), min(address + length, start + len(data))
            if low < high and self.access[key] in (access, "write"):
                view = memoryview(data)[low - start : high - start]
                yield slice(low - address, high - address), view


class Board:
    """Each public coroutine is a request. All begin and end at a falling edge of the clock."""

    def __init__(self, dut: Any) -> None:
        self._dut = dut
        self._origin = 0.0
        self._falling = FallingEdge(dut.ap_clk)
        # A missing name is looked for anew at every use, which is slow.
        self._channel_transfers = getattr(dut, "probe_transfers", None)

    async def open(
        self, manifest: dict[str, Any], links: dict[str, str], memory: str, seed: int
    ) -> None:
        dut = self._dut
        self.space = Space(manifest["bus_bits"] // 8)
        self.streams = Streams(dut, manifest["streams"], links)
        dut.ap_rst_n.value = 0
        for port in ("s_axi_control_awvalid", "s_axi_control_wvalid", "s_axi_control_arvalid"):
            dut[port].value = 0
        Clock(dut.ap_clk, PERIOD_NS, "ns", impl="gpi").start(start_high=False)
        # The models cannot stand the unknowns that a design may give before its reset.
        for _ in range(RESET_CYCLES):
            await RisingEdge(dut.ap_clk)
        self._control = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi_control"), dut.ap_clk)
        channels: list[Any] = []
        for name in manifest["masters"]:
            slave: Any = AxiSlave(AxiBus.from_prefix(dut, name), dut.ap_clk, target=self.space)
            reads, writes = slave.read_if, slave.write_if
            channels += [reads.ar_channel, reads.r_channel]
            channels += [writes.aw_channel, writes.w_channel, writes.b_channel]
        self.streams.attach()
        channels += self.streams.models.values()
        if memory == "hostile":
            cocotb.start_soon(self._stall(channels, random.Random(seed)))
        await RisingEdge(dut.ap_clk)
        await self._falling
        dut.ap_rst_n.value = 1
        self._origin = get_sim_time("ns")

    async def write(self, address: int, value: int) -> None:
        await self._access(
            "write", address, self._control.write(address, value.to_bytes(4, "little"))
        )

    async def read(self, address: int) -> int:
        answer = await self._access("read", address, self._control.read(address, 4))
        return int.from_bytes(answer.data, "little")

    async def run(self, cycles: int) -> None:
        if not self._dut.interrupt.value:
            await First(RisingEdge(self._dut.interrupt), Timer(cycles * PERIOD_NS - 1, "ns"))
            await self._falling

    async def watch(self, cycles: int) -> tuple[int, int]:
        ever = always = self._waiting()
        for _ in range(cycles):
            if self._dut.interrupt.value:
                break
            await self._falling
            waiting = self._waiting()
            ever, always = ever | waiting, always & waiting
        return ever, always

    async def peek(self, wires: dict[str, int]) -> bytes:
        if missing := [name for name in wires if not hasattr(self._dut, name)]:
            raise Fault(f"the design has no {missing[0]}")
        values = ((int(self._dut[name].value), size) for name, size in wires.items())
        return b"".join(value.to_bytes(size, "little") for value, size in values)

    async def feed(self, port: str, data: bytes) -> None:
        self.streams.feed(port, data)

    async def take(self, port: str) -> bytes:
        return self.streams.take(port)

    async def map(self, key: int, address: int, data: bytes) -> None:
        self.space.buffers[key] = address, bytearray(data)
        self.space.access[key] = "write"

    async def permit(self, key: int, access: str) -> None:
        self.space.access[key] = access

    async def store(self, key: int, start: int, data: bytes) -> None:
        self.space.buffers[key][1][start : start + len(data)] = data

    async def fetch(self, key: int, start: int, end: int) -> bytearray:
        return self.space.buffers[key][1][start:end]

    async def unmap(self, key: int) -> None:
        del self.space.buffers[key], self.space.access[key]

    async def forget(self) -> None:
        self.space.visited.clear()
        self.space.stray_read = None

    def state(self) -> dict[str, int | None]:
        """The fields of transport.State."""
        in_channels = self._channel_transfers
        return {
            "cycle": round((get_sim_time("ns") - self._origin) / PERIOD_NS),
            "interrupt": bool(self._dut.interrupt.value),
            "moves": int(self._dut.probe_moves.value),
            "retired": int(self._dut.probe_retired.value),
            "transfers": self.space.transfers,
            "channel_transfers": 0 if in_channels is None else int(in_channels.value),
            "fed": self.streams.fed,
            "fresh": len(self.space.visited),
            "open_writes": None,
            "stray_read": self.space.stray_read,
        }

    def _waiting(self) -> int:
        return int(str(self._dut.probe_waiting.value.resolve("zeros")), 2)

    async def _access(self, verb: str, address: int, transfer: Any) -> Any:
        try:
            answer = await with_timeout(transfer, CONTROL_TIMEOUT * PERIOD_NS, "ns")
        except SimTimeoutError:
            raise Fault(f"the control port did not answer a {verb} at {address:#x}") from None
        if answer.resp != AxiResp.OKAY:
            raise Fault(f"the control port refused a {verb} at {address:#x}")
        await self._falling
        return answer

    async def _stall(self, channels: list[Any], dice: random.Random) -> None:
        """Stalls come in spells: long ones fill queues, and calm ones let them run at full rate."""
        while True:
            chances = [dice.choice((0, 0, 0, 0.1, 0.25, 0.5, 0.9, 1)) for _ in channels]
            for _ in range(dice.randint(1, 64)):
                await self._falling
                for channel, chance in zip(channels, chances, strict=True):
                    channel.pause = dice.random() < chance


@cocotb.test()
async def serve(dut: Any) -> None:
    """Answers requests until the other end closes, as it also does if its process dies."""
    board = Board(dut)
    with Connection(int(os.environ["NDPIPE_BOARD_LINK"])) as link:
        with suppress(EOFError, ConnectionError):
            while True:
                request, *arguments = link.recv()
                try:
                    result = await getattr(board, request)(*arguments)
                    if board.streams.fault:
                        raise Fault(board.streams.fault)
                except Fault as fault:
                    link.send(("fault", str(fault), board.state()))
                    continue
                stray, board.space.stray_write = board.space.stray_write, None
                answer = ("done", result) if stray is None else ("stray write", stray)
                link.send((*answer, board.state()))
