"""Writes Yosys's ECP5 netlist, which nextpnr is given as JSON, as Verilog to simulate."""

import re
from pathlib import Path

from ndpipe import tools
from ndpipe.sim.setup import PROBE_WIRES

HARD_BLOCKS = ("DP16KD", "MULT18X18D")
FROM_YOSYS = ("LUT2", "LUT4", "CCU2C", "TRELLIS_FF", "TRELLIS_DPR16X4")


def as_verilog(module, top):
    """`module` is from the JSON. The text includes a model of every cell."""
    ports, cells = module["ports"], module["cells"].values()
    nets = {bit for cell in cells for bits in cell["connections"].values() for bit in bits}
    nets |= {bit for port in ports.values() for bit in port["bits"]}
    lines = [f"module {top}({', '.join(ports)});"]
    lines += [f"wire n{net};" for net in sorted(net for net in nets if isinstance(net, int))]
    for name, port in ports.items():
        lines.append(f"{port['direction']} [{len(port['bits']) - 1}:0] {name};")
        sides = (_joined(port["bits"]), name)
        lines.append("assign {} = {};".format(*sides[:: 1 if port["direction"] == "input" else -1]))
    # The harness looks for these, which only explain a hang, and which synthesis has dropped.
    lines += [f"wire [31:0] {wire} = 0;" for wire in PROBE_WIRES if "*" not in wire]
    lines += [_instance(cell, f"c{index}") for index, cell in enumerate(cells)]
    return "\n".join([*lines, "endmodule", *_models()])


def _joined(bits):
    """What Yosys leaves undefined is zero on the device."""
    names = (f"n{bit}" if isinstance(bit, int) else f"1'b{int(bit == '1')}" for bit in bits[::-1])
    return f"{{{', '.join(names)}}}"


def _instance(cell, name):
    parameters, connections = dict(cell["parameters"]), cell["connections"]
    if cell["type"] in HARD_BLOCKS:
        connections = _as_vectors(connections)
        rows = sorted((key for key in parameters if key.startswith("INITVAL_")), reverse=True)
        if rows:
            parameters["INITVAL"] = "".join(parameters.pop(key).zfill(320) for key in rows)
    settings = ", ".join(f".{key}({_constant(value)})" for key, value in parameters.items())
    pins = ", ".join(f".{pin}({_joined(bits)})" for pin, bits in connections.items())
    return f"{cell['type']} {f'#({settings})' * bool(settings)} {name} ({pins});"


def _as_vectors(connections):
    vectors = {}
    for pin in sorted(connections, key=lambda pin: (len(pin), pin)):
        vectors.setdefault(pin.rstrip("0123456789"), []).extend(connections[pin])
    return vectors


def _constant(value):
    if value.strip("01x"):
        return f'"{value.removesuffix(" ")}"'
    return f"{len(value)}'h{int(value.replace('x', '0'), 2):x}"


def _models():
    folder = tools.path("yosys").resolve().parents[1] / "share" / "yosys" / "lattice"
    text = (folder / "common_sim.vh").read_text() + (folder / "ccu2c_sim.vh").read_text()
    text = re.sub(r"\bspecify\b.*?\bendspecify\b", "", text, flags=re.DOTALL)
    for name in FROM_YOSYS:
        yield re.search(rf"^module {name}\b.*?^endmodule", text, re.DOTALL | re.MULTILINE)[0]
    yield Path(__file__).with_name("ecp5_hard_blocks.v").read_text()
