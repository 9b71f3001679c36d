"""The whole shell around two copying cores, against cocotbext-axi's bus models."""

import logging

import bench
import cocotb
import pytest
from cocotb.triggers import Timer
from cocotbext.axi import AddressSpace, AxiBus, AxiLiteBus, AxiLiteMaster, AxiSlave, MemoryRegion
from copy_core import COUNT, SOURCE, TARGET, copy_shell
from register_map import CONTROL, CYCLES, DONE, GIE, IDLE, IER, ISR, START, STATUS

MEMORY_BYTES = 0x8000


class System:
    """A host and a memory of random bytes, at the top of the address space."""

    def __init__(self, tb, stall=0.0):
        self.tb = tb
        logging.getLogger("cocotb.dut").setLevel(logging.ERROR)
        self.pointer_bytes = tb.parameters.address_bits // 8
        self.base = (1 << tb.parameters.address_bits) - 2 * MEMORY_BYTES
        self.expected = bytearray(tb.random.randbytes(MEMORY_BYTES))
        self.memory = MemoryRegion(MEMORY_BYTES)
        self.memory[:] = bytes(self.expected)
        space = AddressSpace(1 << tb.parameters.address_bits)
        space.register_region(self.memory, self.base)
        clocking = {"clock": tb.clock, "reset": tb.dut.ap_rst_n, "reset_active_level": False}
        self.host = AxiLiteMaster(AxiLiteBus.from_prefix(tb.dut, "s_axi_control"), **clocking)
        slave = AxiSlave(AxiBus.from_prefix(tb.dut, "m_axi_gmem"), target=space, **clocking)
        for side in (self.host, slave):
            tb.stall_axi(side, stall)

    async def start(self, kernel, source, target, count):
        for offset, place in ((SOURCE, source), (TARGET, target)):
            pointer = (self.base + place).to_bytes(self.pointer_bytes, "little")
            await self.host.write(4096 * kernel + offset, pointer)
        await self.host.write_dword(4096 * kernel + COUNT, count)
        await self.host.write_dword(4096 * kernel + CONTROL, START)

    def expect(self, source, target, count):
        self.expected[target : target + 4 * count] = self.expected[source : source + 4 * count]

    async def finish(self, kernel):
        """Waits until the kernel is idle, and returns its status."""
        while not await self.host.read_dword(4096 * kernel + CONTROL) & IDLE:
            pass
        return await self.host.read_dword(4096 * kernel + STATUS)

    def check(self):
        assert bytes(self.memory[:]) == self.expected


@bench.test(stall=[0.0, 0.5])
async def two_kernels_copy_across_4k_edges(tb, stall):
    system = System(tb, stall)
    for count in (0, 1, 131):
        copies = [(0x0FF4, 0x2FFC, count), (0x4F00, 0x6FE8, count + 2)]
        for kernel, copy in enumerate(copies):
            await system.start(kernel, *copy)
            system.expect(*copy)
        assert [await system.finish(0), await system.finish(1)] == [0, 0]
        system.check()


@bench.test()
async def copies_a_word_a_cycle_and_interrupts(tb):
    system = System(tb)
    await system.host.write_dword(4096 + GIE, 1)
    await system.host.write_dword(4096 + IER, 1)
    await system.start(1, 0, 0x4000, 500)
    system.expect(0, 0x4000, 500)
    while not tb.dut.kernel_second.control__start.value:
        await tb.tick()
    started = tb.cycle
    while not tb["interrupt"]:
        await tb.tick()
    elapsed = tb.cycle - started
    system.check()
    cycles = await system.host.read_qword(4096 + CYCLES)
    assert abs(cycles - elapsed) <= 4
    assert 500 < cycles < 600
    assert int(tb.dut.probe_retired.value) == 1
    assert 500 < int(tb.dut.probe_moves.value) < cycles
    assert len(tb.dut.probe_waiting) == 4
    await system.host.write_dword(4096 + ISR, 1)
    await tb.tick(2)
    assert not tb["interrupt"]


@bench.test()
async def a_second_start_waits_for_the_first(tb):
    system = System(tb)
    for copy in ((0, 0x1000, 100), (0x1000, 0x2000, 100)):
        await system.start(0, *copy)
        system.expect(*copy)
    assert await system.host.read_dword(CONTROL) & (START | DONE | IDLE) == START
    await system.finish(0)
    system.check()


@bench.test()
async def bus_errors_reach_only_their_kernel(tb):
    system = System(tb)
    for kernel, source, target, status in ((0, MEMORY_BYTES, 0, 1), (1, 0, MEMORY_BYTES, 2)):
        await system.start(1 - kernel, 0x1000, 0x2000, 60)
        await system.start(kernel, source, target, 5)
        assert await system.finish(kernel) == status
        assert await system.finish(1 - kernel) == 0


@bench.test(delay=[45, 130])
async def reset_in_mid_run_leaves_nothing_behind(tb, delay):
    system = System(tb, stall=0.3)
    await system.start(0, 0, 0x4000, 1000)
    await tb.tick(delay)
    while not (tb["m_axi_gmem_arvalid"] or tb["m_axi_gmem_wvalid"]):
        await tb.tick()
    resetting = cocotb.start_soon(tb.reset())
    await Timer(1, "ns")
    valids = [f"m_axi_gmem_{channel}valid" for channel in ("ar", "aw", "w")]
    assert not any(tb[name] for name in valids)
    await resetting
    for _ in range(40):
        await tb.tick()
        assert not any(tb[name] for name in valids)
    assert await system.host.read_dword(CONTROL) == IDLE
    system.expected[:] = system.memory[:]
    await system.start(0, 0x104, 0x6008, 50)
    system.expect(0x104, 0x6008, 50)
    assert await system.finish(0) == 0
    system.check()


@pytest.mark.parametrize(("bus_bits", "address_bits"), [(32, 32), (512, 64)])
def test_shell(simulate, bus_bits, address_bits):
    simulate(copy_shell(bus_bits, address_bits, ("first", "second")), address_bits=address_bits)
