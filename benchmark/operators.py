"""Places and routes ndpipe's `float` operators beside those of the zkf library, in one flow.

    python benchmark/operators.py [OPERATION...] [--seeds N | --record]

Each stands alone, with registers on all its inputs and outputs. It needs `pip install zkf`.
Exits with 1 if zkf has the smaller product of LUTs and clock period for some operation.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import zkf
from results import record

from ndpipe import synth, verilog
from ndpipe.hw import operators
from ndpipe.hw.operators import SINGLE
from ndpipe.synth.nextpnr import place_and_route
from ndpipe.target import DEFAULT_DEVICE

AIM_MHZ = 200
"""Above what any of them reaches, so that nextpnr does its best for each."""
ROW = "{:9} {:46} {:>6} {:>10} {:>4} {:>7} {:>5} {:>9}"
FIGURES = ("LUTs", "Flip-flops", "DSPs", "Latency", "MHz", "LUTs x ns")

# Both kinds of operator give their result from a register, so only the operands need one.
HARNESS = """
module harness(input clk, input [31:0] a_in, b_in, output [31:0] y);
  reg [31:0] a, b;
  always @(posedge clk) {{a, b}} <= {{a_in, b_in}};
  {module} measured(.clk(clk), .rst(1'b0), .y(y), {connections});
endmodule
"""


class Operation(NamedTuple):
    ours: Callable[..., Any]
    module: str
    """zkf's."""
    parameters: Mapping[str, int]
    base_latency: int
    """zkf's, to which each of its STAGE parameters adds."""
    stagings: list[dict[str, int]]
    """The values of those that are tried."""


_DIVIDER_STAGINGS = [{"DECODE": 1}, {"DECODE": 1, "PACK": 1}]
OPERATIONS = {
    "add": Operation(
        operators.FloatAdd,
        "zkf_add",
        {},
        4,
        [{}, {"NORMALIZE": 1}, {"DECODE": 1, "ALIGN": 1, "NORMALIZE": 2, "PACK": 1}],
    ),
    "multiply": Operation(
        operators.FloatMultiply,
        "zkf_mul",
        {"WMULTIPLIER": 18},
        1,
        [{"PRODUCT": 2}, {"PRODUCT": 2, "PACK": 1}],
    ),
    "divide": Operation(operators.FloatDivide, "zkf_divsqrt", {"MODE": 0}, 11, _DIVIDER_STAGINGS),
    "sqrt": Operation(operators.FloatSqrt, "zkf_divsqrt", {"MODE": 1}, 11, _DIVIDER_STAGINGS),
}


class Design(NamedTuple):
    title: str
    text: str
    latency: int


def ours(operation: Operation) -> Design:
    operator = operation.ours(SINGLE, subnormals=False)
    operands = (f".{name}({name})" for name in operator.signature.members if name != "y")
    harness = HARNESS.format(module="operator", connections=", ".join(operands))
    return Design("ndpipe", verilog.emit(operator, "operator") + harness, operator.latency)


def theirs(operation: Operation, staging: Mapping[str, int]) -> Design:
    stages = {f"STAGE_{name}": count for name, count in {**staging, "OUTPUT": 1}.items()}
    latency = operation.base_latency + sum(stages.values())
    # zkf refuses to build if it is told a wrong latency.
    sizes = {"WEXP": SINGLE.exponent, "WMAN": SINGLE.precision, "LATENCY": latency}
    parameters = {**sizes, **operation.parameters, **stages}
    values = ", ".join(f".{name}({value})" for name, value in parameters.items())
    harness = HARNESS.format(
        module=f"{operation.module} #({values})", connections=".in_valid(1'b1), .a(a), .b(b)"
    )
    title = " ".join(["zkf", *(f"{name}={count}" for name, count in staging.items())])
    return Design(title, zkf.get_rtl_bundle() + harness, latency)


def fmax(design: Design, seed: int) -> float:
    placing = synth.placing(DEFAULT_DEVICE, place=True, seed=seed)
    timing = place_and_route(design.text, "harness", placing, AIM_MHZ).timing
    assert timing, "one operator fits any device"
    return timing.fmax_mhz


class Row(NamedTuple):
    cost: float
    """LUTs times the period."""
    title: str
    cells: dict[str, str]


def measure(name: str, design: Design, seeds: int) -> Row:
    """Prints the design's row, and returns it."""
    used = synth.synthesize(design.text, "harness", "ecp5")
    megahertz = statistics.median(fmax(design, seed) for seed in range(1, seeds + 1))
    cost = used["luts"] * 1000 / megahertz
    counts = used["luts"], used["flip_flops"], used["dsps"], design.latency
    figures = [f"{figure:,.0f}" for figure in (*counts, megahertz, cost)]
    print(ROW.format(name, design.title, *figures), flush=True)
    return Row(cost, design.title, dict(zip(FIGURES, figures, strict=True)))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("operations", nargs="*", metavar="OPERATION", help=", ".join(OPERATIONS))
    either = parser.add_mutually_exclusive_group().add_argument
    either("--seeds", type=int, default=1, help="placements to take the median of")
    either("--record", action="store_true", help="update docs/performance.md")
    args = parser.parse_args()
    if unknown := [name for name in args.operations if name not in OPERATIONS]:
        parser.error(f"no operation is named '{unknown[0]}'; there are {', '.join(OPERATIONS)}")
    if args.seeds < 1:
        parser.error("--seeds must be 1 or more")
    print(ROW.format("Operation", "Design", *FIGURES))
    beaten = False
    for name in args.operations or OPERATIONS:
        operation = OPERATIONS[name]
        own = measure(name, ours(operation), args.seeds)
        rivals = [theirs(operation, staging) for staging in operation.stagings]
        best = min((measure(name, rival, args.seeds) for rival in rivals), key=lambda row: row.cost)
        beaten |= best.cost < own.cost
        if args.record:
            for row in (own, best):
                design, _, stages = row.title.partition(" ")
                record("operators", [name, design], {"Stages": stages, **row.cells})
    return int(beaten)


if __name__ == "__main__":
    sys.exit(main())
