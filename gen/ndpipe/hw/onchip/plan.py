"""An on-chip memory as plain data: who uses it, and how it is cut into RAMs.

A memory is cut into banks, and a bank has a replica for each read port. Stores narrower than a
word may cut it further, into columns that are written apart and read together. A column that
atomics reach has one more replica, from which they read.

A bank or a column is named by its lowest byte address.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from amaranth.utils import ceil_log2

from ndpipe.hw.atomics import Atomic
from ndpipe.target import BlockRam
from ndpipe.wording import count


def is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


def mask_of(bits: Iterable[int]) -> int:
    return sum(1 << bit for bit in bits)


@dataclass(frozen=True)
class Site:
    """A load or store of `lanes` elements of `size` bytes, aligned to its whole width.

    Its address bits under `known_mask` always equal `known_bits`. Sites of one `bundle` are the
    SIMD lanes of one access in the source: they come together, often at neighbouring addresses.
    An `atomic` is a store that also gives the old value.

    `busy` is the share of the cycles in which it is expected to need a port. A site that
    `may_preempt` cannot be busy for ever, so others can be left to wait for its idle cycles.
    """

    store: bool
    size: int
    lanes: int
    known_mask: int
    known_bits: int
    bundle: int
    atomic: Atomic | None = None
    busy: float = 1.0
    may_preempt: bool = False

    def __post_init__(self) -> None:
        if self.size < 1 or not is_power_of_two(self.width):
            raise ValueError(f"{self.lanes} lanes of {self.size} bytes are not a power of two")
        if self.atomic and (self.store, self.size, self.lanes) != (True, self.atomic.size, 1):
            raise ValueError(f"an atomic's site is a store of one lane of {self.atomic.size} bytes")

    @property
    def width(self) -> int:
        """In bytes."""
        return self.size * self.lanes

    def known(self, bit: int) -> int | None:
        """The value of an address bit, if it never changes."""
        return self.known_bits >> bit & 1 if self.known_mask >> bit & 1 else None

    def reach(self, bits: Iterable[int]) -> list[int]:
        """Every setting of these address bits that it can have, lowest bit changing fastest."""
        settings = [0]
        for bit in sorted(bits):
            known = self.known(bit)
            values = (0, 1) if known is None else (known,)
            settings = [setting | value << bit for value in values for setting in settings]
        return settings


@dataclass(frozen=True)
class Wishes:
    """The user's attributes. `bank_width` is in bytes, and `bank_bits` are word-address bits."""

    banks: int | None = None
    bank_width: int | None = None
    bank_bits: tuple[int, ...] | None = None
    max_replicates: int | None = None
    read_ports: int | None = None
    write_ports: int | None = None


@dataclass(frozen=True)
class Replica:
    """One read port of a bank, and the sites that use it, by number.

    It holds only what they can reach: `width` bytes at each of these `offsets` in a word.
    """

    bank: int
    loads: tuple[int, ...]
    offsets: tuple[int, ...]
    width: int


def sites_by_place(
    sites: Sequence[Site], bits: Sequence[int], *, store: bool
) -> dict[int, list[int]]:
    """For each setting of these address bits, the numbers of the stores or loads that reach it."""
    places: dict[int, list[int]] = {}
    for number, site in enumerate(sites):
        if site.store == store:
            for place in site.reach(bits):
                places.setdefault(place, []).append(number)
    return places


