"""What a random kernel and its design are made of, as pairs of a group and a name."""

import re

import numpy as np
from random_kernels.case import KERNEL, arrays

from ndpipe.ir import Access, Atomic, Loop, Wiring, every

_IN_SOURCE = {
    "struct": r"\b(Record|Packed)\b",
    "vector": r"\buint4\b|\bv(load|store)\d",
    "switch": r"\bswitch\b",
    "goto": r"\bgoto\b",
    "loop pragma": r"#pragma (?!OPENCL)",
    "asynchronous copy": r"\basync_work_group",
}


def traits(case, compiled):
    yield from (("source", name) for name, sign in _IN_SOURCE.items() if re.search(sign, case.text))
    yield from _settings(compiled.options)
    yield from _shape(compiled.program.kernels[KERNEL])
    for schedule in compiled.schedules:
        if schedule.kernel.signature.name == KERNEL:
            yield from _operations(schedule)
            yield from _blocks(schedule)


def overlaps(launch):
    """Whether two arguments are views of one array."""
    views = [arg for arg in launch.args if isinstance(arg, np.ndarray)]
    return len(arrays(launch)) < len(views)


def _settings(options):
    yield "bus bits", str(options.bus_bits)
    yield "clock", f"{options.clock:g} MHz"
    chosen = {
        "cramped": options.cramped,
        "64-bit addresses": options.address_bits == 64,
        "several masters": options.banks,
        "subnormals": options.subnormals,
    }
    yield from (("build", name) for name, setting in chosen.items() if setting)


def _shape(signature):
    yield "kernel", signature.kind
    if signature.simd > 1:
        yield "kernel", "SIMD"
    if signature.compute_units > 1:
        yield "kernel", "compute units"


def _operations(schedule):
    for op in (*schedule.kernel.setup, *schedule.ops):
        if not isinstance(op, Wiring):
            yield "operation", op.mnemonic
        if isinstance(op, Access):
            if isinstance(op, Atomic):
                yield "local atomic" if op.memory else "global atomic", op.function
            for trait in ("slide", "merged", "speculative", "spilled"):
                if getattr(op, trait, False):
                    yield "access", trait
        if isinstance(op, Loop):
            yield from (("loop", name) for name in _loop_traits(schedule.kernel, op))


def _loop_traits(kernel, loop):
    inner = list(every(Loop, loop.body))
    found = {
        "restarted": loop.hints.restarts,
        "nested": inner and not loop.hints.restarts,
        "divergent": loop.uneven and not kernel.single,
        "nested and divergent": not kernel.single and any(one.uneven for one in inner),
    }
    return [name for name, holds in found.items() if holds]


def _blocks(schedule):
    yield from (("on chip", memory.space.name.lower()) for memory in schedule.memories)
    yield from (("unit", unit.block.kind.__name__) for unit in schedule.units)
    yield from (("unit", "watching stores") for unit in schedule.units if unit.watched)
    yield from (
        ("loop control", scheduled.control.kind.__name__) for scheduled in schedule.loops.values()
    )
    for dependences in schedule.constraints.dependences.values():
        yield from (("dependence", str(d.remedy)) for d in dependences)
