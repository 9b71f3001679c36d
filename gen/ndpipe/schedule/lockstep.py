"""Finds streams whose addresses keep their distance for a launch, so that one address serves all.

Such loads, or stores, share a `LockstepUnit`. They must start in one cluster, so this is decided
once a region's operations have their places. Stores that share a unit already are combined.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise, starmap
from operator import itemgetter
from typing import Any

from ndpipe.hw import memory
from ndpipe.hw.fifo import BLOCK_RAM_ROWS
from ndpipe.hw.memory.combiner import MOST_SITES
from ndpipe.hw.memory.lockstep import MOST_BANKS, MOST_STREAMS, rows_for
from ndpipe.hw.memory.lockstep_load import LockstepLoad
from ndpipe.hw.memory.lockstep_store import MOST_TURNS, LockstepStore
from ndpipe.ir import Access, Add, Effect, Kernel, Load, Mul, Op, Pattern, Store, Sub
from ndpipe.ir.bits import signed, sources
from ndpipe.ir.build import Builder
from ndpipe.ir.graph import postorder
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.linear import Linearizer
from ndpipe.schedule.blocks import block, bus_for
from ndpipe.schedule.constraints import Constraints
from ndpipe.schedule.masters import master_of
from ndpipe.schedule.model import Pipeline
from ndpipe.schedule.units import Unit

_LONGEST_LEAD = 48
"""A unit keeps a place in LUT RAM for each request that is on its way through the cluster."""
_STORE_ROWS = 128
"""A DRAM wants writes in longer batches than reads, as each also turns its bus round."""
_LOW_BITS = 1 << 2
_FEWEST_STREAMS = 4
"""Fewer save too little logic to pay for RAM blocks that no other load can share."""


def lead_of(p: Pipeline, op: Access) -> int:
    """The stage in which a unit can take a request: the operation's own, or the next.

    Its comparisons need the address and enable straight from registers. Whether an item is in the
    first stage is known too late in the cycle.
    """

    def early(value: Op) -> bool:
        timing = p.timing[value]
        if timing.varies or (timing.latency and not timing.settling):
            return True
        return p.arrival(value) < (p.segment[op], p.stage[op])

    varying = (value for value in sources([op.address, op.enable]) if value in p.timing)
    return p.stage[op] + (not p.stage[op] or not all(map(early, varying)))


def _is_always(op: Access) -> bool:
    return op.enable.constant == op.enable.mask


def _switches_seldom(p: Pipeline, enable: Op) -> bool:
    """Whether it looks like a test of bounds, and not of data or of an index's low bits.

    A run ends at each request that is not enabled.
    """
    varying = postorder(list(sources([enable])), lambda op: sources(op.args), set(p.timing))
    used = (sources(values).items() for values in ([enable], *(op.args for op in varying)))
    few_bits = any(op in p.timing and mask < min(op.mask, _LOW_BITS) for op, mask in chain(*used))
    return not few_bits and not any(isinstance(op, Effect) for op in varying)


class Lockstep:
    def __init__(self, kernel: Kernel, options: BuildOptions, constraints: Constraints) -> None:
        self._kernel, self._options, self._c = kernel, options, constraints
        self._bus, self._b, self._invariant = bus_for(options), Builder(), set(kernel.setup)
        self._whole, self._linear = Linearizer(), Linearizer(opaque=self._invariant)
        self.setup = self._b.region
        """The operations that compute the offsets."""

    def join(self, p: Pipeline, units: Sequence[Unit]) -> list[Unit]:
        """The kernel's units, with those of this region joined. Sets their stage and timing."""
        plain = (unit for unit in units if unit.block.kind in (memory.Load, memory.Store))
        streams = {
            op: unit
            for unit in plain
            if isinstance(op := unit.sites[0], Access) and op in p.timing
            if self._kernel.address(op).pattern is Pattern.STREAMING
            if not (isinstance(op, Load) and op.slide)
        }
        watched = {store for unit in units for store in unit.watched}
        alike: dict[Hashable, list[Access]] = defaultdict(list)
        for op, unit in streams.items():
            if op not in watched and self._suits(p, op, dict(unit.block.keywords)):
                master = master_of(self._kernel.signature, [op])
                shape = type(op), op.size, op.lanes, op.enable, master
                alike[p.segment[op], p.answer[op], shape, self._moving(op)].append(op)
        # The cycles that an item takes anyway, on the bus or for its turns at a port.
        moved = (sum(op.bytes for op in streams if type(op) is kind) for kind in (Load, Store))
        turns = (len(self._c.port_groups.get(op, ())) for op in p.timing)
        cycles = max([max(moved) / self._bus.beat_bytes, *turns])
        result: dict[Unit, Unit | None] = {unit: self._combined(p, unit) for unit in units}
        for group in (each for same in alike.values() for each in self._cut(same, cycles)):
            result |= dict.fromkeys(streams[op] for op in group)
            result[streams[group[0]]] = self._joined(p, group, streams[group[0]])
        return [unit for unit in result.values() if unit]

    def _suits(self, p: Pipeline, op: Access, shape: dict[str, Any]) -> bool:
        bus = self._bus
        places, rest = divmod(bus.beat_bytes, op.bytes)
        suits = not rest and places <= MOST_BANKS and op.alignment >= op.bytes
        suits &= not (op.volatile or shape.get("speculative")) and p.stage[op] < _LONGEST_LEAD
        # A run that starts within a beat costs one more, which short bursts cannot afford.
        suits &= bus.longest_burst >= memory.BURST_BEATS and not bus.outstanding
        if isinstance(op, Store):
            # One with constant data, or that runs seldom, has no RAM block to save.
            suits &= shape["depth"] >= BLOCK_RAM_ROWS and op.data.constant is None
            suits &= not shape["acknowledged"] and (op.lanes == 1 or _is_always(op))
        return suits and _switches_seldom(p, op.enable)

    def _moving(self, op: Access) -> Hashable:
        """The part of its address that changes in a launch."""
        terms = self._linear.rejoined(op.address).terms
        return frozenset(term for term in terms if term[0] not in self._invariant)

    def _combined(self, p: Pipeline, unit: Unit) -> Unit:
        shape = dict(unit.block.keywords)
        if unit.block.kind is not memory.SharedStore or shape["acknowledged"]:
            return unit
        stores = [op for op in unit.sites if isinstance(op, Access) and op in p.timing]
        if not len(unit.sites) == len(stores) <= MOST_SITES or any(op.volatile for op in stores):
            return unit
        first = stores[0]
        streams = self._kernel.address(first).pattern is Pattern.STREAMING
        alike = len({(op.enable, self._moving(op)) for op in stores}) == 1
        if not (streams and alike and first.bytes.bit_count() == 1):
            return unit
        made = block(memory.SharedStore, *unit.block.args, **shape, lockstep=True)
        return replace(unit, block=made, offsets=tuple(starmap(self._offset, pairwise(stores))))

    def _cut(self, ops: list[Access], cycles: float) -> Iterator[list[Access]]:
        """A unit takes a cycle for each beat's worth of streams, and has only `cycles`."""
        banks = self._bus.beat_bytes // ops[0].bytes
        most = MOST_TURNS * banks if isinstance(ops[0], Store) else MOST_STREAMS
        while len(ops) >= _FEWEST_STREAMS:
            count = min(len(ops), most)
            if math.ceil(count / banks) > cycles:
                count -= count % banks
            yield ops[:count]
            ops = ops[count:]

    def _joined(self, p: Pipeline, ops: list[Access], alone: Unit) -> Unit:
        # Only the first one's address is computed, so one that another access needs is best.
        needed = {op.address for op in p.timing if isinstance(op, Access) and op not in ops}
        first, *others = ops = sorted(ops, key=lambda op: op.address not in needed)
        p.stage |= dict.fromkeys(ops, max(p.stage[op] for op in ops))
        kind = LockstepLoad if alone.reads else LockstepStore
        beats = alone.buffer_beats if alone.reads else _STORE_ROWS
        shape: dict[str, Any] = {"size": first.size, "lanes": first.lanes}
        shape |= {"rows": rows_for(len(ops), beats), "lead": lead_of(p, first)}
        shape |= {name: each for name, each in alone.block.keywords if name == "gathered"}
        made = block(kind, self._bus, len(ops), **shape, conditional=not _is_always(first))
        unit = Unit(made, ops, offsets=tuple(self._offset(first, op) for op in others))
        p.timing |= dict.fromkeys(ops, unit.timing(first, self._options.target.fabric.delays))
        return unit

    def _offset(self, first: Access, op: Access) -> Op:
        """The bytes from one address to the other, from whichever form has the cheaper terms."""
        b, width = self._b, op.address.width
        b.location = op.location

        def difference(linear: Linearizer) -> tuple[float, list[tuple[Op, int]], int]:
            start, end = linear.rejoined(first.address), linear.rejoined(op.address)
            factors = defaultdict[Op, int](int, end.terms)
            for value, factor in start.terms:
                factors[value] = (factors[value] - factor) % (1 << width)
            terms = [(v, signed(factors[v], width)) for v in self._kernel.setup if factors.get(v)]
            steady = len(terms) == sum(map(bool, factors.values()))
            cost = sum(factor.bit_count() ** 2 for _, factor in terms) if steady else math.inf
            return cost, terms, end.offset - start.offset

        _, terms, offset = min(map(difference, (self._linear, self._whole)), key=itemgetter(0))
        total = b.const(0, width)
        for value, factor in sorted(terms, key=lambda term: term[1] < 0):
            term = b.binary(Mul, b.zext(value, width), abs(factor))
            total = b.binary(Add if factor > 0 else Sub, total, term)
        return b.binary(Add, total, offset)
