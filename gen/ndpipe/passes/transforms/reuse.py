"""Keeps in registers what a loop stores to global memory and loads a few iterations later.

In `a[i + 1] += a[i]`, only the first iteration then has to load the running sum, and no iteration
waits for a store to reach memory.
"""

from __future__ import annotations

from ndpipe.ir import And, Carried, Kernel, Load, Loop, Op, Store, conjuncts, every
from ndpipe.ir.bits import signed
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.analyses.alias import Aliases
from ndpipe.passes.analyses.loops import may_see_others

_FARTHEST = 16
"""Each iteration of the distance costs a register for the value."""


def reuse_stored(kernel: Kernel) -> Kernel:
    """Needs each access's place and strides."""
    return _Reuse(kernel).run() if kernel.single else kernel


def _distance(kernel: Kernel, store: Store, load: Load, loop: Loop) -> int | None:
    """The iterations after which the load reads exactly what the store wrote."""
    stored, loaded = kernel.address(store).place, kernel.address(load).place
    stride = kernel.address(load).strides.get(loop.number)
    if not stride or stored.base != loaded.base or store.bytes != load.bytes:
        return None
    gap = signed((stored.offset - loaded.offset) % stored.modulus, load.address.width)
    distance, rest = divmod(gap, stride)
    whole = not rest and abs(stride) >= load.bytes
    return distance if whole and 0 < distance <= _FARTHEST else None


def _always_stores(store: Store, load: Load, loop: Loop) -> bool:
    """Whether every iteration stores, in any run of the loop that loads at all."""
    enable = store.enable
    if enable.constant == enable.mask:
        return True
    tests = set(conjuncts(enable))
    return enable.width == 1 and tests <= set(conjuncts(load.enable)) - set(loop.body)


def _sources(kernel: Kernel, loop: Loop, aliases: Aliases) -> dict[Op, tuple[Store, int]]:
    """For each load that one store alone feeds: that store, and the distance."""
    if may_see_others(loop):
        return {}
    stores = list(every(Store, loop.body))
    found: dict[Op, tuple[Store, int]] = {}
    for load in (op for op in loop.body if isinstance(op, Load) and op.memory is None):
        match [store for store in stores if aliases.ever(store, load)]:
            case [store] if store in loop.body and _always_stores(store, load, loop):
                if distance := _distance(kernel, store, load, loop):
                    found[load] = store, distance
            case _:
                pass
    return found


class _Reuse(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        aliases = Aliases(kernel)
        loops = every(Loop, kernel.body)
        self._fed = {
            load: (loop, *source)
            for loop in loops
            for load, source in _sources(kernel, loop, aliases).items()
        }
        self._history: dict[Loop, dict[Store, list[Carried]]] = {}
        """By store: its values of one, two and more iterations ago."""
        self._counters: dict[Loop, dict[Carried, Op]] = {}

    def op(self, op: Op) -> Op:
        if not isinstance(op, Load) or op not in self._fed:
            return super().op(op)
        b = self.b
        loop, store, distance = self._fed[op]
        history = self._history.setdefault(loop, {}).setdefault(store, [])
        while len(history) < distance:
            history.append(b.append(Carried(b.const(0, op.width))))
            history[-1].name = ", ".join(sorted(op.buffers or ()))
        done = b.append(Carried(b.const(0, distance)))  # one bit an iteration
        following = b.slice(b.concat([b.const(1, 1), done]), 0, distance)
        self._counters.setdefault(loop, {})[done] = following
        kept = b.slice(done, distance - 1, 1)
        enable = self.value(op.enable)
        enable = b.binary(And, enable, b.sext(b.invert(kept), enable.width))
        loaded = self.copy(op, enable=enable, opening=loop.number)
        return b.select(kept, history[distance - 1], loaded)

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        again, following = super().turn(loop)
        for store, history in self._history.get(loop, {}).items():
            following.update(zip(history, [self.value(store.data), *history], strict=False))
        return again, following | self._counters.get(loop, {})
