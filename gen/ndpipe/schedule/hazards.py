"""Orders a loop's accesses at run time, where a later iteration could overtake an earlier one."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from ndpipe.hw.checker import Span
from ndpipe.ir import (
    Access,
    Add,
    Constant,
    DependenceCheck,
    Effect,
    Forward,
    Keep,
    Kernel,
    Load,
    Loop,
    Memory,
    Op,
    Recall,
    Retire,
    SignedLess,
    Store,
    StoreLookup,
    Sub,
    UnsignedLess,
    is_global,
)
from ndpipe.ir.bits import sources
from ndpipe.ir.graph import descendants, postorder
from ndpipe.passes.analyses.dependences import UNKNOWN, promise
from ndpipe.schedule.blocks import is_pipelined
from ndpipe.schedule.conflicts import GLOBAL_ROUND_TRIP
from ndpipe.schedule.constraints import Constraints, Dependence, Recurrence, Remedy
from ndpipe.schedule.model import Timing


def insert_check(
    region: list[Op],
    c: Constraints,
    check: DependenceCheck,
    probes: Collection[Op],
    held: Collection[Op],
) -> Retire:
    """`probes` start after the check, which is told when `held` are complete."""
    retire = Retire(check)
    retire.location = check.location
    region.insert(min(map(region.index, probes)), check)
    region.insert(max(map(region.index, [check, *held])) + 1, retire)
    c.after[retire] += [check, *held]
    for probe in probes:
        c.after[probe].append(check)
    # A load that started a stage sooner would only add its latency to that of the probes.
    for load in _bystanders(region, c, check) if any(map(is_global, probes)) else ():
        c.after[load].append(check)
    region[:] = postorder(region, c.before, set(region))
    return retire


def _bystanders(region: list[Op], c: Constraints, check: DependenceCheck) -> list[Op]:
    """The global loads that no check and no other load waits for, even in a later iteration."""
    keeps = {op.cell: op for op in region if isinstance(op, Keep)}

    def before(op: Op) -> list[Op]:
        kept = [keeps[op.cell]] if isinstance(op, Recall) and op.cell in keeps else []
        return [*c.before(op), *kept]

    loads = [op for op in region if isinstance(op, Load) and not op.memory]
    waiting = [*loads, *(op for op in region if isinstance(op, DependenceCheck | Loop))]
    needed = postorder([other for op in waiting for other in before(op)], before, set(region))
    return [load for load in loads if load not in needed and check not in c.after.get(load, ())]


def always(loop: Loop) -> Op:
    """A flag that is set, in the loop's own region."""
    flag = Constant(1, 1)
    flag.ones = 1
    loop.body.insert(0, flag)
    return flag


