"""What must wait for what, so that memory and channels see each work-item's program order.

AXI orders nothing between two units, so whatever follows a global store that it might meet waits
for that store's write response. Barriers need no entries here: nothing moves across one.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise, product

from ndpipe.ir import (
    Access,
    Atomic,
    DependenceCheck,
    Fence,
    GiveBack,
    Keep,
    Kernel,
    Load,
    Loop,
    Op,
    Recall,
    Resume,
    Store,
    Transfer,
    every,
    gathers_group,
    is_global,
    walk,
)
from ndpipe.ir.graph import descendants, postorder
from ndpipe.ir.scratch import pool_of
from ndpipe.schedule.blocks import is_pipelined
from ndpipe.schedule.caches import Caches
from ndpipe.schedule.conflicts import (
    UNKNOWN,
    Conflicts,
    fenced,
    is_visible,
    promise,
    rival_pairs,
    same_end,
)
from ndpipe.schedule.constraints import Constraints, Dependence, Recurrence, Remedy, Update
from ndpipe.schedule.forwarding import Forwarding
from ndpipe.schedule.hazards import Hazards, insert_check
from ndpipe.schedule.launch_tests import add_launch_test
from ndpipe.schedule.masters import master_of
from ndpipe.schedule.model import Timing

Pair = tuple[Op, Op]
Inherited = dict[Pair, Dependence]
_ORDERED = Access | Transfer | Fence


def find_order(kernel: Kernel, stall_free: Mapping[Op, Timing], caches: Caches) -> Constraints:
    """Adds to the kernel the operations that order accesses at run time."""
    constraints = Constraints()
    top = _Region(kernel, constraints, stall_free, caches, Conflicts(kernel), kernel.body, None)
    top.run({}, set())
    return constraints


class _Region:
    """A step is an operation of the region that is, or holds, something whose order matters.

    `inside` gives what each step holds, and `step` the reverse. Steps have the same `stretch` if no
    barrier lies between them, and `rank` is program order.
    """

    def __init__(
        self,
        kernel: Kernel,
        c: Constraints,
        stall_free: Mapping[Op, Timing],
        caches: Caches,
        conflicts: Conflicts,
        ops: list[Op],
        loop: Loop | None,
    ) -> None:
        self.kernel, self.c, self.stall_free = kernel, c, stall_free
        self.caches, self.ops, self.loop = caches, ops, loop
        self.conflicts = conflicts
        self.streams = loop is not None and kernel.streams(loop)
        self.inside: dict[Op, list[Op]] = {}
        self.stretch: dict[Op, int] = {}
        gatherings = 0
        for op in ops:
            if found := [o for o in walk([op]) if isinstance(o, _ORDERED)]:
                self.inside[op], self.stretch[op] = list(found), gatherings + gathers_group(op)
            gatherings += 2 * gathers_group(op)
        self.step = {op: step for step, found in self.inside.items() for op in found}
        self.rank = {op: k for k, op in enumerate(self.step)}
        self.fences = [op for op in self.step if isinstance(op, Fence)]

    def run(self, inherited: Inherited, rotated: set[object]) -> None:
        """`inherited` are dependences between the loop's contexts, which it must keep as well.

        `rotated` are the places in the source of the accesses that come before the loop.
        """
        self._channel_port_groups()
        carried = list(self._carried(inherited, rotated))
        restarts = self.loop is not None and self.loop.hints.restarts
        awaited = [d for d in carried if self._must_wait(d) and not self._fits_window(d)]
        waits = not self.streams or restarts or any(d.when is None for d in awaited)
        # What a test at launch rules out needs no other hardware.
        tested = {case for d in awaited for case in d.when or ()}
        checked = [d for d in carried if not (d.when and d.when <= tested)]
        if not waits:
            self._store_port_groups(checked)
            self._updates(checked)
        self._one_iteration()
        self._storage()
        if self.loop:
            self._keep(self.loop, carried, set(checked), waits=waits)
        if not self.kernel.single and not self.streams:
            self._one_item_at_a_channel()
        steps = list(self.inside)
        for op in [op for op in self.ops if isinstance(op, Loop)]:
            earlier = steps[: steps.index(op)] if op in self.inside else []
            places: set[object] = {step.location for step in earlier if isinstance(step, Access)}
            passed_on = {
                (d.older, d.newer): self._inside(d, op)
                for d in carried
                if d.remedy is Remedy.INNER_ORDER and self.step[d.older] is op
            }
            if passed_on or (not self.kernel.single and self.kernel.streams(op)):
                self.c.in_order.add(op.number)
            shared = self.kernel, self.c, self.stall_free, self.caches, self.conflicts
            _Region(*shared, op.body, op).run(passed_on, places)

    def _inside(self, d: Dependence, inner: Loop) -> Dependence:
        """A dependence between the contexts of an inner loop, as that must keep it."""
        assert self.loop is not None
        innermost = d.older in inner.body
        distance = (
            self.conflicts.across_runs(d, self.loop) if innermost or _is_ring(d.older) else UNKNOWN
        )
        return Dependence(d.older, d.newer, distance, signals=d.signals)

    def _together(self, a: Op, b: Op) -> bool:
        """Whether one unit serves both, and so keeps their order."""
        sharing = [a, *self.c.port_groups.get(a, ()), *self.c.updates.get(a, ())]
        return self.step[a] is a and self.step[b] is b and b in sharing

    def _channel_port_groups(self) -> None:
        port_groups: dict[object, list[Op]] = {}
        for op in (op for op in self.inside if isinstance(op, Transfer)):
            self.c.port_groups[op] = port_groups.setdefault(
                (type(op), op.channel, self.stretch[op]), []
            )
            self.c.port_groups[op].append(op)

    def _store_port_groups(self, carried: list[Dependence]) -> None:
        """Stores that may overlap share one unit, unless something between them awaits one."""
        groups: dict[Op, frozenset[Op]] = {}
        for d in carried:
            a, b = d.older, d.newer
            own_stores = all(isinstance(op, Store) and op in self.inside for op in (a, b))
            plain = own_stores and not (isinstance(a, Atomic) or isinstance(b, Atomic))
            if plain and is_global(a) and is_global(b) and self._shape(a) == self._shape(b):
                joined = groups.get(a, frozenset({a})) | groups.get(b, frozenset({b}))
                groups |= dict.fromkeys(joined, joined)
        for group in dict.fromkeys(groups.values()):
            port_group = sorted(group, key=self.rank.__getitem__)
            between = list(self.step)[self.rank[port_group[0]] : self.rank[port_group[-1]]]
            pairs = product(port_group, (op for op in between if op not in group))
            if not any(
                self.conflicts.in_one_iteration(store, op, self.loop) for store, op in pairs
            ):
                self.c.port_groups |= dict.fromkeys(port_group, port_group)
                for earlier, later in pairwise(port_group):
                    self.c.behind[later].append(earlier)

    def _updates(self, carried: list[Dependence]) -> None:
        """A word that is changed in place goes through a cache, if it is chosen at random."""
        c = self.c
        for d in carried if self.loop and self.kernel.single else ():
            store, load = pair = d.older, d.newer
            if not (isinstance(store, Store) and isinstance(load, Load)) or load.memory:
                continue
            free = all(op in self.inside and op not in c.updates for op in pair)
            returns = self.kernel.address(load).direction == 0
            wanted = free and returns and d.distance == UNKNOWN
            if words := wanted and self.caches.update_words(load, store):
                c.updates |= dict.fromkeys(pair, Update(load, store, words))
                c.after[store].append(load)
                c.acknowledge(store)

    def _shape(self, op: Access) -> tuple[int, int, int]:
        return op.size, op.lanes, master_of(self.kernel.signature, [op])

    def _one_iteration(self) -> None:
        """Orders the steps of one pass through the region."""
        c = self.c
        for first, second in rival_pairs(self.inside):
            apart = self.stretch[first] != self.stretch[second]
            together = partial(self.conflicts.in_one_iteration, loop=self.loop)
            clash = self.conflicts.across_a_barrier if apart else together
            pairs = list(product(self.inside[first], self.inside[second]))
            awaited = [a for a, b in pairs if not self._together(a, b) and clash(a, b)]
            for op in awaited:
                c.acknowledge(op)
            if awaited or (self.loop is None and self.kernel.single and any(map(_one_port, pairs))):
                c.after[second].append(first)
            elif any(is_visible(a) and isinstance(b, Transfer) for a, b in pairs):
                c.behind[second].append(first)

    def _carried(self, inherited: Inherited, rotated: set[object]) -> Iterator[Dependence]:
        """The dependences that lead from one iteration to a later one."""
        if self.loop is None:
            return
        for older, newer in self._pairs_across_iterations(inherited):
            if self.loop.grouped:
                # Every turn waits for the whole body, so only write responses are left to ask for.
                if older is not newer and self.conflicts.across_a_barrier(older, newer):
                    self.c.acknowledge(older)
            elif not self._together(older, newer):
                # Rotation moves the top of an iteration to the end of the one before, and leaves a
                # copy outside. `ivdep` says nothing of what shared an iteration in the source.
                trusting = older.location not in rotated
                own = self.conflicts.carried(older, newer, self.loop, trusting=trusting)
                if self._fenced_apart(older, newer):
                    yield Dependence(older, newer, UNKNOWN, signals=True)
                elif found := _either(own, inherited.get((older, newer))):
                    yield found

    def _pairs_across_iterations(self, inherited: Collection[Pair]) -> Iterable[Pair]:
        """At least those whose order may matter. A fence can make that any two."""
        if self.fences:
            return product(self.step, self.step)
        pairs = set(rival_pairs({op: [op] for op in self.step}))
        pairs |= {(b, a) for a, b in pairs} | {(op, op) for op in self.step} | set(inherited)
        return sorted(pairs, key=lambda pair: (self.rank[pair[0]], self.rank[pair[1]]))

    def _fenced_apart(self, older: Op, newer: Op) -> bool:
        """Whether a fence at the end of one iteration, or the start of the next, parts them."""
        first, last = sorted((self.rank[older], self.rank[newer]))
        return (
            not isinstance(older, Fence)
            and not isinstance(newer, Fence)
            and any(
                not first <= self.rank[fence] <= last
                and fenced(fence, older)
                and fenced(fence, newer)
                for fence in self.fences
            )
        )

    def _must_wait(self, d: Dependence) -> bool:
        """Whether only a wait for the whole of the older step can keep this dependence."""
        older, newer = self.step[d.older], self.step[d.newer]
        if older is newer:
            return isinstance(older, Loop) and not self._can_pass_on(d, older)
        if self.rank[d.older] < self.rank[d.newer]:
            return False
        return d.signals or not (isinstance(older, Access) and isinstance(newer, Access))

    def _can_pass_on(self, d: Dependence, inner: Loop) -> bool:
        """Whether an inner loop keeps a dependence between its runs more cheaply than a wait."""
        if _is_ring(d.older):
            return True
        assert self.loop is not None
        rotation = self.kernel.rotation(d.older)
        here = {loop.number for loop in (self.loop, *every(Loop, [inner]))}
        if d.when or (rotation and rotation.loop in here):
            return False
        own = self.conflicts.carried(d.older, d.newer, inner, trusting=True)
        if own and not own.when:  # It keeps this pair in order anyway.
            return True
        home = next(loop for loop in every(Loop, [inner]) if d.older in loop.body)
        if d.newer not in home.body:
            return False
        # Checks inside it must not undo its own `ivdep`.
        promised = d.older is not d.newer and promise(d.older, d.newer, home) != UNKNOWN
        if promised and not _has_own_addresses(home, d):
            return False
        return home is inner or not _has_slow_recurrence(home)

    def _fits_window(self, d: Dependence) -> bool:
        """Whether letting a few iterations overlap beats letting other contexts fill a wait."""
        assert self.loop is not None
        in_order = self.loop in self.kernel.body or self.loop.number in self.c.in_order
        in_order |= any(loop == self.loop.number for loop, _ in self.kernel.rotations.values())
        return d.distance > 1 and self.kernel.single and in_order and not d.when

    def _keep(
        self, loop: Loop, carried: list[Dependence], checked: set[Dependence], *, waits: bool
    ) -> None:
        """Gives each dependence its remedy. With `waits`, no address is checked or forwarded."""
        c = self.c
        backward: list[Dependence] = []
        windowed: list[Dependence] = []
        for d in (d for d in carried if d in checked):
            older, newer = self.step[d.older], self.step[d.newer]
            if self._together(d.older, d.newer):
                d.remedy = Remedy.CACHE if d.older in c.updates else Remedy.SHARED_UNIT
            elif older is not newer and self.rank[d.older] < self.rank[d.newer]:
                d.remedy = Remedy.PIPELINE
                c.after[newer].append(older)
                c.acknowledge(d.older)
            elif waits:
                continue
            elif self._must_wait(d):
                windowed.append(d)
            elif older is newer:
                d.remedy = Remedy.INNER_ORDER
            else:
                backward.append(d)
        forwarding = Forwarding(self.kernel, loop, c, backward if self.kernel.single else ())
        hazards = Hazards(self.kernel, loop, c, self.stall_free)
        hazards.resolve([d for d in backward if d.remedy is Remedy.WAIT])
        hazards.window(windowed, self.step)
        self._wait(loop, [d for d in carried if d.remedy is Remedy.WAIT], always=waits)
        if forwarding.lookup:
            forwarding.follow_others(carried, self._resume)
        c.dependences[loop.number] = carried

    def _wait(self, loop: Loop, found: list[Dependence], *, always: bool) -> None:
        for d in found:
            self.c.after[self._resume].append(self.step[d.older])
            if d.older is not d.newer:
                self.c.acknowledge(d.older)
        conditions = [d.when for d in found if d.when]
        if found and len(conditions) == len(found) and not always:
            self.c.cautious[loop.number] = add_launch_test(self.kernel, conditions)
            for d in found:
                d.remedy = Remedy.LAUNCH_TEST

    @property
    def _resume(self) -> Op:
        return next(op for op in self.ops if isinstance(op, Resume))

    def _storage(self) -> None:
        """State is read, then written, then read again. A copy goes back when it is idle."""
        c = self.c
        recalls = {op.cell: op for op in self.ops if isinstance(op, Recall)}
        for op in self.ops:
            if isinstance(op, Keep) and op.cell in recalls and self.loop:
                c.after[op].append(recalls[op.cell])
                if self.streams:
                    recurrence = Recurrence(op, recalls[op.cell], op.cell.distance, 0)
                    c.recurrences[self.loop.number].append(recurrence)
                elif not self.loop.grouped:
                    c.after[self._resume].append(op)
            elif isinstance(op, GiveBack):
                for user in self.step:
                    if isinstance(user, Access) and pool_of(user) == op.pool:
                        c.after[op].append(self.step[user])
                        c.acknowledge(user)

    def _one_item_at_a_channel(self) -> None:
        """A work-item that uses a channel from several regions keeps the next one out meanwhile."""
        for stretch in dict.fromkeys(self.stretch.values()):
            sites = [op for op in self.step if self.stretch[self.step[op]] == stretch]
            steps = [
                self.step[a]
                for a, b in product(sites, repeat=2)
                if same_end(a, b) and self.step[a] is not self.step[b] and not self._together(a, b)
            ]
            if steps:
                check = DependenceCheck(limit=1)
                check.location = steps[0].location
                insert_check(self.ops, self.c, check, steps, steps)


def _either(own: Dependence | None, inherited: Dependence | None) -> Dependence | None:
    """One dependence for what a loop carries itself, and what passes between its contexts."""
    if not (own and inherited):
        return own or inherited
    distance = min(own.distance, inherited.distance)
    return replace(inherited, distance=distance, signals=own.signals or inherited.signals)


def _has_own_addresses(loop: Loop, d: Dependence) -> bool:
    """Whether both addresses are known without any load, so that a check needs no wait."""
    loaded = descendants(loop.body, lambda op: op.args, every(Load, loop.body))
    return all(isinstance(op, Access) and op.address not in loaded for op in (d.older, d.newer))


def _has_slow_recurrence(loop: Loop) -> bool:
    """Whether a carried value passes an operator, so that one context cannot fill the loop."""
    recalls = {op.cell: op for op in loop.body if isinstance(op, Recall)}
    for keep in (op for op in loop.body if isinstance(op, Keep) and op.cell in recalls):
        later = descendants(loop.body, lambda op: op.args, [recalls[keep.cell]])
        if any(map(is_pipelined, postorder([keep], lambda op: op.args, later))):
            return True
    return False


def _is_ring(op: Op) -> bool:
    return isinstance(op, Access) and bool(op.memory and op.memory.distance)


def _one_port(pair: Pair) -> bool:
    """The stores of different top-level steps of a single work-item share a RAM's write port."""
    a, b = pair
    return (
        isinstance(a, Store)
        and isinstance(b, Store)
        and a.memory is not None
        and a.memory is b.memory
    )
