"""Reorders the nested selects of a slow recurrence, so that the latest value passes only one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import islice

from ndpipe.ir import Kernel, Op, Select
from ndpipe.ir.rewrite import Rewriter
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.delays import logic_delay
from ndpipe.passes.analyses.recurrences import long_logic
from ndpipe.target import Delays

_MOST_PATHS = 12

Path = tuple[tuple[Op, bool], ...]
"""The value that each of these conditions has on the way to one of a tree's values."""


def reorder_choices(kernel: Kernel, options: BuildOptions) -> Kernel:
    fabric = options.target.fabric
    ready = {op: times for _, _, times in long_logic(kernel, fabric) for op in times}
    return _Choices(kernel, ready, fabric.delays).run() if ready else kernel


def _paths(op: Op, ready: dict[Op, int], path: Path = ()) -> Iterator[tuple[Op, Path]]:
    if not isinstance(op, Select) or op not in ready or len(path) > _MOST_PATHS:
        yield op, path
        return
    for arm, side in zip(op.arms, (True, False), strict=True):
        if (op.condition, not side) not in path:
            yield from _paths(arm, ready, (*path, (op.condition, side)))


class _Choices(Rewriter):
    def __init__(self, kernel: Kernel, ready: dict[Op, dict[Op, int]], delays: Delays) -> None:
        super().__init__(kernel)
        self._ready, self._delays = ready, delays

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