class Hazards:
    """But for `line_up`, each dependence here leads to an access that is earlier in the body."""

    def __init__(
        self, kernel: Kernel, loop: Loop, c: Constraints, stall_free: Mapping[Op, Timing]
    ) -> None:
        self.kernel = kernel
        self.loop, self.c, self.stall_free = loop, c, stall_free

    def line_up(self, dependences: Sequence[Dependence]) -> set[Dependence]:
        """Puts all of an array's accesses into one stage, where none waits for another.

        Iterations then keep their order at no cost. Returns the dependences that this settles.
        """
        memories: dict[Memory, list[Dependence]] = {}
        for d in dependences:
            if isinstance(d.older, Access) and d.older.memory and not d.older.memory.distance:
                memories.setdefault(d.older.memory, []).append(d)
        settled: set[Dependence] = set()
        for found in memories.values():
            accesses = {op for d in found for op in (d.older, d.newer)}
            own = all(op in self.stall_free and op in self.loop.body for op in accesses)
            unknown = any(d.distance == UNKNOWN and self._leads_back(d) for d in found if own)
            if unknown and accesses.isdisjoint(self._awaited_by(accesses)):
                self._interlock(found)
                settled.update(found)
        return settled

    def _leads_back(self, d: Dependence) -> bool:
        return self.loop.body.index(d.older) > self.loop.body.index(d.newer)

    def _awaited_by(self, ops: Collection[Op]) -> list[Op]:
        """All that these wait for, in their own iteration or in an earlier one."""
        recurrences = self.c.recurrences[self.loop.number]

        def before(op: Op) -> list[Op]:
            return [*self.c.before(op), *(r.writer for r in recurrences if r.reader is op)]

        return postorder([each for op in ops for each in before(op)], before, set(self.loop.body))

    def resolve(self, dependences: Sequence[Dependence]) -> None:
        """Sets each one's remedy, leaving WAIT where nothing better can be built."""
        memories: dict[Memory | None, list[Dependence]] = {}
        for dependence in dependences:
            memories.setdefault(_access(dependence.older).memory, []).append(dependence)
        for found in memories.values():
            timed = [d for d in found if self._in_one_cluster(d)]
            near = [d for d in timed if self._is_near(d)]
            quick = near and all(map(self._is_quick, near))
            if quick and all(map(_can_forward, found)) and timed == found:
                self._forward(found)
                continue
            unknown = [d for d in found if d.distance == UNKNOWN]
            short = [d for d in found if self._promises_too_little(d)]
            if short and self._check(unknown + short):
                self.window([d for d in found if d.remedy is not Remedy.CHECK])
                continue
            self._interlock([d for d in timed if d.distance != UNKNOWN])
            self.window([d for d in found if d.distance != UNKNOWN and d not in timed])
            if unknown and not self._check(unknown) and all(d in timed for d in unknown):
                forwards = timed == found == unknown and all(map(_can_forward, found))
                (self._forward if forwards else self._interlock)(unknown)

    def _promises_too_little(self, d: Dependence) -> bool:
        """Whether trusting a `safelen` would make the loop slower than checking addresses."""
        promised = d.distance == promise(d.older, d.newer, self.loop)
        return is_global(d.older) and promised and UNKNOWN < d.distance < GLOBAL_ROUND_TRIP

    def _between(self, d: Dependence) -> list[Op]:
        body = self.loop.body
        later = descendants(body, self.c.before, [d.newer])
        return [op for op in postorder([d.older], self.c.before, later) if op is not d.older]

    def _in_one_cluster(self, d: Dependence) -> bool:
        ops = [d.older, d.newer, *self._between(d)]
        return all(op in self.stall_free for op in ops if isinstance(op, Effect))

    def _is_near(self, d: Dependence) -> bool:
        """Whether the newer access would have to wait, were there no logic between the two."""
        load = self.stall_free[d.newer]
        return d.distance <= load.latency + bool(load.settling)

    def _is_quick(self, d: Dependence) -> bool:
        """Whether the store's value follows from the load's through plain logic.

        Where the store moves through an array, a check seldom stalls, and so beats any logic that
        would take a second cycle in every iteration.
        """
        carries: dict[Op, int] = {}
        for op in self._between(d):
            if op is not d.newer and is_pipelined(op):
                return False
            own = isinstance(op, Add | Sub | SignedLess | UnsignedLess)
            carries[op] = own + max((carries.get(arg, 0) for arg in op.args), default=0)
        sweeps = d.distance == UNKNOWN and self.kernel.address(_access(d.older)).direction
        return not sweeps or max(carries.values(), default=0) < 2

    def _interlock(self, found: Sequence[Dependence]) -> None:
        for d in found:
            d.remedy = Remedy.INTERLOCK
            self._recur(d.older, d.newer, d.distance or 1)

    def _recur(self, writer: Op, reader: Op, distance: int) -> None:
        self.c.recurrences[self.loop.number].append(Recurrence(writer, reader, distance, gap=1))

    def _forward(self, found: Sequence[Dependence]) -> None:
        """Puts a FORWARD after each load, so that only that must follow the earlier stores."""
        body = self.loop.body
        early = set(body) - self._ever_following(found)
        for load in dict.fromkeys(d.newer for d in found if isinstance(d.newer, Load)):
            writers = {d.older for d in found if d.newer is load}
            stores = [op for op in body if isinstance(op, Store) and op in writers]
            forward = Forward(load, stores)
            forward.location, forward.name = load.location, load.name
            for op in body:
                op.rewire(load, forward)
            body.insert(body.index(load) + 1, forward)
            for store in stores:
                # Its address is compared in the store's own stage, so it should be there by then.
                self.c.after[store] += [load, *filter(early.__contains__, sources([store.address]))]
                self._recur(store, forward, 1)
                self._recur(store, load, 1 << 30)  # only so that they share a cluster
        for d in found:
            d.remedy = Remedy.FORWARD

    def _ever_following(self, found: Sequence[Dependence]) -> set[Op]:
        """What waits for one of the newer accesses, in this iteration or in an earlier one."""
        body, late = self.loop.body, self._following(found)
        while True:
            kept = {op.cell for op in late if isinstance(op, Keep)}
            recalls = {op for op in body if isinstance(op, Recall) and op.cell in kept} - late
            if not recalls:
                return late
            late = descendants(body, self.c.before, late | recalls)

    def window(self, found: Sequence[Dependence], steps: Mapping[Op, Op] | None = None) -> None:
        """No more iterations than the shortest distance lie between the accesses, or steps."""
        if found:
            check = DependenceCheck(limit=min(d.distance for d in found))
            self._insert(check, found, Remedy.WINDOW, steps)

    def _check(self, found: Sequence[Dependence]) -> bool:
        """False if an older access's address is not known until a newer one is complete.

        Newer accesses whose addresses come from other newer ones get a later check of their own.
        """
        rounds: list[list[Dependence]] = []
        while found:
            late = self._following(found)
            rounds.append([d for d in found if _access(d.newer).address not in late])
            found = [d for d in found if _access(d.newer).address in late]
            # A test at launch is quicker than a check that waits for the last iteration's loads.
            tested = all(d.when for d in rounds[-1])
            late = (self._ever_following if tested else self._following)(rounds[-1])
            if any(_access(d.older).address in late for d in rounds[-1]):
                return False
        for dependences in rounds:
            self._check_addresses(dependences)
        return True

    def _following(self, found: Sequence[Dependence]) -> set[Op]:
        return descendants(self.loop.body, self.c.before, [d.newer for d in found])

    def _check_addresses(self, found: Sequence[Dependence]) -> None:
        held = list(dict.fromkeys(_access(d.older) for d in found))
        probes = list(dict.fromkeys(_access(d.newer) for d in found))
        lookups = (op for op in self.loop.body if isinstance(op, StoreLookup))
        late = self._ever_following(found) | descendants(self.loop.body, self.c.before, lookups)
        args: list[Op] = []
        for op in held + probes:
            known = op.enable.width == 1 and op.enable not in late
            args += [op.address, op.enable if known else always(self.loop)]
        pairs = tuple((held.index(_access(d.older)), probes.index(_access(d.newer))) for d in found)
        spans = (tuple(map(self._span, side)) for side in (held, probes))
        self._insert(
            DependenceCheck(tuple(args), next(spans), next(spans), pairs), found, Remedy.CHECK
        )

    def _span(self, op: Access) -> Span:
        return Span(op.bytes, op.alignment, self.kernel.address(op).direction)

    def _insert(
        self,
        check: DependenceCheck,
        found: Sequence[Dependence],
        remedy: Remedy,
        steps: Mapping[Op, Op] | None = None,
    ) -> None:
        check.location = found[0].newer.location
        probes = [steps[d.newer] if steps else d.newer for d in found]
        held = [steps[d.older] if steps else d.older for d in found]
        insert_check(self.loop.body, self.c, check, probes, held)
        for d in found:
            d.remedy, d.check = remedy, check
            self.c.acknowledge(d.older)


def _can_forward(d: Dependence) -> bool:
    stored, loaded = d.older, d.newer
    return isinstance(stored, Store) and isinstance(loaded, Load) and stored.bytes == loaded.bytes


def _access(op: Op) -> Access:
    assert isinstance(op, Access)
    return op
