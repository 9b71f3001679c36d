"""Lets a wide load from local memory read each of its parts only when that part is needed.

An unrolled dot product takes its terms one adder after another. To read them all at once would
take a delay line for each, where a later read takes only one for the address.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ndpipe.frontend.llvm import Space
from ndpipe.ir import Forward, Kernel, Load, Loop, Memory, Op, Store, gathers_group
from ndpipe.ir.bits import low_mask, sources
from ndpipe.schedule.model import Pipeline


def unhurried_loads(kernel: Kernel) -> set[Op]:
    """Those of local memory that nothing stores to between the barriers around them."""
    loads: dict[tuple[Memory, int], list[Op]] = defaultdict(list)
    stored: set[tuple[Memory, int]] = set()
    stretch = 0
    for op in _with_gatherings(kernel.body):
        stretch += gathers_group(op)
        if isinstance(op, Store) and op.memory:
            stored.add((op.memory, stretch))
        elif isinstance(op, Load) and op.memory and op.memory.space is Space.LOCAL:
            loads[op.memory, stretch] += [] if op.volatile else [op]
    return {op for place, ops in loads.items() if place not in stored for op in ops}


def _with_gatherings(ops: Sequence[Op]) -> Iterator[Op]:
    """In program order. A loop comes twice, as it may gather its group at entry and at exit."""
    for op in ops:
        yield from (op, *_with_gatherings(op.body), op) if isinstance(op, Loop) else (op,)


def stagger(p: Pipeline) -> None:
    """Fills in `p.lags`. A part that leaves its cluster is read at once."""
    loads = [op for op, timing in p.timing.items() if timing.parts > 1]
    # A loop would let the next stretch begin while the cluster is still reading.
    loads = [
        op
        for op in loads
        if not any(isinstance(each, Loop) for each in p.segments[p.segment[op]].variable_latency)
    ]
    needed: dict[Op, dict[int, int]] = {op: {} for op in loads}
    for user, timing in p.timing.items() if loads else ():
        for load, mask in sources(user.args).items():
            if load not in needed:
                continue
            segment, arrival = p.arrival(load)
            fixed = p.segment[user] == segment and not (timing.varies or isinstance(user, Forward))
            lag = p.stage[user] - timing.lead - arrival if fixed else 0
            for part in parts_of(load, mask, p.timing[load].parts):
                needed[load][part] = min(lag, needed[load].get(part, lag))
    for load, lags in needed.items():
        if any(lags.values()):
            p.lags[load] = tuple(lags.get(part, 0) for part in range(p.timing[load].parts))


def parts_of(load: Op, mask: int, parts: int) -> list[int]:
    """Those that hold any of these bits of its value."""
    width = load.width // parts
    return [part for part in range(parts) if mask >> part * width & low_mask(width)]
