"""Moves the selects of a slow recurrence to where they cost least.

Arithmetic on a choice is done on both values while the condition is still being worked out. Nested
selects are then reordered, so that the latest value passes only one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import islice

from ndpipe.ir import Add, Comparison, Kernel, Op, Select, Sub
from ndpipe.ir.rewrite import Rewriter
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.delays import logic_delay
from ndpipe.passes.analyses.recurrences import long_logic
from ndpipe.passes.transforms.dead import remove_dead
from ndpipe.target import Delays

_MOST_PATHS = 12

Path = tuple[tuple[Op, bool], ...]
"""The value that each of these conditions has on the way to one of a tree's values."""


def reorder_choices(kernel: Kernel, options: BuildOptions) -> Kernel:
    fabric = options.target.fabric
    for step in (_BothWays, _Choices):
        if ready := {op: times for _, _, times in long_logic(kernel, fabric) for op in times}:
            kernel = remove_dead(step(kernel, ready, fabric.delays).run())
    return kernel


def _paths(op: Op, ready: dict[Op, int], path: Path = ()) -> Iterator[tuple[Op, Path]]:
    if not isinstance(op, Select) or op not in ready or len(path) > _MOST_PATHS:
        yield op, path
        return
    for arm, side in zip(op.arms, (True, False), strict=True):
        if (op.condition, not side) not in path:
            yield from _paths(arm, ready, (*path, (op.condition, side)))


class _Timed(Rewriter):
    def __init__(self, kernel: Kernel, ready: dict[Op, dict[Op, int]], delays: Delays) -> None:
        super().__init__(kernel)
        self._delays = delays
        self._ready = ready
        """For each operation of a slow recurrence: the times of all that it has."""


class _BothWays(_Timed):
    def op(self, op: Op) -> Op:
        ready = self._ready.get(op, {})
        late = [arg for arg in op.args if arg in ready]
        if not isinstance(op, Add | Sub | Comparison) or len(late) != 1:
            return super().op(op)
        choice = late[0]
        if not isinstance(choice, Select) or not self._decides_last(choice, ready):
            return super().op(op)
        arms = (
            self.b.make(
                op.with_operands(lambda arg, arm=arm: self.value(arm if arg is choice else arg))
            )
            for arm in choice.arms
        )
        return self.b.select(self.value(choice.condition), *arms)

    def _decides_last(self, op: Select, ready: dict[Op, int]) -> bool:
        condition, *arms = (ready.get(arg, 0) for arg in op.args)
        return condition > max(arms) + self._delays.lut


class _Choices(_Timed):
    def op(self, op: Op) -> Op:
        if not isinstance(op, Select) or op not in self._ready:
            return super().op(op)
        ready = self._ready[op]
        found = list(islice(_paths(op, ready), _MOST_PATHS + 1))
        ways: dict[Op, list[Path]] = defaultdict(list)
        for leaf, path in found:
            ways[leaf].append(tuple(sorted(path, key=lambda step: ready.get(step[0], 0))))
        # Of equally early values, the one that is reached in the most ways needs no condition.
        first, *later = sorted(ways, key=lambda leaf: (ready.get(leaf, 0), -len(ways[leaf])))
        time = ready.get(first, 0)
        for leaf in later:
            flags = (self._joined(ready.get(flag, 0) for flag, _ in path) for path in ways[leaf])
            time = max(time, ready.get(leaf, 0), self._joined(sorted(flags)))
            time += logic_delay(op, self._delays)
        if len(found) > _MOST_PATHS or time >= ready[op]:
            return super().op(op)
        b, value = self.b, self.value(first)
        for leaf in later:
            taken = reduce(b.any, map(self._followed, ways[leaf]))
            value = b.select(taken, self.value(leaf), value)
        return value

    def _joined(self, times: Iterable[int]) -> int:
        """When a chain of gates has these flags. What is ready at 0 comes from an earlier stage."""
        return reduce(lambda a, b: max(a, b) and max(a, b) + self._delays.lut, times)

    def _followed(self, path: Path) -> Op:
        flags = ((self.value(flag), side) for flag, side in path)
        return self.b.all(*(flag if side else self.b.invert(flag) for flag, side in flags))
