"""The files that put a design into a system, made from its manifest alone."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ndpipe.report.integration.fusesoc import FILE_NAME, core_file
from ndpipe.report.integration.header import header


def integration_files(manifest: Mapping[str, Any], stem: str) -> dict[str, str]:
    """The text of each file that goes beside STEM.v, by its name."""
    # Not STEM.h, which is what the kernel's own header is likely to be called.
    files = {f"{stem}_driver.h": header(manifest)}
    if FILE_NAME.fullmatch(stem):
        files[f"{stem}.core"] = core_file(manifest, f"{stem}.v")
    return files
