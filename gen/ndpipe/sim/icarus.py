"""Icarus Verilog, which needs no C++ compiler for each design and so starts far sooner."""

from __future__ import annotations

from pathlib import Path

from ndpipe import cache, progress, tools
from ndpipe.sim.setup import Setup

PATIENCE = 50_000


def command(setup: Setup, plugin: str | Path) -> list[str | Path]:
    """Compiles the design, unless it is in the cache. Gives what runs it with a VPI module."""
    sources = {"design.v": setup.verilog, "options": "+timescale+1ns/1ns\n"}
    flags = ["-g2012", "-f", "options", "-s", setup.top, "-o", "/dev/stdout", "design.v"]
    if setup.trace:
        dumper = f"{setup.top}__waves"
        sources["waves.v"] = (
            f'module {dumper}; initial begin $dumpfile("waves.{setup.trace}"); '
            f"$dumpvars(0, {setup.top}); end endmodule\n"
        )
        flags += ["-s", dumper, "waves.v"]

    def make(folder: Path) -> None:
        for name, text in sources.items():
            (folder / name).write_text(text, encoding="utf-8")
        with progress.task(f"Building the simulator of {setup.top}"):
            compiled = tools.run("iverilog", *flags, cwd=folder).stdout
        # Written from here, so that a full disk cannot leave part of it unnoticed.
        (folder / "design.vvp").write_text(compiled, encoding="utf-8")
        for name in sources:
            (folder / name).unlink()

    # The result names Icarus's own modules by their paths.
    key = [*sources.values(), *flags, tools.version("iverilog"), str(tools.path("iverilog"))]
    program = cache.cached("icarus", key, make) / "design.vvp"
    return [tools.path("vvp"), "-n", "-m", plugin, program, f"-{setup.trace or 'none'}"]
