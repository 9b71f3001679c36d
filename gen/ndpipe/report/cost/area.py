"""A kernel's area as a weighted sum of what its schedule holds.

`gen/scripts/area_weights.py` fits the weights to the estimates of area.json, which needs the
generated hardware and is several times as exact.
"""

from __future__ import annotations

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ndpipe.hw.operators.format import FORMATS
from ndpipe.ir import (
    Access,
    Add,
    Bitwise,
    Comparison,
    Constant,
    DependenceCheck,
    Divide,
    FloatAdd,
    FloatCompare,
    FloatDiv,
    FloatMul,
    FloatSqrt,
    FloatSum,
    IsolatedLoop,
    Mul,
    Op,
    Operator,
    Select,
    Store,
    Sub,
    is_global,
)
from ndpipe.ir.bits import low_mask, sources
from ndpipe.ir.values import Convert, Shift
from ndpipe.report.cost.counts import lacks_bursts, slices
from ndpipe.schedule.blocks import MULTIPLIERS, block_dsps, operator_for
from ndpipe.schedule.cells import cell_rams
from ndpipe.schedule.model import Pipeline, SharedOperator
from ndpipe.schedule.result import Schedule
from ndpipe.schedule.storage import block_rams
from ndpipe.schedule.units import Unit
from ndpipe.target import RESOURCES, Dsp, storage_for

Area = Counter[str]
"""By resource."""
Features = Iterator[tuple[str, float]]

WEIGHTS = Path(__file__).with_name("weights.json")
_LUT_RAM_ROWS = 16


def predict_area(schedule: Schedule) -> Area:
    found, weights = features(schedule), _weights()
    return Counter(
        {
            resource: round(sum(n * weights[name].get(resource, 0) for name, n in found.items()))
            for resource in RESOURCES
        }
    )


@cache
def _weights() -> dict[str, dict[str, float]]:
    return defaultdict(dict, json.loads(WEIGHTS.read_bytes()))


def features(schedule: Schedule) -> dict[str, float]:
    """Each name starts with the part of area.json that it is charged to."""
    signature, found = schedule.kernel.signature, defaultdict[str, float](float)
    for name, amount in _of_one_unit(schedule):
        found[name] += amount * signature.compute_units
    found["control kernels"] = 1
    found["control ranges"] = not schedule.kernel.single
    found["control argument bits"] = sum(8 * argument.size for argument in signature.args)
    found["access bus bits"] = schedule.options.bus_bits
    found["storage blocks"] = block_rams(schedule)
    return found


def _of_one_unit(schedule: Schedule) -> Features:
    yield "control units", 1
    for pipeline in (schedule.setup, *schedule.pipelines()):
        yield from _queues(pipeline, schedule)
        for op in pipeline.timing:
            shared = pipeline.shared.get(op)
            if isinstance(op, MULTIPLIERS):
                yield _dsps(op, shared, schedule)
            if not shared:
                yield from _operation(op)
                continue
            yield "operator multiplexed bits", sum(arg.width for arg in op.args)
            share = 1 / len(shared.ops) / math.sqrt(shared.interval)
            yield from ((name, share * amount) for name, amount in _operation(op))
    for unit in schedule.units:
        yield from _unit(unit, schedule.options.bus_bits)
    for loop, scheduled in schedule.loops.items():
        yield "storage loops", 1
        yield "storage slot bits", scheduled.slots.bit_length()
        for ram in cell_rams(schedule, loop):
            yield from _storage(ram.width, ram.depth)
    for memory, on_chip in schedule.memories.items():
        shapes = on_chip.plan.ram_shapes(schedule.copies_of(memory))
        for width, depth in shapes:
            yield from _storage(width, depth, array=True)
        for ops, shared in zip(on_chip.sites, on_chip.plan.shared, strict=True):
            yield "storage site bits", 8 * ops[0].bytes + memory.address_bits
            yield "storage shared bits", shared * (8 * ops[0].bytes + memory.address_bits)


def _storage(width: int, depth: int, *, array: bool = False) -> Features:
    kind = storage_for(width, depth, array=array)
    rows = math.ceil(depth / _LUT_RAM_ROWS) if kind == "lut_ram" else 1
    yield f"storage {kind} bits", width * rows


