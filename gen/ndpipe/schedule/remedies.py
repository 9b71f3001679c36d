"""Chooses how a loop keeps each dependence between its iterations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise, product

from ndpipe.ir import (
    Access,
    Atomic,
    Keep,
    Kernel,
    Load,
    Loop,
    Op,
    Recall,
    Resume,
    Store,
    every,
    is_global,
    polls,
)
from ndpipe.ir.graph import descendants, postorder
from ndpipe.passes.analyses.dependences import UNKNOWN, promise
from ndpipe.passes.launch_tests import add_launch_test
from ndpipe.schedule.blocks import is_pipelined
from ndpipe.schedule.caches import Caches
from ndpipe.schedule.carried import Inherited
from ndpipe.schedule.conflicts import Conflicts
from ndpipe.schedule.constraints import Constraints, Dependence, Remedy, Update
from ndpipe.schedule.forwarding import Forwarding
from ndpipe.schedule.hazards import Hazards
from ndpipe.schedule.masters import master_of
from ndpipe.schedule.model import Timing
from ndpipe.schedule.steps import Steps


class Remedies:
    """`share_units` comes before one iteration's steps are ordered, and `keep` after."""

    def __init__(
        self,
        kernel: Kernel,
        c: Constraints,
        conflicts: Conflicts,
        steps: Steps,
        carried: list[Dependence],
    ) -> None:
        assert steps.loop is not None
        self.kernel, self.c, self.conflicts = kernel, c, conflicts
        self.steps, self.loop, self.carried = steps, steps.loop, carried
        awaited = [d for d in carried if self._must_wait(d) and not self._fits_window(d)]
        overlaps = kernel.streams(self.loop) and not self.loop.hints.restarts
        self.waits = not overlaps or any(d.when is None for d in awaited)
        """Every iteration waits for the last, so no address is checked or forwarded."""
        tested = {case for d in awaited for case in d.when or ()}
        self.untested = [d for d in carried if not (d.when and d.when <= tested)]
        """What a test at launch rules out needs no other hardware."""

    def share_units(self, caches: Caches) -> None:
        if not self.waits:
            self._store_port_groups()
            self._updates(caches)

    def keep(self, stall_free: Mapping[Op, Timing]) -> None:
        """Gives each dependence its remedy."""
        c, loop, carried = self.c, self.loop, self.carried
        backward: list[Dependence] = []
        windowed: list[Dependence] = []
        hazards = Hazards(self.kernel, loop, c, stall_free)
        for d in self._unsettled(hazards):
            older, newer = self.steps.step[d.older], self.steps.step[d.newer]
            if self.steps.together(d.older, d.newer):
                d.remedy = Remedy.CACHE if d.older in c.updates else Remedy.SHARED_UNIT
            elif older is not newer and self.steps.rank[d.older] < self.steps.rank[d.newer]:
                d.remedy = Remedy.PIPELINE
                c.after[newer].append(older)
                c.acknowledge(d.older)
            elif self.waits:
                continue
            elif self._must_wait(d):
                windowed.append(d)
            elif older is newer:
                d.remedy = Remedy.INNER_ORDER
            else:
                backward.append(d)
        forwarding = Forwarding(self.kernel, loop, c, backward if self.kernel.single else ())
        hazards.resolve([d for d in backward if d.remedy is Remedy.WAIT])
        hazards.window(windowed, self.steps.step)
        self._wait([d for d in carried if d.remedy is Remedy.WAIT])
        if forwarding.lookup:
            forwarding.follow_others(carried, self.steps.resume)
        c.dependences[loop.number] = carried

    def _unsettled(self, hazards: Hazards) -> Iterator[Dependence]:
        """Those on the chip come last, since what the others add may keep them from lining up."""
        on_chip = [d for d in self.untested if isinstance(d.older, Access) and d.older.memory]
        yield from filter(set(self.untested).difference(on_chip).__contains__, self.untested)
        settled = set[Dependence]() if self.waits else hazards.line_up(on_chip)
        yield from (d for d in on_chip if d not in settled)

    def _wait(self, found: list[Dependence]) -> None:
        loop, resume, streams = self.loop, self.steps.resume, self.kernel.streams(self.loop)
        conditions = [d.when for d in found if d.when]
        may_go_on = loop.hints.pipelined and not any(map(polls, self.steps.step))
        if found and len(conditions) == len(found) and (not self.waits if streams else may_go_on):
            self.c.cautious[loop.number] = add_launch_test(self.kernel, conditions)
            for d in found:
                d.remedy = Remedy.LAUNCH_TEST
            # A streaming loop's control runs ahead of a report. Any other needs one that is early.
            resume = resume if streams else self._cautious_twin(resume)
        for d in found:
            self.c.after[resume].append(self.steps.step[d.older])
            if d.older is not d.newer:
                self.c.acknowledge(d.older)

    def _cautious_twin(self, resume: Resume) -> Resume:
        twin = resume.with_operands(lambda op: op, cautious=True)
        twin.location = resume.location
        self.steps.ops.insert(self.steps.ops.index(resume), twin)
        self.c.after[twin] += self.c.after[resume]
        return twin

    def passed_on(self, inner: Loop) -> Inherited:
        """After `keep`: the dependences that it has left to an inner loop."""
        return {
            (d.older, d.newer): self._inside(d, inner)
            for d in self.carried
            if d.remedy is Remedy.INNER_ORDER and self.steps.step[d.older] is inner
        }

    def _inside(self, d: Dependence, inner: Loop) -> Dependence:
        """A dependence between the contexts of an inner loop, as that must keep it."""
        innermost = d.older in inner.body
        distance = (
            self.conflicts.across_runs(d, self.loop) if innermost or _is_ring(d.older) else UNKNOWN
        )
        return Dependence(d.older, d.newer, distance, signals=d.signals)

    def _store_port_groups(self) -> None:
        """Stores that may overlap share one unit, unless something between them awaits one."""
        groups: dict[Op, frozenset[Op]] = {}
        for d in self.untested:
            a, b = d.older, d.newer
            own_stores = all(isinstance(op, Store) and op in self.steps.inside for op in (a, b))
            plain = own_stores and not (isinstance(a, Atomic) or isinstance(b, Atomic))
            if plain and is_global(a) and is_global(b) and self._shape(a) == self._shape(b):
                joined = groups.get(a, frozenset({a})) | groups.get(b, frozenset({b}))
                groups |= dict.fromkeys(joined, joined)
        for group in dict.fromkeys(groups.values()):
            port_group = sorted(group, key=self.steps.rank.__getitem__)
            between = list(self.steps.step)[
                self.steps.rank[port_group[0]] : self.steps.rank[port_group[-1]]
            ]
            pairs = product(port_group, (op for op in between if op not in group))
            if not any(self.conflicts.in_one_iteration(store, op) for store, op in pairs):
                self.c.port_groups |= dict.fromkeys(port_group, port_group)
                # The unit answers all alike, and the code around the loop may await any one.
                for store in self.c.acknowledged & group:
                    self.c.acknowledge(store)
                for earlier, later in pairwise(port_group):
                    self.c.behind[later].append(earlier)

    def _updates(self, caches: Caches) -> None:
        """A word that is changed in place goes through a cache, if it is chosen at random."""
        c = self.c
        for d in self.untested if self.kernel.single else ():
            store, load = pair = d.older, d.newer
            if not (isinstance(store, Store) and isinstance(load, Load)) or load.memory:
                continue
            free = all(op in self.steps.inside and op not in c.updates for op in pair)
            returns = self.kernel.address(load).direction == 0
            wanted = free and returns and d.distance == UNKNOWN
            if words := wanted and caches.update_words(load, store):
                c.updates |= dict.fromkeys(pair, Update(load, store, words))
                c.after[store].append(load)
                c.acknowledge(store)

    def _shape(self, op: Access) -> tuple[int, int, int]:
        return op.size, op.lanes, master_of(self.kernel.signature, [op])

    def _must_wait(self, d: Dependence) -> bool:
        """Whether only a wait for the whole of the older step can keep this dependence."""
        older, newer = self.steps.step[d.older], self.steps.step[d.newer]
        if older is newer:
            return isinstance(older, Loop) and not self._can_pass_on(d, older)
        if self.steps.rank[d.older] < self.steps.rank[d.newer]:
            return False
        if self.loop.hints.lone and is_global(older):
            return True  # A check would also hold back the other work-items that enter.
        return d.signals or not (isinstance(older, Access) and isinstance(newer, Access))

    def _can_pass_on(self, d: Dependence, inner: Loop) -> bool:
        """Whether an inner loop keeps a dependence between its runs more cheaply than a wait."""
        if _is_ring(d.older):
            return True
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
        in_order = self.loop in self.kernel.body or self.loop.number in self.c.in_order
        in_order |= any(loop == self.loop.number for loop, _ in self.kernel.rotations.values())
        return d.distance > 1 and self.kernel.single and in_order and not d.when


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
