"""Chooses the banks of an on-chip memory from what is known of its addresses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from amaranth.utils import ceil_log2

from ndpipe.hw.onchip.plan import Plan, Site, Wishes, is_power_of_two, mask_of

REPLICA_BUDGET = 256 * 1024
"""Beyond this, so many lanes are reading that banks serve them better than replicas."""

SPARE_LINKS = 1024
"""Banking stops before sites have this many more links to ports than one each."""

RAM_OVERHEAD = 8
"""What one more RAM costs in rounding and multiplexers, counted in words."""


def plan_memory(
    size: int, sites: Sequence[Site], wishes: Wishes, *, pool: int = 0, room: int = REPLICA_BUDGET
) -> Plan:
    """The plan for a memory of `size` bytes a copy. A bad wish raises ValueError.

    The replicas of one copy may fill `room` bytes, unless the user sets their number.
    """
    _check_counts(wishes, sites)
    widest = max((site.width for site in sites), default=1)
    word = wishes.bank_width or widest
    if widest > word:
        raise ValueError(f"bankwidth({word}) is too narrow for an access of {widest} bytes")
    limits = [limit for limit in (wishes.max_replicates, wishes.read_ports) if limit]
    limit = min(limits, default=len(sites))
    whole = Plan(
        size, tuple(sites), word, bank_bits=(), column_bits=(), replica_limit=limit, pool=pool
    )
    plan = _bank(whole, wishes)
    if not limits and plan.ram_bits(1) > 8 * max(room, plan.banks * plan.rows * word):
        plan = _bank(replace(whole, replica_limit=max(1, room // max(1, size))), wishes)
    return plan


def _bank(plan: Plan, wishes: Wishes) -> Plan:
    plan = replace(plan, bank_bits=_wished_bits(plan, wishes))
    choice = _Choice(plan, most_bank_bits=_wished_bit_count(plan, wishes))
    choice.part_stores()
    choice.spread_bundles(store=True)
    choice.part_loads()
    choice.spread_bundles(store=False)
    choice.fill_up()
    return replace(choice.plan, warnings=_unmet(choice.plan, wishes))


def _check_counts(wishes: Wishes, sites: Sequence[Site]) -> None:
    for name, value in (("numbanks", wishes.banks), ("bankwidth", wishes.bank_width)):
        if value is not None and not is_power_of_two(value):
            better = 1 << ceil_log2(max(1, value))
            raise ValueError(f"{name}({value}) is not a power of two; try {name}({better})")
    for name, value, needed in (
        ("max_replicates", wishes.max_replicates, True),
        ("numreadports", wishes.read_ports, any(not site.store for site in sites)),
        ("numwriteports", wishes.write_ports, any(site.store for site in sites)),
    ):
        if value is not None and value < needed:
            raise ValueError(f"{name}({value}) is too few; it must be at least {int(needed)}")


def _wished_bits(plan: Plan, wishes: Wishes) -> tuple[int, ...]:
    """The user's `bank_bits`, as bits of a byte address."""
    if not wishes.bank_bits:
        return ()
    bits, available = wishes.bank_bits, plan.row_bits
    written = f"bank_bits({', '.join(map(str, bits))})"
    if len(set(bits)) < len(bits):
        raise ValueError(f"{written} names a bit twice")
    if not all(0 <= bit < len(available) for bit in bits):
        has = f"only bits 0 to {len(available) - 1}" if available else "no bits"
        raise ValueError(
            f"{written} is out of range: with {plan.size} bytes in words of {plan.word}, "
            f"a word's address has {has}"
        )
    if wishes.banks not in (None, 1 << len(bits)):
        raise ValueError(f"{written} makes {1 << len(bits)} banks, not numbanks({wishes.banks})")
    return tuple(sorted(available[bit] for bit in bits))


def _wished_bit_count(plan: Plan, wishes: Wishes) -> int | None:
    if plan.bank_bits:
        return len(plan.bank_bits)
    if wishes.banks is None:
        return None
    most = 1 << len(plan.row_bits)
    # Without bankwidth the word is our choice, so too few words are no fault of the user's.
    if wishes.banks > most and wishes.bank_width:
        raise ValueError(
            f"numbanks({wishes.banks}) is too many for {plan.size} bytes in words of "
            f"{plan.word}; try numbanks({most})"
        )
    return ceil_log2(min(wishes.banks, most))


def _unmet(plan: Plan, wishes: Wishes) -> tuple[str, ...]:
    warnings: list[str] = []
    if wishes.banks and wishes.banks != plan.banks:
        warnings.append(
            f"numbanks({wishes.banks}) is lowered to {plan.banks}, because accesses of "
            f"{plan.word} bytes leave no more words than that"
        )
    if plan.atomic_ports and plan.replicas > (wishes.max_replicates or plan.replicas):
        warnings.append(
            f"max_replicates({wishes.max_replicates}) is raised to {plan.replicas}, because "
            "atomics read a replica of their own"
        )
    if (wishes.write_ports or 0) > 1:
        warnings.append(
            f"numwriteports({wishes.write_ports}) is ignored, because a bank has one write port"
        )
    return tuple(warnings)


