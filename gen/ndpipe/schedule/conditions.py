"""The conditions under which an iteration changes a carried value.

An iteration that changes nothing writes back what it has read, so the next one need not wait for
it. A slow recurrence then costs its latency only after the iterations that do change it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

from ndpipe.ir import Keep, Op, Recall, Select
from ndpipe.ir.bits import sources
from ndpipe.schedule.constraints import Recurrence

_MOST_FLAGS = 6
"""They are combined as an item starts, where there is time for little logic."""


class Choice(NamedTuple):
    flag: Op
    if_set: Condition
    if_clear: Condition


Condition = Choice | bool


def flags_of(condition: Condition) -> Iterator[Op]:
    if isinstance(condition, Choice):
        yield condition.flag
        for arm in condition[1:]:
            yield from flags_of(arm)


def when_changed(r: Recurrence, cycle: Collection[Op], changing: Collection[Op]) -> Choice | None:
    """None unless values that are `changing`, and no part of the `cycle`, may keep it as it is."""
    if not isinstance(r.writer, Keep) or r.distance > 1:
        return None

    @cache
    def changes(value: Op, depth: int) -> Condition:
        if not isinstance(value, Select) or value not in cycle or depth > _MOST_FLAGS:
            return not (isinstance(value, Recall) and value is r.reader)
        arms = [changes(arm, depth + 1) for arm in value.arms]
        early = all(source not in cycle for source in sources([value.condition]))
        return arms[0] if arms[0] == arms[1] else Choice(value.condition, *arms) if early else True

    found = changes(r.writer.value, 0)
    flags = set(flags_of(found))
    varies = any(source in changing for source in sources(list(flags)))
    return found if isinstance(found, Choice) and varies and len(flags) <= _MOST_FLAGS else None
