"""Keeps in registers what a loop stores to global memory and loads a few iterations later.

In `a[i + 1] += a[i]`, only the first iteration then has to load the running sum, and no iteration
waits for a store to reach memory.
"""

from __future__ import annotations

from dataclasses import replace

from ndpipe.ir.alias import Aliases
from ndpipe.ir.bits import signed
from ndpipe.ir.ops import Kernel, Kind, Loop, Op, conjuncts, walk
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.hoist import may_see_others

_FARTHEST = 16
"""Each iteration of the distance costs a register for the value."""


def reuse_stored(kernel: Kernel) -> Kernel:
    """Needs each access's place and strides."""
    return _Reuse(kernel).run() if kernel.single else kernel


def _distance(store: Op, load: Op, loop: Loop) -> int | None:
    """The iterations after which the load reads exactly what the store wrote."""
    stored, loaded = store.detail.place, load.detail.place
    stride = dict(load.detail.strides).get(loop.number)
    if not stride or stored.base != loaded.base or store.detail.bytes != load.detail.bytes:
        return None
    gap = signed((stored.offset - loaded.offset) % stored.modulus, load.args[0].width)
    distance, rest = divmod(gap, stride)
    whole = not rest and abs(stride) >= load.detail.bytes
    return distance if whole and 0 < distance <= _FARTHEST else None


def _always_stores(store: Op, load: Op, loop: Loop) -> bool:
    """Whether every iteration stores, in any run of the loop that loads at all."""
    enable = store.args[1]
    if enable.constant == enable.mask:
        return True
    tests = set(conjuncts(enable))
    return enable.width == 1 and tests <= set(conjuncts(load.args[1])) - set(loop.body)


def _sources(loop: Loop, aliases: Aliases) -> dict[Op, tuple[Op, int]]:
    """For each load that one store alone feeds: that store, and the distance."""
    if may_see_others(loop):
        return {}
    stores = [op for op in walk(loop.body) if op.kind is Kind.STORE]
    found: dict[Op, tuple[Op, int]] = {}
    for load in (op for op in loop.body if op.kind is Kind.LOAD and op.detail.memory is None):
        match [store for store in stores if aliases.ever(store.detail, load.detail)]:
            case [store] if store in loop.body and _always_stores(store, load, loop):
                if distance := _distance(store, load, loop):
                    found[load] = store, distance
            case _:
                pass
    return found


class _Reuse(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        aliases = Aliases(kernel.signature)
        loops = (op.detail for op in walk(kernel.body) if op.kind is Kind.LOOP)
        self._fed = {
            load: (loop, *source)
            for loop in loops
            for load, source in _sources(loop, aliases).items()
        }
        self._history: dict[Loop, dict[Op, list[Op]]] = {}
        """By store: its values of one, two and more iterations ago."""
        self._counters: dict[Loop, dict[Op, Op]] = {}

    def op(self, op: Op) -> Op:
        if op not in self._fed:
            return super().op(op)
        b = self.b
        loop, store, distance = self._fed[op]
        history = self._history.setdefault(loop, {}).setdefault(store, [])
        while len(history) < distance:
            history.append(b.make(Kind.CARRIED, op.width, (b.const(0, op.width),)))
            history[-1].name = ", ".join(sorted(op.detail.buffers or ()))
        done = b.make(Kind.CARRIED, distance, (b.const(0, distance),))  # one bit an iteration
        following = b.slice(b.concat([b.const(1, 1), done]), 0, distance)
        self._counters.setdefault(loop, {})[done] = following
        kept = b.slice(done, distance - 1, 1)
        address, enable = map(self.value, op.args)
        enable = b.binary(Kind.AND, enable, b.sext(b.invert(kept), enable.width))
        access = replace(op.detail, opening=loop.number)
        loaded = b.make(Kind.LOAD, op.width, (address, enable), access)
        return b.select(kept, history[distance - 1], loaded)

    def turn(self, loop: Loop) -> tuple[Op, dict[Op, Op]]:
        again, following = super().turn(loop)
        for store, history in self._history.get(loop, {}).items():
            following.update(zip(history, [self.value(store.args[2]), *history], strict=False))
        return again, following | self._counters.get(loop, {})
