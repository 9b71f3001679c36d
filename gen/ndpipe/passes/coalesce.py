"""Merges accesses to neighbouring addresses into one wide access.

Merged loads happen at the place of the first, and merged stores at the place of the last.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from ndpipe.ir.alias import Aliases, apart
from ndpipe.ir.bits import signed
from ndpipe.ir.linear import Linear, Linearizer
from ndpipe.ir.ops import ACCESSES, EFFECTS, Access, Kernel, Kind, Op, Place
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.lower.accesses import widest_word

_ALWAYS_WORTH_MERGING = 4
"""Fewer elements than this, as in a stencil, stream better through a unit each."""


def coalesce(kernel: Kernel) -> Kernel:
    """First the SIMD lanes of each source access, then what is left. Fills in `Access.place`."""
    if kernel.signature.simd > 1:
        kernel = _Coalesce(kernel, by_site=True).run()
    return _Coalesce(kernel, by_site=False).run()


@dataclass(frozen=True, eq=False)
class _Member:
    op: Op
    access: Access
    address: Linear


@dataclass(frozen=True, eq=False)
class _Bundle:
    members: list[_Member]
    """In program order."""
    lanes: list[int]
    """Each member's element in the wide access."""
    count: int


class _Coalesce(Rewriter):
    def __init__(self, kernel: Kernel, *, by_site: bool) -> None:
        super().__init__(kernel)
        self._by_site = by_site
        self._aliases = Aliases(kernel.signature)
        self._linear = Linearizer()
        self._members: dict[Op, _Member] = {}
        self._bundles: dict[Op, _Bundle] = {}
        self._loaded: dict[Op, Op] = {}

    def region(self, ops: Sequence[Op]) -> None:
        for group in self._groups(ops):
            split = _words if group[0].access.memory else self._runs
            for bundle in split(group):
                if len(bundle.members) > 1:
                    self._bundles |= {member.op: bundle for member in bundle.members}
        super().region(ops)

    def _groups(self, ops: Sequence[Op]) -> Iterator[list[_Member]]:
        """Sets of accesses at constant distances, that may all move to one place."""
        order = {op: k for k, op in enumerate(ops)}
        groups: dict[Hashable, list[_Member]] = {}
        for op in ops:
            if op.kind in ACCESSES:
                member = self._members[op] = self._locate(op)
                key = self._key(member)
                ended = [k for k, group in groups.items() if self._blocks(member, group)]
                late = key in groups and order.get(op.args[1], -1) > order[groups[key][0].op]
                if op.kind is Kind.LOAD and late:
                    ended.append(key)
                yield from (groups.pop(k) for k in dict.fromkeys(ended))
                if key is not None:
                    groups.setdefault(key, []).append(member)
            elif op.kind in EFFECTS:
                yield from groups.values()
                groups = {}
        yield from groups.values()

    def _locate(self, op: Op) -> _Member:
        address = self._linear.of(op.args[0])
        place = Place((address.terms, op.args[0].width), address.offset, 1 << op.args[0].width)
        return _Member(op, replace(op.detail, place=place), address)

    def _key(self, member: _Member) -> Hashable:
        access = member.access
        if access.volatile or access.lanes > 1 or (access.memory and self._by_site):
            return None
        site = access.site if self._by_site else None
        return (
            member.op.kind,
            access.memory,
            access.buffers,
            access.size,
            member.address.terms,
            site,
        )

    def _blocks(self, new: _Member, group: list[_Member]) -> bool:
        """Whether the group's members may not move across a new access."""
        first = group[0]
        both_load = new.op.kind is first.op.kind is Kind.LOAD
        if both_load or not self._aliases.ever(new.access, first.access):
            return False
        return first.op.kind is Kind.LOAD or not all(apart(new.access, m.access) for m in group)

    def _runs(self, group: list[_Member]) -> Iterator[_Bundle]:
        """Global memory takes any unbroken run of elements, at any alignment."""
        size, width = group[0].access.size, group[0].op.args[0].width
        origin = group[0].address.offset
        offsets = {m: signed((m.address.offset - origin) % (1 << width), width) for m in group}
        distinct = set(offsets.values())
        for start in sorted(offset for offset in distinct if offset - size not in distinct):
            count = 1
            while start + count * size in distinct:
                count += 1
            strides = (abs(signed(factor, width)) for _, factor in group[0].address.terms)
            dense = all(stride == 1 or stride >= count * size for stride in strides)  # 1: a pointer
            if self._by_site or dense or count == 1 or count >= _ALWAYS_WORTH_MERGING:
                members = [
                    m for m in group if offsets[m] in range(start, start + count * size, size)
                ]
                yield _Bundle(members, [(offsets[m] - start) // size for m in members], count)

    def op(self, op: Op) -> Op:
        if op.kind not in ACCESSES:
            return super().op(op)
        bundle = self._bundles.get(op)
        if bundle is None:
            args = [self.value(arg) for arg in op.args]
            return self.b.make(op.kind, op.width, args, self._members[op].access)
        if op is bundle.members[0 if op.kind is Kind.LOAD else -1].op:
            self._merge(bundle)
        return self._loaded.get(op) or self.b.const(0, 0)

    def _merge(self, bundle: _Bundle) -> None:
        b, first = self.b, bundle.members[0]
        access = _widened(bundle)
        address = b.binary(Kind.ADD, self.value(first.op.args[0]), -bundle.lanes[0] * access.size)
        pairs = list(zip(bundle.members, bundle.lanes, strict=True))
        enables = [b.const(0, 1)] * bundle.count
        for member, lane in pairs:
            enables[lane] = b.any(enables[lane], self.value(member.op.args[1]))
        if first.op.kind is Kind.LOAD:
            wide = b.make(Kind.LOAD, 8 * access.bytes, (address, b.concat(enables)), access)
            elements = b.split(wide, bundle.count)
            self._loaded |= {member.op: elements[lane] for member, lane in pairs}
        else:
            data = [b.const(0, 8 * access.size)] * bundle.count
            for member, lane in pairs:
                data[lane] = self.value(member.op.args[2])
            b.make(Kind.STORE, 0, (address, b.concat(enables), b.concat(data)), access)


def _widened(bundle: _Bundle) -> Access:
    first = bundle.members[0].access
    assert first.place is not None
    offset = (first.place.offset - bundle.lanes[0] * first.size) % first.place.modulus
    stated = min(first.size & -first.size, *(m.access.alignment for m in bundle.members))
    return replace(
        first,
        lanes=bundle.count,
        alignment=first.size * bundle.count if first.memory else stated,
        owner=first.owner if all(m.access.owner == first.owner for m in bundle.members) else None,
        place=first.place._replace(offset=offset),
    )


def _words(group: list[_Member]) -> Iterator[_Bundle]:
    """On-chip memory takes aligned words. One is worth having if at least half of it is used."""
    memory, size = group[0].access.memory, group[0].access.size
    assert memory is not None
    pending = [(group, group[0].address.alignment(widest_word(memory)))]
    while pending:
        members, word = pending.pop()
        words: dict[int, list[_Member]] = {}
        for member in members if word >= size else ():
            words.setdefault(member.address.offset // word, []).append(member)
        for sharing in words.values():
            lanes = [member.address.offset % word // size for member in sharing]
            count = word // size
            both_halves = min(lanes) < count // 2 <= max(lanes)
            if count == 1 or (both_halves and 2 * len(set(lanes)) >= count):
                yield _Bundle(sharing, lanes, count)
            else:
                pending.append((sharing, word // 2))
