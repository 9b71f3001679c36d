"""Atomic operations, for any number of work-items at once.

Work-items that share an address take their turns in the order of the batch.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ndpipe_model.kernel.flat import Site
from ndpipe_model.machine.memory import Memory
from ndpipe_model.numerics.integers import Integer
from ndpipe_model.numerics.words import Word, where

NAME = re.compile(r"atom(?:ic)?_(add|sub|inc|dec|xchg|cmpxchg|min|max|and|or|xor)")

# All are associative, so the operands that precede a work-item's can be combined first.
_COMBINE: dict[str, Callable[[Integer, Word, Word], Word]] = {
    "add": lambda type, a, b: (a + b) & type.mask,
    "xchg": lambda type, a, b: b,
    "min": Integer.min,
    "max": Integer.max,
    "umin": Integer.min,
    "umax": Integer.max,
    "and": lambda type, a, b: a & b,
    "or": lambda type, a, b: a | b,
    "xor": lambda type, a, b: a ^ b,
}


def atomic(memory: Memory, site: Site, address: Word, region: Word, *operands: Word) -> Word:
    """Gives the old contents. `cmpxchg` takes the value to compare with, and then the new one."""
    owner, index = memory.locate(site, site.size, address, region)
    if (count := memory.running) == 1:
        old = memory.read(owner, index, site.size)
        memory.write(owner, index, site.size, _result(site, old, *operands))
        return old
    olds = np.empty(count, np.uint64)
    index = np.broadcast_to(index, count)
    for store, some in memory.split(owner):
        order = np.arange(count)[some]
        order = order[np.argsort(index[order], kind="stable")]
        queues = _Queues.of(index[order])
        words, places = store.words[site.size], index[order[queues.last]]
        values = words[places].astype(np.uint64)
        given = [np.broadcast_to(np.asarray(each, np.uint64), count)[order] for each in operands]
        serve = _compare_in_turn if site.atomic == "cmpxchg" else _combine_in_turn
        olds[order] = serve(site, queues, values, *given)
        words[places] = values
    return olds


def _result(site: Site, old: Word, *operands: Word) -> Word:
    if site.atomic == "cmpxchg":
        return where(old == operands[0], operands[1], old)
    type = Integer(8 * site.size, signed=site.atomic in ("min", "max"))
    return _COMBINE[site.atomic](type, old, operands[0])


@dataclass(frozen=True)
class _Queues:
    """Work-items sorted by address, with one queue for each address."""

    number: Any
    """Of each work-item's queue."""
    rank: Any
    """How many are ahead of each work-item in its queue."""
    last: Any
    """The last work-item of each queue."""

    @classmethod
    def of(cls, places: Any) -> _Queues:
        leads = np.append(True, places[1:] != places[:-1])
        number, firsts = np.cumsum(leads) - 1, np.flatnonzero(leads)
        return cls(number, np.arange(len(places)) - firsts[number], np.roll(firsts, -1) - 1)


def _combine_in_turn(site: Site, queues: _Queues, values: Any, *operands: Any) -> Any:
    """Takes each queue's value to its last, and gives what each work-item found."""
    (totals,), reach, longest = operands, 1, queues.rank.max()
    while reach <= longest:
        wider = _result(site, totals[:-reach], totals[reach:])
        totals[reach:] = np.where(queues.rank[reach:] >= reach, wider, totals[reach:])
        reach *= 2
    first = values[queues.number]
    after = _result(site, first, totals)
    values[:] = after[queues.last]
    return where(queues.rank == 0, first, np.roll(after, 1))


def _compare_in_turn(site: Site, queues: _Queues, values: Any, *operands: Any) -> Any:
    """The same for `cmpxchg`. Each round serves every queue as far as its next change."""
    compared, new = operands
    found, waiting = np.empty(len(new), np.uint64), np.arange(len(new))
    while len(waiting):
        found[waiting] = seen = values[queues.number[waiting]]
        changers = waiting[(seen == compared[waiting]) & (seen != new[waiting])]
        changed, firsts = np.unique(queues.number[changers], return_index=True)
        values[changed] = new[changers[firsts]]
        served = np.full(len(values), len(new))
        served[changed] = changers[firsts]
        waiting = waiting[waiting > served[queues.number[waiting]]]
    return found
