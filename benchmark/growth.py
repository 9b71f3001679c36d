"""Whether the time and memory of a build, and of a run, grow linearly with its size."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from results import Record

OPERATIONS = (500, 2_000, 5_000)
WORK_ITEMS = (1 << 20, 4 << 20, 10 << 20)
ENGINES = ("verilator", "model")
STEEPEST = 1.6
"""The most growth that passes. At these sizes a linear cost gives 1, and a quadratic one 2.8."""
ROW = "{:14} {:>10} {:>8} {:>8} {:>9} {:>11}"

_SAXPY = Path(__file__).parents[1] / "examples" / "saxpy.cl"
_BUILD = "import ndpipe, sys; ndpipe.build(sys.argv[1], ['-fp-relaxed']).area"
"""The Verilog and its area. The report gives advice only on small kernels, which would flatter."""
_NOISE = 0.05
"""The part of the smallest size's cost that a difference must pass to count as measured."""


def _chain(operations: int) -> str:
    """Integer operations of which each needs the last one."""
    steps = (
        f"x = (x + {2 * k + 1}) ^ (x >> {k % 15 + 1}); x += y;" for k in range(operations // 4)
    )
    return _work_item("uint x = in[id], y = id;", list(steps), "out[id] = x;")


def _filter(operations: int) -> str:
    """Float products side by side, unrolled over a shift register, and their sum as a tree."""
    return f"""#define TAPS {operations // 2}
kernel void grown(global const float *restrict in, global float *restrict out, int n) {{
    float window[TAPS] = {{0}};
    for (int i = 0; i < n; i++) {{
        #pragma unroll
        for (int k = TAPS - 1; k > 0; k--) window[k] = window[k - 1];
        window[0] = in[i];
        float sum = 0;
        #pragma unroll
        for (int k = 0; k < TAPS; k++) sum += window[k] * (k + 0.3f);
        out[i] = sum;
    }}
}}
"""


def _branches(operations: int) -> str:
    """Choices one after another, and now and then an early return."""
    steps = [
        f"if (x > y + {k}) x -= y; else y ^= x + {k};" if k % 8 else f"if (x + y == {k}) return;"
        for k in range(operations // 5)
    ]
    return _work_item("uint x = in[id], y = id;", steps, "out[id] = x + y;")


def _accesses(operations: int) -> str:
    """Every 25 operations hold a global load, and a store and a load of a private array."""
    mix = " ".join(f"x = (x + {k}) ^ (x >> {k}); x += id;" for k in range(1, 5))
    steps = (
        f"{{ uint a[16]; a[x & 15] = in[id + {64 * k}]; {mix} x += a[(x >> 4) & 15] ^ {k}; }}"
        for k in range(operations // 25)
    )
    return _work_item("uint x = id;", list(steps), "out[id] = x;")


def _loops(operations: int) -> str:
    """Loops of 50 operations, one after another."""
    mix = " ".join(f"x = (x + {k}) ^ (x >> {k}); x += i;" for k in range(1, 13))
    steps = (f"for (uint i = {k}; i < n; i++) {{ {mix} }}" for k in range(operations // 50))
    return _work_item("uint x = id, n = in[id];", list(steps), "out[id] = x;")


def _work_item(first: str, steps: Sequence[str], last: str) -> str:
    head = "kernel void grown(global const uint *restrict in, global uint *restrict out) {"
    return "\n    ".join([head, "uint id = get_global_id(0);", first, *steps, last]) + "\n}\n"


SHAPES: dict[str, Callable[[int], str]] = {
    "chain": _chain,
    "filter": _filter,
    "branches": _branches,
    "accesses": _accesses,
    "loops": _loops,
}


class Cost(NamedTuple):
    seconds: float
    """Of the processor, with those of the programs that the command runs."""
    bytes: int
    """The peak of the largest process."""


def measure(words: Sequence[str], cache: Path) -> Cost | None:
    """Of Python with these arguments, in a process of its own. None if it fails."""
    command, environment = [sys.executable, *words], {**os.environ, "NDPIPE_CACHE": str(cache)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    return None if status else Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10)


def growth(sizes: Sequence[int], costs: Sequence[float]) -> float:
    """What one more costs between the two larger sizes, over that between the two smaller.

    So whatever every size pays alike, such as starting Python, cannot hide a rise.
    """
    early = max(costs[1] - costs[0], _NOISE * costs[0]) / (sizes[1] - sizes[0])
    return (costs[2] - costs[1]) / (sizes[2] - sizes[1]) / early


def _rows(
    name: str, sizes: Sequence[int], cost_of: Callable[[int], Cost | None], record: Record
) -> str:
    """Prints them, and returns their verdict."""
    costs: list[Cost] = []
    for size in sizes:
        if (cost := cost_of(size)) is None:
            print(f"{name:14} ERROR", flush=True)
            return "ERROR"
        costs.append(cost)
        totals = f"{cost.seconds:.1f}", cost.bytes >> 20
        each = f"{cost.seconds / size * 1e6:.2f}", cost.bytes // size
        print(ROW.format(name, size, *totals, *each), flush=True)
    rises = [growth(sizes, column) for column in zip(*costs, strict=True)]
    verdict = "ok" if max(rises) <= STEEPEST else "MORE THAN LINEAR"
    print(ROW.format(name, "growth", *(f"{rise:.2f}" for rise in rises), "", verdict), flush=True)
    cells = {
        "Seconds": ", ".join(f"{cost.seconds:.1f}" for cost in costs),
        "Growth in time": f"{rises[0]:.2f}",
        "MiB": ", ".join(str(cost.bytes >> 20) for cost in costs),
        "Growth in memory": f"{rises[1]:.2f}",
    }
    record("growth", [name], cells)
    return verdict


def builds(shape: str, folder: Path, record: Record) -> str:
    def cost_of(operations: int) -> Cost | None:
        source = folder / f"{shape}.cl"
        source.write_text(SHAPES[shape](operations))
        return measure(["-c", _BUILD, str(source)], folder / f"empty-{shape}-{operations}")

    return _rows(shape, OPERATIONS, cost_of, record)


def runs(engine: str, folder: Path, seed: int, record: Record) -> str:
    def cost_of(items: int) -> Cost | None:
        launch = f"--global {items} a=2 x=random:{items} y=random:{items} --seed {seed}".split()
        command = ["-m", "ndpipe", "run", str(_SAXPY), "--engine", engine, "-o", str(folder)]
        return measure([*command, *launch], folder / "cache")

    cost_of(WORK_ITEMS[0] // 128)  # builds the simulator
    return _rows(engine, WORK_ITEMS, cost_of, record)


def table(seed: int, record: Record) -> list[str]:
    """Prints it, and returns the verdict of each shape and engine."""
    with tempfile.TemporaryDirectory(prefix="ndpipe-growth-") as temporary:
        print(ROW.format("build", "operations", "CPU s", "MiB", "µs each", "bytes each"))
        verdicts = [builds(shape, Path(temporary), record) for shape in SHAPES]
        print(ROW.format("run", "work-items", "CPU s", "MiB", "µs each", "bytes each"))
        return verdicts + [runs(engine, Path(temporary), seed, record) for engine in ENGINES]
