"""The hardware of a planned memory: its sites, its ports and its RAMs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from ndpipe.hw.atomics import Atomic
from ndpipe.hw.memory.logic import choose
from ndpipe.hw.onchip.pipelining import CHOICES_A_CYCLE, Pipelining
from ndpipe.hw.onchip.plan import Plan, Replica, Site, is_power_of_two, mask_of
from ndpipe.hw.onchip.rams import BLOCK_BYTES, Ram, WritePort, delayed, in_blocks
from ndpipe.hw.onchip.sharing import Contender
from ndpipe.hw.onchip.updates import Updater
from ndpipe.hw.round_robin import granted, take_turns
from ndpipe.target import DEFAULT_FABRIC, BlockRam


class BankedMemory(wiring.Component):
    """`copies` copies of a planned memory, with a member `site{k}` for each of its sites.

    A stall-free site has plain ports and makes an access every cycle. A load shows the stores of
    all earlier cycles. Bytes that are stored in the very same cycle may read as anything; the rest
    are right. A load that preempts others has an `enable`, and leaves its port to them without it.

    An arbitrated site has streams `i` and `o`. It answers in order, one request a cycle unless
    another site wants the same port. A store's answer means that any later load will see it.
    `i.ready` and `o.valid` depend only on registers.

    An atomic is an arbitrated store whose `data` is its operand. It answers with the old value,
    and keeps its rate whatever the addresses are.

    `Pipelining` gives each site's latency. `lags` pair the number of a load with the cycles by
    which each of its `Pipelining.parts` is both read and answered later than that.

    In a pool, each bit of `cut` that is set, from the lowest up, halves the copies and allows twice
    as many. An address out of range harms no other copy. With `contents`, it is a ROM.
    """

    cut: Signal

    def __init__(
        self,
        plan: Plan,
        copies: int,
        contents: bytes | None = None,
        block: BlockRam = DEFAULT_FABRIC.family.block_ram,
        lags: Sequence[tuple[int, Sequence[int]]] = (),
    ) -> None:
        if copies < 1:
            raise ValueError(f"a memory has at least one copy, not {copies}")
        if contents is not None and any(site.store for site in plan.sites):
            raise ValueError("a memory with contents cannot be stored to")
        if contents is not None and len(contents) > plan.size:
            raise ValueError(f"{len(contents)} bytes do not fit a memory of {plan.size}")
        self.plan, self.copies, self.contents, self.block = plan, copies, contents, block
        self._lags = dict(lags)
        sites = {f"site{k}": Out(_signature(plan, k, copies)) for k in range(len(plan.sites))}
        super().__init__({**sites, "cut": In(ceil_log2(copies) if plan.pool else 0)})

    def elaborate(self, platform: object) -> Module:
        builder = _Builder(self.plan, self.copies, self.contents, self.block, self.cut)
        members = [getattr(self, f"site{k}") for k in range(len(self.plan.sites))]
        return builder.build(members, self._lags)


def _signature(plan: Plan, number: int, copies: int) -> wiring.Signature:
    site = plan.sites[number]
    request: dict[str, Any] = {"address": plan.address_bits, "copy": range(copies)}
    if plan.has_enable(number):
        request["enable"] = site.lanes
    answer: dict[str, Any] = {}
    (request if site.store else answer)["data"] = 8 * site.width
    if site.atomic:
        request["data"], answer["data"] = site.atomic.operand_bits, site.atomic.bits
    if plan.shared[number]:
        i, o = (stream.Signature(data.StructLayout(fields)) for fields in (request, answer))
        return wiring.Signature({"i": In(i), "o": Out(o)})
    inputs = {name: In(shape) for name, shape in request.items()}
    return wiring.Signature(inputs | {name: Out(shape) for name, shape in answer.items()})


@dataclass
class _Access:
    """A site as its ports see it. `requests` tells, for each place in reach, if it is wanted."""

    address: Value
    index: Value
    requests: Mapping[int, Value]
    contender: Contender | None
    enable: Value | None = None
    data: Value | None = None


class _Builder:
    def __init__(
        self, plan: Plan, copies: int, contents: bytes | None, block: BlockRam, cut: Value
    ) -> None:
        self.m, self.cut = Module(), cut
        self.plan, self.contents, self.pipelining = plan, contents, Pipelining(plan, copies, block)
        self.copies = copies if contents is None else 1  # those of a ROM would all be alike
        self.depth = plan.depth(self.copies)
        self.word_bits = ceil_log2(plan.word)
        stores = [site for site in plan.sites if site.store]
        self.grain = plan.grain
        self.widest_store = max((site.width for site in stores), default=plan.word)
        self.updaters: dict[int, Updater] = {}
        self.owners: dict[str, str] = {}
        """For each replica, the one whose RAMs it reads: itself, but for half of a ROM's."""
        self.rams: dict[tuple[str, int], Ram] = {}

    def build(self, members: Sequence[Any], lags: Mapping[int, Sequence[int]]) -> Module:
        plan = self.plan
        accesses = [self._access(number, member) for number, member in enumerate(members)]
        writes = {
            column: self._write_port(column, {number: accesses[number] for number in stores})
            for column, stores in plan.write_ports.items()
        }
        words: list[dict[int, Value]] = [{} for _ in members]
        pairs = plan.port_pairs(self.pipelining.block)
        self.owners = {f"replica{k}": f"replica{pair[0]}" for pair in pairs for k in pair}
        for count, replica in enumerate(plan.read_ports):
            loads = [accesses[number] for number in replica.loads]
            name, first = f"replica{count}", replica.loads[0]
            index, lag = self._read_index(name, replica, loads), lags.get(first, [0])
            taps = delayed(self.m, f"{name}_lagging", index, max(lag))
            indices = [taps[cycles] for cycles in lag]
            repeats = plan.word // plan.sites[first].width if first in lags else 1
            word = self._rams(name, replica, indices * repeats, writes)
            for number in replica.loads:
                words[number][replica.bank] = word
        for number, (site, access) in enumerate(zip(plan.sites, accesses, strict=True)):
            result = Cat() if site.store else self._pick(number, access.address, words[number])
            if site.atomic:
                result = self._old(number, site.atomic, access)
            if access.contender:
                access.contender.answer(result, self.pipelining.service(number))
            elif not site.store:
                self.m.d.comb += members[number].data.eq(result)
        return self.m

    def _wire(self, name: str, value: Value) -> Signal:
        wire = Signal(len(value), name=name)
        self.m.d.comb += wire.eq(value)
        return wire

    def _delay(self, name: str, value: Value, cycles: int = 1) -> Value:
        return delayed(self.m, name, value, cycles)[-1]

    def _access(self, number: int, member: Any) -> _Access:
        plan, name = self.plan, f"site{number}"
        site = plan.sites[number]
        contender = Contender(self.m, name, member) if plan.shared[number] else None
        request = member.i.payload if contender else member

        def keep(role: str, value: Value) -> Value:
            """The site's first register."""
            if contender:
                return contender.hold(role, value)
            return self._delay(f"{name}_{role}", value)

        bits = max(plan.address_bits, self.word_bits)
        offered = _with_known_bits(site, request.address, bits)
        address = _with_known_bits(site, keep("byte", request.address), bits)
        if self.pipelining.adds or self.pipelining.overlays:
            index = keep("index", self._index(offered, request.copy))
        else:
            index = self._index(address, keep("copy", request.copy))
        if contender:
            wanted = self._wanted(site, offered).items()
            requests = {place: contender.request(f"{place:x}", want) for place, want in wanted}
        elif number in plan.preempting:
            wanted, active = self._wanted(site, offered).items(), request.enable.any()
            requests = {place: keep(f"wants_{place:x}", active & want) for place, want in wanted}
        else:
            requests = self._wanted(site, address) if site.store else {}
        address, index = self._wire(f"{name}_address", address), self._wire(f"{name}_row", index)
        access = _Access(address, index, requests, contender)
        if site.store:
            grains = self._grains(site, access.address, keep("lanes", request.enable))
            access.enable = self._wire(f"{name}_grains", grains)
            repeats = 1 if site.atomic else self.widest_store // site.width
            access.data = keep("value", request.data).replicate(repeats)
        return access

    def _wanted(self, site: Site, address: Value) -> dict[int, Value]:
        """For each column or bank in a site's reach, whether the address lies in it."""
        plan = self.plan
        inside = _below(Cat(address[bit] for bit in plan.row_bits), plan.rows)
        bits = plan.write_bits if site.store else plan.bank_bits
        selector = Cat(address[bit] for bit in bits if site.known(bit) is None)
        return {
            place: inside & (selector == count) if len(selector) else inside
            for count, place in enumerate(site.reach(bits))
        }

    def _index(self, address: Value, copy: Value) -> Value:
        """Where an address of a copy lies in a RAM."""
        row = Cat(address[bit] for bit in self.plan.row_bits)
        rows, bits = self.plan.rows, ceil_log2(self.depth)
        if self.copies == 1:
            return row[:bits]
        if self.plan.pool:
            taken = dict(zip(self.plan.pool_bits, zip(self.cut, copy, strict=True), strict=False))
            row_bits = self.plan.row_bits
            return Cat(Mux(*taken[k], address[k]) if k in taken else address[k] for k in row_bits)
        if is_power_of_two(rows):
            return Cat(row[: ceil_log2(rows)], copy)
        if is_power_of_two(self.copies):
            return Cat(copy, row)[:bits]
        # Shifts and adds, where a product would take a DSP block.
        starts = (copy << bit for bit in range(rows.bit_length()) if rows >> bit & 1)
        return sum(starts, row)[:bits]

    def _grains(self, site: Site, address: Value, lanes: Value) -> Value:
        """The grains of its word that a store writes."""
        grains = Cat(lanes[lane].replicate(site.size // self.grain) for lane in range(site.lanes))
        for bit in range(ceil_log2(site.width), self.word_bits):
            grains = Cat(Mux(address[bit], 0, grains), Mux(address[bit], grains, 0))
        return grains

    def _arbitrate(self, name: str, place: int, accesses: Sequence[_Access]) -> list[Value]:
        requests = [access.requests[place] for access in accesses]
        pairs = list(zip(accesses, requests, strict=True))
        # At most one site of a port is stall-free, and it goes first.
        free = ~Cat(request for access, request in pairs if not access.contender).any()
        asking = [request & free for access, request in pairs if access.contender]
        turns = iter(take_turns(self.m, name, asking) if asking else ())
        grants = [next(turns) if access.contender else request for access, request in pairs]
        for (access, request), grant in zip(pairs, grants, strict=True):
            if access.contender:
                access.contender.hear(request, grant)
        return grants

    def _port(self, name: str, accesses: Sequence[_Access], value: Value) -> Value:
        """What a port gives its RAMs. An arbiter's choice comes too late to go there at once."""
        late = accesses[0].contender or self.plan.preempting
        return self._delay(name, value) if late else self._wire(name, value)

    def _write_port(self, column: int, sites: dict[int, _Access]) -> WritePort:
        name, stores = f"write_{column:x}", list(sites.values())
        grants = self._arbitrate(name, column, stores)

        def winner(role: str, values: Sequence[Any]) -> Value:
            alone = len(values) == 1 and role != "enable"
            value = values[0] if alone else granted(grants, values)
            return self._port(f"{name}_{role}", stores, value)

        asked = WritePort(
            winner("index", [store.index for store in stores]),
            winner("enable", [store.enable for store in stores]),
            winner("data", [store.data for store in stores]),
        )
        if column not in self.plan.atomic_ports:
            return replace(asked, data=asked.data.replicate(self.plan.word // self.widest_store))
        atomics = [self.plan.sites[number].atomic for number in sites]
        kinds = list(dict.fromkeys(atomics))
        updater = self.updaters[column] = Updater(self.m, name, kinds, asked, self.plan.word)
        replica = self.plan.atomic_ports[column]
        updater.finish(
            self._rams(f"{name}_replica", replica, [asked.index], {column: updater.write}),
            winner("byte", [store.address for store in stores]),
            winner("kind", [Const(kinds.index(atomic), range(len(kinds))) for atomic in atomics]),
            8 * self.widest_store,
        )
        return updater.write

    def _old(self, number: int, atomic: Atomic, access: _Access) -> Value:
        """What an atomic found, `Pipelining.service` cycles after it won its port."""
        site, bits = self.plan.sites[number], self.plan.write_bits
        cycles = self.pipelining.service(number)
        address = self._delay(f"site{number}_served", access.address, cycles)
        found = [atomic.old(self.updaters[column].old, address) for column in site.reach(bits)]
        return choose(Cat(address[bit] for bit in bits if site.known(bit) is None), found)

    def _read_index(self, name: str, replica: Replica, loads: Sequence[_Access]) -> Value:
        index = loads[0].index
        if len(loads) > 1:
            grants = self._arbitrate(name, replica.bank, loads)
            index = granted(grants, [load.index for load in loads])[: len(index)]
        return self._port(f"{name}_index", loads, index)

    def _rams(
        self, name: str, replica: Replica, indices: Sequence[Value], writes: dict[int, WritePort]
    ) -> Value:
        """The word that was read, with zeros where the replica holds nothing. Each of its equal
        parts has an index."""
        part, blocks = self.plan.word // len(indices), in_blocks(8 * replica.width, self.depth)
        width = min(replica.width, part)
        if blocks and self.contents is None:
            # A block that is read while partly written needs a bypass; one per grain does not.
            width = min(width, max(self.grain, BLOCK_BYTES))
        parts: list[Value] = []
        for offset in range(0, self.plan.word, width):
            address = replica.bank | offset
            write = writes.get(address & mask_of(self.plan.write_bits))
            if offset & -replica.width in replica.offsets and (write or self.contents):
                entries = self._entries(address, width)
                ram = Ram(
                    8 * width,
                    self.depth,
                    entries,
                    self.pipelining.captures,
                    blocks,
                    self.pipelining.block,
                )
                ram = self.rams.setdefault((self.owners.get(name, name), offset), ram)
                port = write and self._share(write, address, width)
                index = indices[offset // part]
                parts.append(ram.build(self.m, f"{name}_byte{offset}", index, port))
            else:
                parts.append(Const(0, 8 * width))
        return Cat(*parts)

    def _share(self, write: WritePort, address: int, width: int) -> WritePort:
        """The part of a word's write that goes to the `width` bytes at `address`."""
        start, stop = address % self.plan.word, address % self.plan.word + width
        grains = slice(start // self.grain, -(-stop // self.grain))
        return WritePort(write.index, write.enable[grains], write.data[8 * start : 8 * stop])

    def _entries(self, address: int, width: int) -> list[int]:
        if self.contents is None:
            return []
        starts = [address]
        for bit in self.plan.row_bits:
            starts += [start | 1 << bit for start in starts]
        chunks = (self.contents[start : start + width] for start in starts[: self.depth])
        return [int.from_bytes(chunk, "little") for chunk in chunks]

    def _pick(self, number: int, address: Value, words: dict[int, Value]) -> Value:
        """A load's bytes, out of the words that its banks have fetched."""
        site, bank_bits, name = self.plan.sites[number], self.plan.bank_bits, f"site{number}"
        address = self._delay(f"{name}_fetched", address, self.pipelining.fetch(number))
        choices = [words[bank] for bank in site.reach(bank_bits)]
        chosen = 0
        for bit in [*bank_bits, *reversed(range(ceil_log2(site.width), self.word_bits))]:
            known = site.known(bit)
            if bit < self.word_bits:
                halves = [choices[0][: 8 << bit], choices[0][8 << bit :]]
                choices = halves if known is None else [halves[known]]
            if known is not None:
                continue
            pairs = zip(choices[::2], choices[1::2], strict=True)
            choices = [Mux(address[bit], high, low) for low, high in pairs]
            chosen += 1
            if chosen % CHOICES_A_CYCLE == 0:
                choices = [self._delay(f"{name}_choice{chosen}", word) for word in choices]
                address = self._delay(f"{name}_choosing{chosen}", address)
        return choices[0]


def _below(value: Value, limit: int) -> Value:
    """`value < limit` in plain logic, which is quicker than the carry chain that `<` gets."""
    if limit >> len(value):
        return Const(1)
    below: Value = Const(0)
    for place, bit in enumerate(value):
        below = below | ~bit if limit >> place & 1 else below & ~bit
    return below


def _with_known_bits(site: Site, address: Value, bits: int) -> Value:
    """The address, `bits` wide, with constants where it cannot change."""

    def bit_at(bit: int) -> Value:
        known = site.known(bit)
        return address[bit] if known is None and bit < len(address) else Const(known or 0, 1)

    return Cat(bit_at(bit) for bit in range(bits))
