"""Measures each kind of logic operation after place and route, for the scheduler's delay table.

    python gen/scripts/delays.py

Rewrites the operations of gen/ndpipe/target/measured/ecp5.json.

Each operation stands between registers, and one LUT follows it.
Its delay is what it adds to the period of that LUT alone, so it counts one wire, and
the delays of operations in a row add up. All are placed in one design, each on a clock of its own.
"""

from __future__ import annotations

import itertools
import json
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

from ndpipe import synth, tools
from ndpipe.synth.nextpnr import FLAGS
from ndpipe.target import DEVICES
from ndpipe.target.delays import FOLDER

DEVICE, SPEED_GRADE = "LFE5U-85F", 6
FAMILY = DEVICES[DEVICE].family
TABLE = FOLDER / f"{FAMILY.name}.json"
SEEDS = (1, 2)
UNREACHABLE_MHZ = 500
"""So that nextpnr works on every circuit's speed."""
WORDS = (4, 8, 16, 32, 64, 128)

# Kept apart, so that no operation merges with the LUT after it, or is relaxed to another's depth.
MODULE = """
(* keep_hierarchy *)
module {name}_logic(input [{bits}-1:0] a, b, input c, output [{results}-1:0] y);
  assign y = {expression};
endmodule

module {name}(input clock, input [{bits}-1:0] a, b, input c, input [{results}-1:0] d,
              output reg [{results}-1:0] y);
  reg [{bits}-1:0] held_a, held_b;
  reg held_c;
  reg [{results}-1:0] held_d;
  wire [{results}-1:0] value;
  {name}_logic measured(held_a, held_b, held_c, value);
  always @(posedge clock) {{held_a, held_b, held_c, held_d, y}} <= {{a, b, c, d, value ^ held_d}};
endmodule
"""


class Circuit(NamedTuple):
    kind: str
    bits: int
    expression: str
    """In Verilog, of the words `a` and `b` and the bit `c`."""
    compares: bool = False

    @property
    def name(self) -> str:
        return f"{self.kind}_{self.bits}"

    @property
    def results(self) -> int:
        return 1 if self.compares else self.bits


BASELINE = Circuit("nothing", 16, "a")
CIRCUITS = [
    *(Circuit("add", bits, "a + b") for bits in WORDS),
    *(Circuit("less", bits, "a < b", compares=True) for bits in WORDS),
    *(Circuit("equal", bits, "a == b", compares=True) for bits in (2, *WORDS)),
    *(Circuit("bitwise", bits, "a & b") for bits in (8, 32, 128)),
    *(Circuit("select", bits, "c ? a : b") for bits in (8, 32, 128, 384)),
    *(Circuit("shift", bits, f"a >> b[$clog2({bits})-1:0]") for bits in WORDS[:-1]),
]


def design(circuits: list[Circuit]) -> str:
    modules, ports, instances = [], [], []
    for circuit in circuits:
        name, bits, results = circuit.name, circuit.bits, circuit.results
        modules.append(MODULE.format(name=name, results=results, **circuit._asdict()))
        widths = {"clock": 1, "a": bits, "b": bits, "c": 1, "d": results, "y": results}
        ports += [
            f"{'output' if port == 'y' else 'input'} [{width - 1}:0] {name}_{port}"
            for port, width in widths.items()
        ]
        instances.append(f"{name} the_{name}({', '.join(f'{name}_{port}' for port in widths)});")
    return "\n".join([*modules, f"module circuits({', '.join(ports)});", *instances, "endmodule"])


def periods(netlist: bytes, seed: int) -> dict[str, float]:
    """In nanoseconds, by each circuit's name."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "netlist.json").write_bytes(netlist)
        arguments = [DEVICES[DEVICE].flag, "--speed", str(SPEED_GRADE), "--seed", str(seed), *FLAGS]
        arguments += ["--freq", str(UNREACHABLE_MHZ), "--json", "netlist.json"]
        tools.run(FAMILY.placer, *arguments, "--report", "report.json", cwd=Path(folder))
        clocks = json.loads(Path(folder, "report.json").read_bytes())["fmax"]
    return {name.removesuffix("_clock"): 1000 / each["achieved"] for name, each in clocks.items()}


def main() -> None:
    netlist = synth.netlist(design([BASELINE, *CIRCUITS]), "circuits", FAMILY.name)
    runs = [periods(netlist, seed) for seed in SEEDS]

    def delay(circuit: Circuit) -> float:
        return statistics.mean(run[circuit.name] - run[BASELINE.name] for run in runs)

    table = {}
    for kind, group in itertools.groupby(CIRCUITS, lambda circuit: circuit.kind):
        circuits = list(group)
        # A wider operation that came out faster was only lucky in its placement.
        rising = itertools.accumulate(map(delay, circuits), max)
        table[kind] = {each.bits: round(ns, 2) for each, ns in zip(circuits, rising, strict=True)}
        print(kind, table[kind])
    content = json.loads(TABLE.read_bytes()) | {
        "device": DEVICE,
        "speed_grade": SPEED_GRADE,
        "tools": {program: tools.version(program) for program in ("yosys", FAMILY.placer)},
        "nanoseconds": table,
    }
    TABLE.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
