"""Simulates each stall-free library module alone, to see that it keeps its stated latency.

A design trusts that number, and such a module need not drive `ovalid`. So the module is given the
same random arguments twice: each held until its result has settled, and then one in every cycle.
"""

from __future__ import annotations

import random
from pathlib import Path

from ndpipe import cache, tools
from ndpipe.errors import RunError, describe
from ndpipe.rtl import SIGNALS, RtlFunction, RtlLibrary

_ROWS = 48
_MARGIN = 32
"""Cycles past the stated latency in which a result is still looked for."""
_RESET = 4


def check_latencies(library: RtlLibrary) -> None:
    for function in (each for each in library.functions.values() if each.is_operator):
        hold = function.latency + _MARGIN
        results = _results(function, library.verilog, hold)
        settled, streamed = results[hold - 1 : _ROWS * hold : hold], results[_ROWS * hold :]
        fitting = [n for n in range(hold) if streamed[n : n + _ROWS] == settled]
        if function.latency not in fitting:
            found = f"after {fitting[0]}" if fitting else "at no one distance from its arguments"
            what = (
                f"the module '{function.module}' has an EXPECTED_LATENCY of {function.latency} "
                f"cycles, but its results come {found}"
            )
            hint = "Correct the number; or, for a module with state, say HAS_SIDE_EFFECTS."
            raise RunError(describe(function.location, "error", what, hint))


def _results(function: RtlFunction, verilog: str, hold: int) -> list[str]:
    """The module's output in each cycle after the reset."""
    bits, rng = sum(port.width for port in function.inputs) or 1, random.Random(1)
    rows = [f"{bits}'h{rng.getrandbits(bits):x}" for _ in range(_ROWS)]
    steps = [f"repeat ({hold}) step({row});" for row in rows]
    steps += [*(f"step({row});" for row in rows), f"repeat ({hold}) step(0);"]
    text = f"{_bench(function, bits, steps)}\n{verilog}"

    def make(folder: Path) -> None:
        (folder / "bench.v").write_text(text, encoding="utf-8")
        tools.run("iverilog", "-g2012", "-s", "ndpipe_bench", "-o", "bench", "bench.v", cwd=folder)
        tools.run("vvp", "-n", "bench", cwd=folder)

    folder = cache.cached("latency", [text, tools.version("iverilog")], make)
    return (folder / "results").read_text().split()[_RESET:]


def _bench(function: RtlFunction, bits: int, steps: list[str]) -> str:
    wires = {"clock": "clock", "resetn": "resetn"}
    inputs = (port for port in function.controls if SIGNALS[port.role] == "input")
    pins, start = [f".{port.name}({wires.get(port.role, 'high')})" for port in inputs], 0
    for port in function.inputs:
        pins.append(f".{port.name}(arguments[{start} +: {port.width}])")
        start += port.width
    parameters = ", ".join(f".{name}({value})" for name, value in function.parameters)
    return f"""module ndpipe_bench;
  reg clock = 0, resetn = 0, high = 1;
  reg [{bits - 1}:0] arguments;
  wire [{function.output.width - 1}:0] result;
  integer file;
  {function.module} {parameters and f"#({parameters})"} tested (
    {", ".join(pins)}, .{function.output.name}(result));
  task step(input [{bits - 1}:0] given); begin
    arguments = given; #50 $fdisplay(file, "%h", result); clock = 1; #50 clock = 0;
  end endtask
  initial begin
    file = $fopen("results");
    repeat ({_RESET}) step(0);
    resetn = 1;
    {" ".join(steps)}
    $fclose(file);
    $finish;
  end
endmodule
"""
