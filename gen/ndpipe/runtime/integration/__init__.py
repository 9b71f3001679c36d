"""The files that put a design into a system, made from its manifest alone."""

from __future__ import annotations

from ndpipe.runtime.integration.fusesoc import FILE_NAME, core_file
from ndpipe.runtime.integration.header import header
from ndpipe.runtime.integration.vendors import quartus_files, vivado_files
from ndpipe.runtime.manifest import Manifest

_VENDORS = {"xilinx": vivado_files, "intel": quartus_files}


def integration_files(manifest: Manifest, stem: str) -> dict[str, str]:
    """The text of each file that goes beside STEM.v, by its name."""
    # Not STEM.h, which is what the kernel's own header is likely to be called.
    files = {f"{stem}_driver.h": header(manifest)}
    if FILE_NAME.fullmatch(stem):
        files[f"{stem}.core"] = core_file(manifest, f"{stem}.v")
        if vendor := _VENDORS.get(manifest.family):
            files |= vendor(manifest, stem)
    return files