class _Choice:
    """Adds bank and column bits to a plan, one at a time."""

    def __init__(self, plan: Plan, most_bank_bits: int | None) -> None:
        self.plan = plan
        self._most_bank_bits = most_bank_bits
        self._word_bits = ceil_log2(plan.word)
        self._stores = [site for site in plan.sites if site.store]
        self._loads = [site for site in plan.sites if not site.store]

    def part_stores(self) -> None:
        while bits := self._parting_bits(store=True):
            self.plan = self._with(bits[0])

    def part_loads(self) -> None:
        """Replicas can serve loads too, so a bit must save RAM unless replicas have run out."""
        while bits := self._parting_bits(store=False):
            if not self._crowded(store=False):
                cost = self._ram_cost(self.plan)
                bits = [bit for bit in bits if self._ram_cost(self._with(bit)) < cost]
            if not bits:
                return
            self.plan = self._with(bits[0])

    def spread_bundles(self, *, store: bool) -> None:
        """Gives lanes that share a port the lowest bits in which their addresses can differ."""
        for port in self._crowded(store=store):
            bundles: dict[int, list[Site]] = {}
            for number in port:
                site = self.plan.sites[number]
                bundles.setdefault(site.bundle, []).append(site)
            for lanes in bundles.values():
                changing = [
                    bit
                    for bit in range(ceil_log2(lanes[0].width), self.plan.address_bits)
                    if any(lane.known(bit) is None for lane in lanes)
                ]
                for bit in changing[: ceil_log2(len(lanes))]:
                    if self._allowed(bit, store=store):
                        self.plan = self._with(bit)

    def fill_up(self) -> None:
        """Makes up the number of banks that the user asked for, from the lowest word bits."""
        while len(self.plan.bank_bits) < (self._most_bank_bits or 0):
            self.plan = self._with(self.plan.row_bits[0])

    def _crowded(self, *, store: bool) -> list[tuple[int, ...]]:
        """The different sets of sites that share a port."""
        plan = self.plan
        ports = plan.write_ports.values() if store else (port.loads for port in plan.read_ports)
        return list(dict.fromkeys(tuple(port) for port in ports if len(port) > 1))

    def _parting_bits(self, *, store: bool) -> list[int]:
        """The bits that would keep more pairs of these sites apart, best first."""
        sites = self._stores if store else self._loads

        def having(bit: int, value: int) -> int:
            return mask_of(n for n, site in enumerate(sites) if site.known(bit) == value)

        # For each site, the set of those that it can still meet.
        meets = [mask_of(range(len(sites)))] * len(sites)
        for bit in self.plan.write_bits if store else self.plan.bank_bits:
            opposite = {0: having(bit, 1), 1: having(bit, 0), None: 0}
            meets = [m & ~opposite[site.known(bit)] for m, site in zip(meets, sites, strict=True)]
        gains: dict[int, int] = {}
        for bit in range(self.plan.address_bits):
            ones = having(bit, 1)
            zeros = (m for m, site in zip(meets, sites, strict=True) if site.known(bit) == 0)
            gain = sum((m & ones).bit_count() for m in zeros)
            if gain and self._allowed(bit, store=store):
                gains[bit] = gain
        return sorted(gains, key=lambda bit: (-gains[bit], self._links(self._with(bit)), bit))

    def _allowed(self, bit: int, *, store: bool) -> bool:
        if bit in self.plan.write_bits:
            return False
        if bit < self._word_bits:
            # A store must fit one column, and columns do nothing for loads.
            if not store or any(site.width > 1 << bit for site in self._stores):
                return False
        elif len(self.plan.bank_bits) == self._most_bank_bits:
            return False
        return self._links(self._with(bit)) <= len(self.plan.sites) + SPARE_LINKS

    def _with(self, bit: int) -> Plan:
        if bit < self._word_bits:
            return replace(self.plan, column_bits=tuple(sorted((*self.plan.column_bits, bit))))
        return replace(self.plan, bank_bits=tuple(sorted((*self.plan.bank_bits, bit))))

    def _links(self, plan: Plan) -> int:
        return _reach(self._stores, plan.write_bits) + _reach(self._loads, plan.bank_bits)

    def _ram_cost(self, plan: Plan) -> int:
        return _reach(self._loads, plan.bank_bits) * (plan.rows + RAM_OVERHEAD)


def _reach(sites: Sequence[Site], bits: Sequence[int]) -> int:
    """How many places these sites can reach, added up."""
    mask = mask_of(bits)
    return sum(1 << (mask & ~site.known_mask).bit_count() for site in sites)
