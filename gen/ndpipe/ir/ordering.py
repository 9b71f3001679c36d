"""The operations that order at run time the accesses that cannot be proved independent."""

from __future__ import annotations

from dataclasses import KW_ONLY

from ndpipe.hw.checker import Span
from ndpipe.hw.forwarder import Traffic
from ndpipe.ir.effects import Load, Store
from ndpipe.ir.op import Effect, Op, operation


@operation
class DependenceCheck(Effect, mnemonic="check"):
    """Holds back an iteration whose `probes` may meet the `held` accesses of an earlier one."""

    operands = ("watched",)
    watched: tuple[Op, ...] = ()
    """The address and the enable of each access in `held`, and then in `probes`."""
    held: tuple[Span, ...] = ()
    probes: tuple[Span, ...] = ()
    pairs: tuple[tuple[int, int], ...] = ()
    """The places in `held` and in `probes` of the accesses that are compared."""
    limit: int | None = None
    """The iterations that may pass it before one has retired, if there is a reason for a limit."""

    @property
    def address_bits(self) -> int:
        return max((address.width for address in self.watched[::2]), default=0)


@operation
class StoreLookup(DependenceCheck, mnemonic="lookup"):
    """A dependence check that finds each load's latest store, where another would wait for it."""

    _: KW_ONLY
    traffic: Traffic
    slots: int


@operation
class Recent(Effect):
    """For each load of a look-up: the value of its latest store, and whether one was found."""

    lookup: StoreLookup

    def result_width(self) -> int:
        traffic = self.lookup.traffic
        return (8 * traffic.size + 1) * len(traffic.loads)


@operation
class Publish(Effect):
    """Gives later iterations the values of a look-up's stores."""

    operands = ("values",)
    lookup: StoreLookup
    values: tuple[Op, ...]


@operation
class Retire(Effect):
    """The accesses that a dependence check holds for this iteration are complete."""

    check: DependenceCheck


@operation
class Forward(Op):
    """A load's value, or what `stores` of earlier iterations have written there since."""

    operands = ("load",)
    load: Load
    stores: list[Store]

    def result_width(self) -> int:
        return self.load.width