def _queues(pipeline: Pipeline, schedule: Schedule) -> Features:
    waits = Counter[Op]()
    for op in pipeline.timing:
        for value, mask in sources(op.args).items():
            if value in pipeline.timing:
                segment, stage = pipeline.arrival(value)
                stages = pipeline.stage[op] - stage * (segment == pipeline.segment[op])
                waits[value] = max(waits[value], mask.bit_count() * min(stages, 4))
    yield "storage delay bits", waits.total()
    for link in pipeline.links:
        yield "storage links", 1
        yield from _storage(link.width, link.depth)
    for op, queues in pipeline.queues.items():
        direct = isinstance(op, IsolatedLoop) and schedule.loops[op].entered_directly
        yield "access queue bits", 0 if direct else sum(a.width for a in op.args)
        yield "access queue bits", op.width * bool(queues.answers)


def _operation(op: Op) -> Features:
    varying = [arg for arg in op.args if arg.constant is None]
    match op:
        case Add() | Sub() | Comparison():
            yield "logic sum bits", op.args[0].width
        case Select() | Bitwise():
            yield "logic choice bits", op.width * min(len(varying) - 1, 1)
        case Shift():
            yield "logic choice bits", op.width * min(op.distance.width, op.width.bit_length())
        case Mul():
            yield "operator product bits", op.width
        case FloatMul() | FloatSum() | Operator():
            yield f"operator {op.mnemonic} bits", op.width * max(len(op.args) - 1, 1)
        case FloatAdd() | Convert() | FloatCompare():
            kind = "convert" if isinstance(op, Convert) else op.mnemonic
            yield f"operator {kind} bits", op.args[0].width
        case Divide() | FloatDiv() | FloatSqrt():
            yield "operator division squares", op.args[0].width ** 2
        case DependenceCheck():
            yield "access checks", len(op.args)
        case _:
            pass


def _dsps(op: Op, shared: SharedOperator | None, schedule: Schedule) -> tuple[str, float]:
    made = shared.block if shared else operator_for(op, schedule.options, schedule.spread)
    assert made is not None
    kind = "function" if isinstance(op, Operator) else "product"
    share = 1 / len(shared.ops) if shared else _untrimmed(op, schedule.options.target.family.dsp)
    return f"operator {kind} dsps", share * block_dsps(made)


def _untrimmed(op: Op, dsp: Dsp) -> float:
    """The share of its DSPs that stay. The part of a constant that has one bit set needs none."""
    factor = next((arg for arg in op.args if isinstance(arg, Constant)), None)
    if not factor or not isinstance(op, Mul | FloatMul):
        return 1
    value, bits = factor.value, factor.width
    if isinstance(op, FloatMul):
        bits = FORMATS[bits].precision
        value = (value | 1 << bits - 1) & low_mask(bits)
    parts = [value >> start & low_mask(dsp.b_bits) for start in range(0, bits, dsp.b_bits)]
    return sum(part.bit_count() > 1 for part in parts) / len(parts)


def _unit(unit: Unit, bus_bits: int) -> Features:
    op = unit.sites[0]
    if not is_global(op):
        yield "access channel bits", 8 * op.size
        return
    kind = "atomic" if unit.atomic else "store" if isinstance(op, Store) else "load"
    kind = "cache" if unit.cache_bytes else kind
    if lacks_bursts(unit):
        kind = "element"
    elif kind == "load" and not (unit.buffer_beats or unit.offsets):
        kind = "uniform"
    yield f"access {kind}s", 1
    yield "access buffer bits", unit.buffer_beats * bus_bits
    yield "access sites", len(unit.sites) - 1
    yield f"access {kind} bits", _bits(op, bus_bits) / slices(unit)


def _bits(op: Access, bus_bits: int) -> float:
    """Of its shifter, which has a stage for each bit of the address below a beat."""
    places = max(bus_bits // (8 * min(op.alignment, op.bytes)), 1)
    return max(8 * op.bytes, bus_bits / 2) * places.bit_length()