@dataclass(frozen=True)
class Plan:
    """How one copy of a memory is built. Sizes are in bytes, and bits are those of a byte address.

    `bank_bits` lie above the word and `column_bits` inside it; each column of each bank has one
    write port. `warnings` tell of wishes that could not be met.

    Loads share a replica while their `busy` adds up to no more than `port_load`.
    A memory with a `pool` holds arrays of that many bytes, of which a launch may use less. Its
    copies then lie in the part that is left over.
    """

    size: int
    sites: tuple[Site, ...]
    word: int
    bank_bits: tuple[int, ...]
    column_bits: tuple[int, ...]
    replica_limit: int
    warnings: tuple[str, ...] = ()
    port_load: float = 0.0
    pool: int = 0

    @property
    def address_bits(self) -> int:
        return ceil_log2(self.size)

    @property
    def banks(self) -> int:
        return 1 << len(self.bank_bits)

    @property
    def grain(self) -> int:
        """The smallest piece of a word that some store writes alone."""
        return min((site.size for site in self.sites if site.store), default=self.word)

    @property
    def write_bits(self) -> tuple[int, ...]:
        """The bits that select a write port."""
        return self.column_bits + self.bank_bits

    @property
    def row_bits(self) -> list[int]:
        """The bits that select a word in its bank."""
        above_word = range(ceil_log2(self.word), self.address_bits)
        return [bit for bit in above_word if bit not in self.bank_bits]

    @property
    def pool_bits(self) -> list[int]:
        """The bits that the number of a copy may take over, in the order that it does."""
        return [bit for bit in reversed(self.row_bits) if 1 << bit < self.pool]

    def depth(self, copies: int) -> int:
        """Of each RAM."""
        return self.rows if self.pool else self.rows * copies

    @cached_property
    def rows(self) -> int:
        """Words in a bank. None needs more than the first, and all are built alike."""
        last = 0
        for bit in reversed(self.row_bits):
            if last | 1 << bit < self.size:
                last |= 1 << bit
        return 1 + sum((last >> bit & 1) << place for place, bit in enumerate(self.row_bits))

    @cached_property
    def write_ports(self) -> dict[int, list[int]]:
        """The stores of each column that has any."""
        return sites_by_place(self.sites, self.write_bits, store=True)

    @cached_property
    def read_ports(self) -> tuple[Replica, ...]:
        banks = sites_by_place(self.sites, self.bank_bits, store=False).items()
        return tuple(self._replica(bank, share) for bank, at in banks for share in self._deal(at))

    def _deal(self, loads: list[int]) -> list[tuple[int, ...]]:
        """The loads of one bank, in as few sets as `port_load` and `replica_limit` allow."""
        loads = sorted(loads, key=lambda number: self.sites[number].bundle)
        shares: list[list[int]] = []
        room: list[float] = []
        for number in sorted(loads, key=lambda number: -self.sites[number].busy):
            busy = self.sites[number].busy
            first = next((k for k, left in enumerate(room) if busy <= left), len(room))
            if first == len(room):
                shares.append([])
                room.append(self.port_load)
            shares[first].append(number)
            room[first] -= busy
        if len(shares) <= (most := self.replica_limit):
            return list(map(tuple, shares))
        # Evenly, then. A bundle stays together, as its lanes seldom meet.
        ends = [turn * len(loads) // most for turn in range(most + 1)]
        return [tuple(loads[start:stop]) for start, stop in pairwise(ends)]

    @cached_property
    def atomic_ports(self) -> dict[int, Replica]:
        """For each column that atomics reach, the replica that they read."""
        ports: dict[int, Replica] = {}
        columns = mask_of(self.column_bits)
        for column, stores in self.write_ports.items():
            if atomics := tuple(number for number in stores if self.sites[number].atomic):
                whole = self._replica(column & ~columns, atomics)
                own = tuple(offset for offset in whole.offsets if not (offset ^ column) & columns)
                ports[column] = replace(whole, offsets=own)
        return ports

    def _replica(self, bank: int, loads: tuple[int, ...]) -> Replica:
        sites = [self.sites[number] for number in loads]
        top = ceil_log2(self.word)
        known = [
            bit
            for site in sites
            for bit in range(ceil_log2(site.width), top)
            if site.known(bit) is not None
        ]
        low = min([top, *known, *self.column_bits])
        offsets = {
            start + step
            for site in sites
            for start in site.reach(range(max(low, ceil_log2(site.width)), top))
            for step in range(0, site.width, 1 << low)
        }
        return Replica(bank, loads, tuple(sorted(offsets)), 1 << low)

    @property
    def replicas(self) -> int:
        """The most in any bank."""
        counts = Counter(port.bank for port in self.read_ports)
        counts.update({port.bank for port in self.atomic_ports.values()})
        return max(counts.values(), default=0)

    @cached_property
    def _crowded_ports(self) -> list[Sequence[int]]:
        ports = [*self.write_ports.values(), *(port.loads for port in self.read_ports)]
        return [port for port in ports if len(port) > 1]

    @cached_property
    def preempting(self) -> frozenset[int]:
        """The sites that share ports and yet never wait, as each is the busiest at all of its own.

        The lanes of a bundle come together, so it would gain nothing if one of them went first.
        """
        bundles = Counter(site.bundle for site in self.sites)
        firsts: set[int] = set()
        others: set[int] = set()
        for port in self._crowded_ports:
            first = max(port, key=lambda number: self.sites[number].busy)
            site, updates = self.sites[first], any(self.sites[number].atomic for number in port)
            goes_first = site.may_preempt and bundles[site.bundle] == 1 and not updates
            firsts.add(first)
            others.update(number for number in port if number != first or not goes_first)
        return frozenset(firsts - others)

    @cached_property
    def _crowded(self) -> set[int]:
        return {number for port in self._crowded_ports for number in port} - self.preempting

    @cached_property
    def shared(self) -> tuple[bool, ...]:
        """For each site, whether it is arbitrated: it may wait for some port, or is an atomic."""
        return tuple(k in self._crowded or bool(site.atomic) for k, site in enumerate(self.sites))

    def has_enable(self, number: int) -> bool:
        """A load with a port to itself simply reads in every cycle."""
        return self.sites[number].store or self.shared[number] or number in self.preempting

    def ram_shapes(self, copies: int) -> list[tuple[int, int]]:
        """The width in bits and the depth of each RAM."""
        ports = (*self.read_ports, *self.atomic_ports.values())
        return [(8 * port.width, self.depth(copies)) for port in ports for _ in port.offsets]

    def port_pairs(self, block: BlockRam) -> list[tuple[int, ...]]:
        """The numbers of the read ports, two together where they use the same blocks.

        If nothing writes, both ports of a block can read, though not at its greatest width.
        """
        alike: dict[Replica, list[int]] = {}
        for number, port in enumerate(self.read_ports):
            alike.setdefault(replace(port, loads=()), []).append(number)
        sets: list[tuple[int, ...]] = []
        for port, numbers in alike.items():
            shape = 8 * port.width, self.rows
            alone = block.blocks(*shape, array=True)
            may = alone and not self.write_ports
            step = 2 if may and block.tiling(*shape, 0, readers=2).blocks < 2 * alone else 1
            sets += [tuple(numbers[k : k + step]) for k in range(0, len(numbers), step)]
        return sets

    def ram_bits(self, copies: int) -> int:
        return sum(width * depth for width, depth in self.ram_shapes(copies))

    def blocks(self, copies: int, block: BlockRam) -> int:
        shapes = Counter(self.ram_shapes(copies)).items()
        total = sum(times * block.blocks(*shape, array=True) for shape, times in shapes)
        for pair in (pair for pair in self.port_pairs(block) if len(pair) > 1):
            port = self.read_ports[pair[0]]
            shape = 8 * port.width, self.rows
            saved = 2 * block.blocks(*shape, array=True) - block.tiling(*shape, 0, readers=2).blocks
            total -= saved * len(port.offsets)
        return total

    @property
    def reason(self) -> str:
        """One sentence for the report."""
        if not self.replicas:
            return "Nothing loads from it, so it needs no RAM."
        shape = f"{count(self.banks, 'bank')} of {self.word}-byte words"
        if self.bank_bits:
            which = "bits" if self.bank_bits[1:] else "bit"
            shape += f" (by byte-address {which} {', '.join(map(str, self.bank_bits))})"
        if self.replicas > 1:
            shape += f" in {self.replicas} replicas"
        waiting = [self.sites[number] for number in self._crowded | self.preempting]
        stores = sum(site.store for site in waiting)
        stalls: list[str] = []
        if stores:
            what = "stores and atomics" if any(site.atomic for site in waiting) else "stores"
            stalls.append(f"{stores} {what} take turns because they can reach the same bank")
        if loads := len(waiting) - stores:
            why = f"a bank may have only {count(self.replica_limit, 'replica')}"
            if self.replicas < self.replica_limit:
                why = "they are not expected to be busy enough for a replica each"
            stalls.append(f"{loads} loads take turns because {why}")
        return f"With {shape}, {', and '.join(stalls) or 'no access ever waits'}."
