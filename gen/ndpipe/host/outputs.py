"""The files that a design turns into, written without harm to its inputs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ndpipe.errors import Error

if TYPE_CHECKING:
    from ndpipe.compiler import Compiled


def as_json(content: object) -> str:
    return json.dumps(content, indent=2) + "\n"


def design_files(compiled: Compiled, profile: dict[str, Any] | None = None) -> dict[str, str]:
    from ndpipe.report.integration import integration_files
    from ndpipe.report.page import read_sources, render

    area, sources = compiled.area, read_sources(compiled.program)
    return {
        f"{compiled.program.source.stem}.v": compiled.hardware().verilog,
        "manifest.json": as_json(compiled.manifest),
        "report.json": as_json(compiled.report),
        "area.json": as_json(area),
        "report.html": render(compiled.report, area, compiled.manifest, sources, profile),
        **integration_files(compiled.manifest, compiled.program.source.stem),
    }


def protect(targets: Iterable[Path], *, inputs: Sequence[Path]) -> None:
    """Refuses to go on if a target is an input, by whatever name or link."""
    for target in targets:
        for source in inputs:
            with suppress(OSError):  # a file that does not exist is nobody's input
                if target.samefile(source):
                    raise Error(
                        f"writing {target} would overwrite the input {source}\n"
                        "Send the output somewhere else, or use a copy of the input."
                    )


def write(
    directory: Path, files: Mapping[str, str | bytes], *, inputs: Sequence[Path]
) -> list[Path]:
    from ndpipe.files import write_all

    paths = [directory / name for name in files]
    protect(paths, inputs=inputs)
    write_all(directory, files)
    return paths
