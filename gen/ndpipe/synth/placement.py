"""Places a compiled design, and tells the result in terms of its source."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ndpipe.synth import nextpnr, yosys
from ndpipe.synth.settings import DoesNotFit, Placing
from ndpipe.target import DEVICES, RESOURCES

if TYPE_CHECKING:
    from ndpipe.compiler import Compiled

_LARGEST_PARTS = 5


def place(compiled: Compiled, placing: Placing) -> dict[str, Any]:
    """The content of `synth.json`, with Fmax. To miss the clock is no error."""
    from ndpipe.synth.critical_path import by_owner
    from ndpipe.verilog.drivers import Drivers

    verilog, top, clock = compiled.hardware().verilog, compiled.top, compiled.options.clock
    capacity, family = DEVICES[placing.device].capacity, DEVICES[placing.device].family.name
    counts = yosys.synthesize(verilog, top, family)
    if any(counts[resource] > capacity[resource] for resource in RESOURCES):
        raise DoesNotFit(_why_not(compiled, placing.device, counts))
    outcome = nextpnr.place_and_route(verilog, top, placing, clock)
    if outcome.timing is None:
        raise DoesNotFit(_why_not(compiled, placing.device, outcome.used))
    module = json.loads(yosys.netlist(verilog, top, family))["modules"][top]
    path = by_owner(outcome.timing.path, module, Drivers(compiled.outlines, top))
    return counts | {
        "fmax_mhz": round(outcome.timing.fmax_mhz, 2),
        "placement": {
            **asdict(placing),
            "clock_mhz": clock,
            "used": outcome.used,
            "capacity": dict(capacity),
            "critical_path": path,
        },
    }


def _why_not(compiled: Compiled, device: str, used: Mapping[str, int]) -> str:
    """What there is too little of, and the parts of the design that take the most of it."""
    capacity = DEVICES[device].capacity
    lines = [f"{compiled.top} does not fit the {device}"]
    short = [resource for resource in RESOURCES if used[resource] > capacity[resource]]
    if not short:  # cells must share slices and control signals, so not every site can be used
        short = [max(RESOURCES, key=lambda resource: used[resource] / capacity[resource])]
        lines[0] += ": the placer found no legal place for every cell"
    for resource in short:
        lines.append(
            f"{RESOURCES[resource]}: it needs {used[resource]:,}, and there are "
            f"{capacity[resource]:,}. The largest parts, by estimate:"
        )
        largest = _by_part(compiled, resource).most_common(_LARGEST_PARTS)
        lines += [f"{amount:10,}  {part}" for part, amount in largest]
    for name, other in DEVICES.items():
        larger = (
            other.family is DEVICES[device].family and other.capacity["luts"] > capacity["luts"]
        )
        if larger and all(used[resource] <= other.capacity[resource] for resource in RESOURCES):
            return "\n".join([*lines, f"Try --device {name}."])
    return "\n".join([*lines, "`ndpipe build` writes report.html, with the area of every line."])


def _by_part(compiled: Compiled, resource: str) -> Counter[str]:
    kernels = compiled.program.kernels
    amounts = Counter[str]()
    for part in compiled.area["parts"]:
        name = part["owner"]
        if part["kernel"] and part["line"]:
            file = part.get("file") or Path(kernels[part["kernel"]].location.file).name
            name = f"{file}:{part['line']}: {name}, in {part['kernel']}"
        amounts[name] += part[resource]
    return +amounts
