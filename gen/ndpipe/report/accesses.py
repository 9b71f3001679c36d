"""Each load and store, and the unit that serves it."""

from __future__ import annotations

from ndpipe.hw.memory.blocking import BlockingLoad
from ndpipe.hw.memory.cached import CachedLoad
from ndpipe.hw.memory.element import ElementLoad, ElementStore
from ndpipe.hw.memory.multiplexed import MultiplexedUnit
from ndpipe.hw.memory.uniform import UniformLoad
from ndpipe.hw.memory.update import UpdateCache
from ndpipe.ir import Access, Atomic, Load, Pattern
from ndpipe.report.entries import Entry, by_line, sentence, site
from ndpipe.schedule.masters import master_of
from ndpipe.schedule.result import Schedule

_UNITS: dict[object, str] = {
    CachedLoad: "cache",
    BlockingLoad: "cache",
    UniformLoad: "uniform",
    UpdateCache: "update_cache",
}
_REASONS = {
    "cache": "a non-blocking cache of {:,} bytes serves it, with many misses in flight",
    "uniform": "it is read once a launch",
    "update_cache": "a cache of {:,} bytes hands each word from one update to the next",
    "window": "neighbouring loads share what they fetch",
    "atomic": "it goes to its master's engine for atomics",
}


def access_entries(schedule: Schedule) -> list[Entry]:
    stalling = {op for p in schedule.pipelines() for s in p.segments for op in s.variable_latency}
    entries: list[Entry] = []
    for op in (op for op in schedule.ops if isinstance(op, Access)):
        access, memory = op, op.memory
        entry = {
            **site(schedule, op),
            "kind": "atomic" if isinstance(op, Atomic) else op.mnemonic,
            "space": memory.space.name.lower() if memory else "global",
            "targets": [memory.name] if memory else sorted(access.buffers or ()),
            "bytes": access.bytes,
            "elements": access.merged or access.lanes,
        }
        on_chip = {"unit": "arbitrated" if op in stalling else "stall_free"}
        entries.append(entry | (on_chip if memory else _global(schedule, op)))
    return by_line(entries)


def _global(schedule: Schedule, op: Access) -> Entry:
    unit = schedule.unit_of[op]
    slides, pattern = isinstance(op, Load) and op.slide, schedule.kernel.address(op).pattern
    plain = "atomic" if isinstance(op, Atomic) else "window" if slides else "burst"
    multiplexed = unit.block.kind is MultiplexedUnit
    kind = _UNITS.get(unit.block.args[0] if multiplexed else unit.block.kind, plain)
    if unit.block.kind is BlockingLoad:
        reason = f"its loop waits for it, so a cache of {unit.cache_bytes:,} bytes answers quickly"
    elif kind in _REASONS:
        reason = _REASONS[kind].format(unit.cache_bytes)
    elif {ElementLoad, ElementStore} & {unit.block.kind, unit.block.args[0]}:
        reason = "it runs seldom, so each request takes a beat of its own"
        reason += f", with no cache as {unit.uncached}" if unit.uncached else ""
    elif pattern is Pattern.STREAMING:
        reason = "neighbouring requests make bursts"
    else:
        reason = "each request may take a beat of its own"
        reason += f", with no cache as {unit.uncached}" if unit.uncached else ""
    if unit.offsets:
        reason += f"; it is one of {len(unit.sites)} that move in lockstep and share a unit"
    if multiplexed:
        reason += f"; it runs seldom, so it is one of {len(unit.sites)} that share a unit"
    return {
        "unit": kind,
        "pattern": str(pattern),
        "cache_bytes": unit.cache_bytes,
        "master": master_of(schedule.kernel.signature, [op]),
        "reason": sentence(reason),
    }
