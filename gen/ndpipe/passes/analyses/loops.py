"""What changes while a loop runs."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ndpipe.ir import (
    Access,
    Atomic,
    Barrier,
    Carried,
    Concat,
    Effect,
    Equal,
    Fence,
    Load,
    Loop,
    Op,
    Receive,
    Send,
    conjuncts,
    inverse_of,
    polls,
    walk,
)


def is_signal(op: Op) -> bool:
    """Whether past it, another kernel's or work-item's stores may have become visible."""
    return isinstance(op, Barrier | Fence | Receive | Send) or (
        isinstance(op, Access) and op.volatile
    )


def may_see_others(loop: Loop) -> bool:
    """Whether global memory may change under a loop, other than by its own stores."""
    return loop.grouped or any(map(is_signal, walk(loop.body)))


def may_wait_for_others(loop: Loop) -> bool:
    """Of a loop whose exit depends on what it polls: whether it may be a spin lock.

    It is none if it only retries a compare-and-swap against the value that it last saw in the word.
    That fails only where another work-item has just succeeded, and needs no more of that one.
    """
    changing = changing_values(loop)
    tests = [inverse_of(test) for test in conjuncts(loop.again) if test in changing]
    if len(tests) == 1 and isinstance(test := tests[0], Equal):
        for swap, expected in (test.args, test.args[::-1]):
            if isinstance(swap, Atomic) and swap.function == "cmpxchg":
                steady = changing.isdisjoint([swap.address, swap.enable])
                compared = swap.data.args[-1:] == (expected,) and isinstance(swap.data, Concat)
                if steady and compared and _was_seen(expected, swap, loop):
                    return False
    return any(map(polls, walk(loop.body)))


def _was_seen(value: Op, swap: Atomic, loop: Loop) -> bool:
    """Whether it is what the last swap found, or what a load of the same word has just read."""
    if isinstance(value, Carried):
        return loop.next.get(value) is swap
    same = isinstance(value, Load) and (value.address, value.enable) == (swap.address, swap.enable)
    return same and value in loop.body and value.width == swap.width


def changing_values(loop: Loop, invariant_loads: Collection[Op] = ()) -> set[Op]:
    """Those that may differ from one iteration to the next."""
    changing: set[Op] = set()
    for op in walk(loop.body):
        invariant = op in invariant_loads or (
            not isinstance(op, Effect) and not isinstance(op, Carried)
        )
        if not invariant or not changing.isdisjoint(op.args):
            changing.add(op)
    return changing


def with_inputs(loop: Loop, values: Iterable[Op]) -> list[Op]:
    """Those of the loop's own operations that it takes to compute `values`, in program order."""
    needed = set(values)
    for op in reversed(loop.body):
        if op in needed:
            needed.update(op.args)
    return [op for op in loop.body if op in needed]


def all_inputs(values: Iterable[Op], loop: Loop) -> set[Op]:
    """All that values are computed from, in their own iteration of a loop or in earlier ones."""
    found: set[Op] = set()
    pending = list(values)
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += op.args
            pending += [loop.next[op]] if isinstance(op, Carried) and op in loop.next else ()
    return found
