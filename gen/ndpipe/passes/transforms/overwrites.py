"""Joins the accesses of one region to one global word, as an unrolled `a[k] += x[i]` makes them.

A load takes the value that was just stored, and a store that nothing has read joins the next one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ndpipe.ir import Access, Effect, Kernel, Load, Op, Store, implies
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.analyses.alias import Aliases
from ndpipe.passes.analyses.linear import Linearizer
from ndpipe.passes.transforms.bundles import Member

_MOST_FOLLOWED = 256
"""Stores at a time, since each later access is compared with them all."""


def join_overwrites(kernel: Kernel) -> Kernel:
    return _Overwrites(kernel).run()


@dataclass
class _Latest:
    store: Store
    member: Member
    read: bool = False
    """A load that is still performed may have seen it."""


class _Overwrites(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._aliases, self._linear = Aliases(kernel), Linearizer(addresses=True)
        self._earlier: dict[Op, Store] = {}
        """For a load, the store that gives its value. For a store, the one that it takes over."""
        self._put_off: dict[Op, tuple[Op, Op] | None] = {}
        """The stores that are taken over, with their enables and data once they are reached."""

    def region(self, ops: Sequence[Op]) -> None:
        latest: list[_Latest] = []
        for op in ops:
            if isinstance(op, Load | Store) and not op.volatile:
                if op.memory is None:
                    latest = self._follow(op, latest)[-_MOST_FOLLOWED:]
            elif isinstance(op, Effect):
                latest = []
        super().region(ops)

    def _follow(self, op: Load | Store, latest: list[_Latest]) -> list[_Latest]:
        member = Member(op, self._linear.of(op.address))
        same = next((each for each in latest if _same_word(each.store, op)), None)
        if isinstance(op, Load) and same and implies(op.enable, same.store.enable):
            self._earlier[op] = same.store
            return latest
        apart: list[_Latest] = []
        for each in latest:
            if not member.may_meet(each.member, self._aliases):
                apart.append(each)
            elif isinstance(op, Load):
                each.read = True
        if isinstance(op, Load):
            return latest
        if same and not same.read:
            self._earlier[op], self._put_off[same.store] = same.store, None
        return [*apart, _Latest(op, member)]

    def op(self, op: Op) -> Op:
        b, earlier = self.b, self._earlier.get(op)
        if isinstance(op, Load) and earlier:
            return self.value(earlier.data)
        if not isinstance(op, Store) or not (earlier or op in self._put_off):
            return super().op(op)
        enable, data = self.value(op.enable), self.value(op.data)
        if earlier and (before := self._put_off[earlier]):
            enable, data = b.any(before[0], enable), b.select(enable, data, before[1])
        if op not in self._put_off:
            return self.copy(op, enable=enable, data=data)
        self._put_off[op] = enable, data
        return b.const(0, 0)


def _same_word(store: Store, op: Access) -> bool:
    shapes = {(each.size, each.lanes, each.alignment, each.buffers) for each in (store, op)}
    whole = store.enable.width == op.enable.width == 1
    return store.address is op.address and len(shapes) == 1 and whole
