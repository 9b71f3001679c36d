"""Which AXI master each global access uses, and so where each port of a compute unit leads."""

from __future__ import annotations

from collections.abc import Sequence

from ndpipe.errors import SourceError
from ndpipe.frontend.program import Signature
from ndpipe.hw.shell import PortMap
from ndpipe.ir import Op, is_global
from ndpipe.schedule.units import Unit


def master_of(signature: Signature, ops: Sequence[Op]) -> int:
    """The one master of the arguments that these global accesses may reach.

    A buffer that is no argument, such as the scratch area, is on master 0.
    """
    pointers = {a.name: a.master for a in signature.args if a.kind in ("global", "constant")}
    names: dict[int, str] = {}
    for op in filter(is_global, ops):
        buffers = pointers if op.buffers is None else op.buffers
        for name in sorted(buffers):
            names.setdefault(pointers.get(name, 0), name)
        if len(names) > 1:
            (a, first), (b, second), *_ = sorted(names.items())
            raise SourceError.at(
                op.location or signature.location,
                f"this access may reach '{first}' in bank {a} or '{second}' in bank {b}, "
                "but an access has only one AXI master",
                "Give both the same --bank, or access each through a pointer of its own.",
            )
    return next(iter(names), 0)


def map_ports(signature: Signature, units: Sequence[Unit]) -> PortMap:
    """Of one compute unit, whose ports are in the order of its `units`."""
    return PortMap(
        tuple(master_of(signature, unit.sites) for unit in units if unit.reads),
        tuple(master_of(signature, unit.sites) for unit in units if unit.writes),
        tuple((master_of(signature, unit.sites), unit.atomic) for unit in units if unit.atomic),
        tuple(unit.buffer_beats for unit in units if unit.reads),
        max((unit.atomic_slots for unit in units), default=0),
    )
