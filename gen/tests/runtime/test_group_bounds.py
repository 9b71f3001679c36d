"""A group that the kernel cannot hold, launched through the registers, is refused by the core."""

import math
from contextlib import closing

import numpy as np
from kernel_rig import build

from ndpipe import sim
from ndpipe.job import Buffer, Job, NDRange
from ndpipe.runtime.kernel_registers import KernelRegisters
from ndpipe.runtime.registers import StatusBit

SOURCE = """
#define BODY { if (get_local_id(0) + get_local_id(1) + get_local_id(2) == 0) *ran = 1; }
__attribute__((max_work_group_size(24))) kernel void bounded(global int *ran) BODY
__attribute__((reqd_work_group_size(4, 2, 1))) kernel void fixed(global int *ran) BODY
"""
BOUNDED = [(24, 1, 1), (25, 1, 1), (2, 3, 4), (1, 1, 25), (1, 24, 1), (5, 5, 1), (3, 3, 3)]
BOUNDED += [(33, 1, 1), (1, 1, 1), (31, 31, 31), (1, 1 << 31, 2), (1, 2, 12)]
FIXED = [(4, 2, 1), (8, 2, 1), (2, 4, 1), (4, 2, 1), (4, 2, 9), (4, 2, 2)]


def test_only_a_group_within_the_bound_runs(tmp_path):
    (tmp_path / "k.cl").write_text(SOURCE)
    design = build(tmp_path / "k.cl", "--bus-bits=32")
    manifest, verilog = design.interface, design._built.hardware().verilog
    cases = [("bounded", size, math.prod(size) <= 24) for size in BOUNDED]
    cases += [("fixed", size, size == (4, 2, 1)) for size in FIXED]
    ran = Buffer("ran", 0x10000, np.zeros(4, np.uint8))
    with closing(sim.open_engine("icarus", verilog=verilog, manifest=manifest)) as engine:
        engine.transport.map(ran)
        windows = {
            name: KernelRegisters(engine.transport, k) for name, k in manifest.kernels.items()
        }
        for name, size, legal in cases:
            ran.data[:], registers = 0, windows[name]
            address = ran.address.to_bytes(4, "little")
            registers.load(Job(name, NDRange(3, size, size, (0, 0, 0)), (address,), ()))
            registers.start()
            engine.transport.run(1000)
            assert engine.transport.state.interrupt and registers.take_done(), size
            assert (registers.status(), ran.data[0]) == (
                (0, 1) if legal else (StatusBit.BAD_GROUP, 0)
            )
            engine.transport.read32(0)  # the interrupt falls meanwhile
