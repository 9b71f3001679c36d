"""Places a compiled design, and tells the result in terms of its source."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ndpipe.synth import nextpnr, yosys
from ndpipe.synth.settings import DoesNotFit, Placing
from ndpipe.target import DEVICES, RESOURCES

if TYPE_CHECKING:
    from ndpipe.compiler import Compiled


def place(compiled: Compiled, placing: Placing) -> dict[str, Any]:
    """The content of `synth.json`, with Fmax. To miss the clock is no error."""
    from ndpipe.synth.critical_path import by_owner
    from ndpipe.verilog.drivers import Drivers

    verilog, top, clock = compiled.hardware().verilog, compiled.top, compiled.options.clock
    capacity, family = DEVICES[placing.device].capacity, DEVICES[placing.device].family.name
    counts = yosys.synthesize(verilog, top, family)
    if any(counts[resource] > capacity[resource] for resource in RESOURCES):
        raise DoesNotFit(why_not(compiled, placing.device, counts))
    outcome = nextpnr.place_and_route(verilog, top, placing, clock)
    if outcome.timing is None:
        raise DoesNotFit(why_not(compiled, placing.device, outcome.used))
    module = json.loads(yosys.netlist(verilog, top, family))["modules"][top]
    path = by_owner(outcome.timing.path, module, Drivers(compiled.outlines, top))
    return counts | {
        "fmax_mhz": round(outcome.timing.fmax_mhz, 2),
        "placement": {
            **asdict(placing),
            "clock_mhz": clock,
            "placer": outcome.timing.placer,
            "used": outcome.used,
            "capacity": dict(capacity),
            "critical_path": path,
        },
    }


def why_not(compiled: Compiled, name: str, used: Mapping[str, int], advice: str = "") -> str:
    """What there is too little of, and the parts of the design that take the most of it."""
    from ndpipe.report.fit import larger_device, shortage

    device, verdict = DEVICES[name], f"{compiled.top} does not fit the {name}"
    short = [resource for resource in RESOURCES if used[resource] > device.capacity[resource]]
    if not short:  # cells must share slices and control signals, so not every site can be used
        short = [max(RESOURCES, key=lambda resource: used[resource] / device.capacity[resource])]
        verdict += ": the placer found no legal place for every cell"
    there = {resource: device.capacity[resource] for resource in short}
    parts = shortage(compiled.area, used, there, compiled.files)
    return "\n".join([verdict, *parts, advice or larger_device(device, used)])
