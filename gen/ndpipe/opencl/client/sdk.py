"""The folder that holds the library, `ndpipe.icd`, and the stand-ins for `aoc` and `aocl`."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ndpipe import cache, tools
from ndpipe.errors import Error
from ndpipe.files import write_all
from ndpipe.opencl.client import library
from ndpipe.tools import managed

ICD = "ndpipe.icd"
_OWN_HEADERS = Path(__file__).with_name("include")
_ROOTS = ("INTELFPGAOCLSDKROOT", "ALTERAOCLSDKROOT")


@dataclass(frozen=True)
class Sdk:
    folder: Path
    includes: tuple[Path, ...]
    """Ours come first, since some of them add to those of Khronos."""
    libraries: tuple[Path, ...]
    """Where the loader is, unless it is the system's."""

    @property
    def icd(self) -> Path:
        return self.folder / "vendors" / ICD

    def environment(self, variables: Mapping[str, str]) -> dict[str, str]:
        """In which ndpipe is the only platform, and compilers find OpenCL with no flags."""
        result = dict(variables) | dict.fromkeys(_ROOTS, str(self.folder))
        result["OCL_ICD_VENDORS"] = str(self.icd.parent)
        result.pop("OCL_ICD_FILENAMES", None)
        result.setdefault("PATH", os.defpath)
        searched = {
            "PATH": [self.folder / "bin"],
            "CPATH": self.includes,
            "LIBRARY_PATH": self.libraries,
            "LD_LIBRARY_PATH": self.libraries,
            "CMAKE_PREFIX_PATH": [each.parent for each in self.libraries],
            "PKG_CONFIG_PATH": [each / "pkgconfig" for each in self.libraries],
        }
        for name, folders in searched.items():
            if paths := [*map(str, folders), *filter(None, [result.get(name)])]:
                result[name] = os.pathsep.join(paths)
        return result


def prepare() -> Sdk:
    """Brings the folder up to date. Its path depends only on which Python runs ndpipe."""
    name = f"platform-{cache.digest([_script('')])[:8]}"
    fetched = tools.opencl()
    sdk = Sdk(managed.directory() / name, (_OWN_HEADERS, *fetched.includes), fetched.libraries)
    files = {
        f"lib/{library.NAME}": library.build().read_bytes(),
        f"lib/{library.NAME}.server": _script("ndpipe.opencl.server"),
        "bin/aoc": _script("ndpipe.cli.aoc", "aoc"),
        "bin/aocl": _script("ndpipe.cli.aoc", "aocl"),
        f"vendors/{ICD}": os.fsencode(sdk.folder / "lib" / library.NAME) + b"\n",
    }
    if stale := {name: data for name, data in files.items() if not _holds(sdk.folder / name, data)}:
        write_all(sdk.folder, stale, executable=True)
    return sdk


def install(sdk: Sdk) -> Path:
    """Registers the platform where loaders look when nothing tells them otherwise."""
    vendors = Path(os.environ.get("OPENCL_VENDOR_PATH") or "/etc/OpenCL/vendors")
    try:
        write_all(vendors, {ICD: sdk.icd.read_bytes()})
    except Error as error:
        command = shlex.join(["sudo", "install", "-D", "-m644", str(sdk.icd), str(vendors / ICD)])
        hint = f"Run `{command}`, or set OCL_ICD_VENDORS to the path that `ndpipe icd` prints."
        raise Error(f"{error}\n{hint}") from None
    return vendors / ICD


def _script(module: str, *arguments: str) -> bytes:
    """Runs our Python as it is set up now, whichever Python the host program is set up for."""
    search = [os.path.abspath(each) for each in os.environ.get("PYTHONPATH", "").split(":") if each]
    lines = [
        "#!/bin/sh",
        "unset PYTHONHOME PYTHONINSPECT LD_PRELOAD",
        f"export PYTHONPATH={shlex.quote(':'.join(search))}",
        f'exec {shlex.join([sys.executable, "-P", "-m", module, *arguments])} "$@"\n',
    ]
    return os.fsencode("\n".join(lines))


def _holds(file: Path, data: bytes) -> bool:
    with suppress(OSError):
        return file.read_bytes() == data and os.access(file, os.X_OK)
    return False
