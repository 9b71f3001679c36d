"""What must wait for what, so that memory and channels see each work-item's program order.

AXI orders nothing between two units, so whatever follows a global store that it might meet waits
for that store's write response. Barriers need no entries here: nothing moves across one.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import product

from ndpipe.ir import (
    Access,
    DependenceCheck,
    GiveBack,
    Keep,
    Kernel,
    Loop,
    Op,
    Recall,
    Store,
    Transfer,
    is_global,
)
from ndpipe.ir.scratch import pool_of
from ndpipe.schedule.caches import Caches
from ndpipe.schedule.carried import Inherited, Pair, carried_dependences, pairs_across_iterations
from ndpipe.schedule.conflicts import Conflicts, is_visible, rival_pairs, same_end
from ndpipe.schedule.constraints import Constraints, Recurrence
from ndpipe.schedule.hazards import insert_check
from ndpipe.schedule.model import Timing
from ndpipe.schedule.remedies import Remedies
from ndpipe.schedule.steps import Steps


def find_order(kernel: Kernel, stall_free: Mapping[Op, Timing], caches: Caches) -> Constraints:
    """Adds to the kernel the operations that order accesses at run time."""
    order = _Order(kernel, stall_free, caches)
    order.region(Steps(kernel.body, None, order.c), {}, ())
    return order.c


class _Order:
    def __init__(self, kernel: Kernel, stall_free: Mapping[Op, Timing], caches: Caches) -> None:
        self.kernel, self.stall_free, self.caches = kernel, stall_free, caches
        self.c, self.conflicts = Constraints(), Conflicts(kernel)

    def region(self, steps: Steps, inherited: Inherited, rotated: Collection[object]) -> None:
        """Orders a region, and then the loops in it. The arguments are `carried_dependences`'."""
        c, loop, remedies = self.c, steps.loop, None
        awaited_outside = c.acknowledged & steps.step.keys()
        self._channel_port_groups(steps)
        if loop and loop.grouped:
            self._turns(steps)
        elif loop:
            carried = list(carried_dependences(steps, self.conflicts, inherited, rotated))
            remedies = Remedies(self.kernel, c, self.conflicts, steps, carried)
            remedies.share_units(self.caches)
        self._one_iteration(steps)
        self._storage(steps)
        if remedies:
            remedies.keep(self.stall_free)
            c.trailing.update(op for op in steps.inside if self._may_trail(op, awaited_outside))
        if not self.kernel.single and not (loop and self.kernel.streams(loop)):
            self._one_item_at_a_channel(steps)
        earlier: set[object] = set()
        for op in list(steps.ops):
            if isinstance(op, Access):
                earlier.add(op.location)
            elif isinstance(op, Loop):
                passed_on: Inherited = remedies.passed_on(op) if remedies else {}
                if passed_on or self.kernel.takes_turns(op):
                    c.in_order.add(op.number)
                self.region(Steps(op.body, op, c), passed_on, earlier)

    def _may_trail(self, op: Op, awaited_outside: set[Op]) -> bool:
        plain = is_global(op) and isinstance(op, Store) and not op.volatile
        return plain and awaited_outside.isdisjoint(self.c.port_groups.get(op, [op]))

    def _turns(self, steps: Steps) -> None:
        """A loop with a barrier waits for its whole body, so only write responses are left."""
        for older, newer in pairs_across_iterations(steps):
            if older is not newer and self.conflicts.across_a_barrier(older, newer):
                self.c.acknowledge(older)

    def _channel_port_groups(self, steps: Steps) -> None:
        port_groups: dict[object, list[Op]] = {}
        for op in (op for op in steps.inside if isinstance(op, Transfer)):
            self.c.port_groups[op] = port_groups.setdefault(
                (type(op), op.channel, steps.stretch[op]), []
            )
            self.c.port_groups[op].append(op)

    def _one_iteration(self, steps: Steps) -> None:
        """Orders the steps of one pass through the region."""
        c = self.c
        for first, second in rival_pairs(steps.inside):
            apart = steps.stretch[first] != steps.stretch[second]
            clash = self.conflicts.across_a_barrier if apart else self.conflicts.in_one_iteration
            pairs = list(product(steps.inside[first], steps.inside[second]))
            awaited = [a for a, b in pairs if not steps.together(a, b) and clash(a, b)]
            for op in awaited:
                c.acknowledge(op)
            if awaited or (
                steps.loop is None and self.kernel.single and any(map(_one_port, pairs))
            ):
                c.after[second].append(first)
            elif any(is_visible(a) and isinstance(b, Transfer) for a, b in pairs):
                c.behind[second].append(first)

    def _storage(self, steps: Steps) -> None:
        """State is read, then written, then read again. A copy goes back when it is idle."""
        c = self.c
        recalls = {op.cell: op for op in steps.ops if isinstance(op, Recall)}
        for op in steps.ops:
            if isinstance(op, Keep) and op.cell in recalls and steps.loop:
                c.after[op].append(recalls[op.cell])
                if self.kernel.streams(steps.loop):
                    recurrence = Recurrence(op, recalls[op.cell], op.cell.distance, 0)
                    c.recurrences[steps.loop.number].append(recurrence)
                elif not steps.loop.grouped:
                    c.after[steps.resume].append(op)
            elif isinstance(op, GiveBack):
                for user in steps.step:
                    if isinstance(user, Access) and pool_of(user) == op.pool:
                        c.after[op].append(steps.step[user])
                        c.acknowledge(user)

    def _one_item_at_a_channel(self, steps: Steps) -> None:
        """A work-item that uses a channel from several regions keeps the next one out meanwhile."""
        for stretch in dict.fromkeys(steps.stretch.values()):
            sites = [op for op in steps.step if steps.stretch[steps.step[op]] == stretch]
            users = [
                steps.step[a]
                for a, b in product(sites, repeat=2)
                if same_end(a, b)
                and steps.step[a] is not steps.step[b]
                and not steps.together(a, b)
            ]
            if users:
                check = DependenceCheck(limit=1)
                check.location = users[0].location
                insert_check(steps.ops, self.c, check, users, users)


def _one_port(pair: Pair) -> bool:
    """The stores of different top-level steps of a single work-item share a RAM's write port."""
    a, b = pair
    return (
        isinstance(a, Store)
        and isinstance(b, Store)
        and a.memory is not None
        and a.memory is b.memory
    )
