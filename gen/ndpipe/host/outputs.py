"""Writing files without harm to the inputs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ndpipe.errors import Error


def as_json(content: object) -> str:
    return json.dumps(content, indent=2) + "\n"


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
