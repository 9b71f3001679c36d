"""Where the registers of a memory lie, and so how long each of its sites takes.

    site -> register -> [arbiter -> register] -> RAM -> [register] -> multiplexers -> site

Every stall-free access reaches its RAM a cycle late, so they keep their order and distances. If one
of them passes an arbiter, as the site that goes first there, then all are two cycles late.
"""

from __future__ import annotations

from dataclasses import dataclass

from amaranth.utils import ceil_log2

from ndpipe.hw.fifo import Fifo
from ndpipe.hw.onchip.plan import Plan, is_power_of_two
from ndpipe.hw.onchip.rams import BLOCK_BYTES, in_blocks, slice_depths
from ndpipe.hw.onchip.sharing import Contender
from ndpipe.hw.onchip.updates import Updater
from ndpipe.target import DEFAULT_FABRIC, BlockRam

READ_LATENCY = 3
"""The most cycles from address to data of a stall-free load that has no words to choose among."""

CHOICES_A_CYCLE = 3
"""The address bits that a load's multiplexers use between two registers."""

_ADDER_LEVELS = 4


@dataclass(frozen=True)
class Pipelining:
    """Of `copies` copies of a planned memory. Sites go by number.

    No latency changes from two copies up, because the number of copies is derived from latencies.
    """

    plan: Plan
    copies: int
    block: BlockRam = DEFAULT_FABRIC.family.block_ram

    @property
    def captures(self) -> bool:
        """Whether a register follows each RAM."""
        plan = self.plan
        return in_blocks(8 * plan.word, plan.rows) or self.copies > 1 or bool(plan.atomic_ports)

    @property
    def adds(self) -> bool:
        """Whether it may take an adder to find a row of a copy."""
        return self.copies > 1 and not self.plan.pool and not is_power_of_two(self.plan.rows)

    @property
    def overlays(self) -> bool:
        """Whether the number of a copy takes the place of a row's high bits."""
        return self.copies > 1 and bool(self.plan.pool)

    def arbitrates(self, number: int) -> bool:
        """Whether a site's request passes the register after an arbiter."""
        return self.plan.shared[number] or bool(self.plan.preempting)

    def fetch(self, number: int) -> int:
        """Cycles from a load's first register to the words that it chooses among."""
        return self.arbitrates(number) + 1 + self.captures

    def service(self, number: int) -> int:
        """Cycles from a site's first register until its value is there, or its store is on its way.

        For an arbitrated site they count from the cycle in which it wins its port. A load that
        starts after them sees the store.
        """
        plan, site = self.plan, self.plan.sites[number]
        if not site.store:
            return self.fetch(number) + self._choices(number) // CHOICES_A_CYCLE
        updates = not plan.atomic_ports.keys().isdisjoint(site.reach(plan.write_bits))
        return plan.shared[number] + Updater.DELAY * updates

    def latency(self, number: int) -> int:
        """From address to data, or from `i` to `o` when nothing is in the way."""
        if self.plan.shared[number]:
            return 1 + self.service(number) + Fifo.LATENCY
        return 0 if self.plan.sites[number].store else 1 + self.service(number)

    def capacity(self, number: int) -> int | None:
        """The most requests that an arbitrated site holds between `i` and `o`."""
        return Contender.capacity(self.service(number)) if self.plan.shared[number] else None

    def parts(self, number: int) -> int:
        """Those of a load's value that come straight from RAMs of their own, and so can lag."""
        if self.plan.has_enable(number) or self._choices(number):
            return 1
        return max(self.plan.sites[number].width // max(self.plan.grain, BLOCK_BYTES), 1)

    def levels_before(self, number: int) -> int:
        """Of logic between a site's request and its first register, in LUTs."""
        if self.plan.shared[number]:
            return 1
        return _ADDER_LEVELS if self.adds else 1 + self.overlays

    def levels_after(self, number: int) -> int:
        """The same between a stall-free load's last register and its data."""
        plan = self.plan
        if plan.shared[number] or plan.sites[number].store:
            return 0
        registers, rest = divmod(self._choices(number), CHOICES_A_CYCLE)
        sliced = len(slice_depths(8 * plan.word, plan.depth(self.copies), self.block)) > 1
        # A multiplexer's select has a wide word to reach, which takes as long as one more level.
        return rest + (rest > 0 or (sliced and not registers))

    def _choices(self, number: int) -> int:
        """The address bits that tell a load which of the fetched bytes are its own."""
        plan, site = self.plan, self.plan.sites[number]
        bits = [*range(ceil_log2(site.width), ceil_log2(plan.word)), *plan.bank_bits]
        return sum(site.known(bit) is None for bit in bits)
