"""The driver: components to RTLIL, RTLIL through Yosys, then the finishing of its text."""

from __future__ import annotations

import gc
import sys
from collections import deque
from collections.abc import Generator
from contextlib import contextmanager

from amaranth.lib import wiring

from ndpipe import tools
from ndpipe.verilog.finish import finish
from ndpipe.verilog.library import Library
from ndpipe.verilog.names import identifier
from ndpipe.verilog.rtlil import Converter

# `proc` leaves only continuous assignments and clocked blocks; an `always @*` would stay X in
# Icarus until one of its inputs changed. `opt_clean` then removes the temporaries that `proc`
# made, and named wires are kept from it, whether or not anything reads them.
_SCRIPT = """
    proc -norom
    memory_collect
    setattr -set keep 1 a:ndpipe_named
    opt_clean
    setattr -unset keep -unset ndpipe_named a:ndpipe_named
    setattr -unset unused_bits -unset full_case
    write_verilog
"""

_RECURSION_LIMIT = 100_000


def emit(top: wiring.Component, name: str, library: Library | None = None) -> str:
    """The Verilog of `top` as module `name`, followed by every module that it uses.

    A top that defines its own `sync` domain has only its signature's ports; any other also has
    `clk` and `rst`. Ports of no width are left out.

    Registers start at their initial values. A RAM given no contents starts as zeros in simulation
    but undefined in synthesis, so nothing may depend on a word that was never written.
    """
    if identifier(name) != name:
        raise ValueError(f"{name!r} is not a Verilog name; try {identifier(name)!r}")
    blocks = library.modules if library else {}
    converter = Converter()
    with _room_for_large_designs():
        wanted = deque(converter.add(top, name))
        while wanted:
            module = wanted.popleft()
            if module not in converter.extras:
                if module not in blocks:
                    raise ValueError(f"module {module} is not in the library given to emit()")
                wanted += converter.add(blocks[module], module)
        script = f"read_rtlil <<rtlil\n{converter}\nrtlil\n{_SCRIPT}"
    return finish(tools.run("yosys", "-q", "-s", "-", input=script).stdout, converter.extras)


@contextmanager
def _room_for_large_designs() -> Generator[None]:
    """Amaranth recurses along combinational paths, and makes millions of long-lived objects."""
    limit, collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collecting:
            gc.enable()
