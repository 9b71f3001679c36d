"""Programs that ndpipe fetches for itself and keeps in the user's cache."""

from __future__ import annotations

import json
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from ndpipe import cache, progress
from ndpipe.errors import ToolError
from ndpipe.tools.catalog import Group

_FETCH = Path(__file__).with_name("fetch.py")
_ALTERNATIVE = "install the programs yourself and set NDPIPE_TOOLS=path"


def directory() -> Path:
    """Where fetched programs are kept. It is apart from NDPIPE_CACHE, which is cheap to lose."""
    setting = os.environ.get("NDPIPE_TOOLS_DIR")
    return Path(setting).expanduser().absolute() if setting else cache.user_directory() / "tools"


def prefix(group: Group) -> Path:
    """The group's folder. Other pins get another, so versions of ndpipe can share a cache."""
    pins = cache.digest([platform.machine(), *group.packages, *group.omit])
    return directory() / f"{group.name}-{pins[:8]}"


def installed(group: Group) -> bool:
    return os.path.exists(_marker(group))


def ensure(group: Group) -> Path:
    """The group's folder, fetched now if it is not complete."""
    if not installed(group):
        _fetch(group)
    return prefix(group)


def _marker(group: Group) -> Path:
    return prefix(group) / ".complete"


def _fetch(group: Group) -> None:
    if sys.platform != "linux":
        raise ToolError(f"ndpipe fetches {group.title} only on Linux; {_ALTERNATIVE}")
    request = {
        "prefix": str(prefix(group)),
        "marker": str(_marker(group)),
        "specs": group.packages,
        "omit": group.omit,
    }
    command = [sys.executable, "-P", str(_FETCH), json.dumps(request)]
    with (
        progress.task(f"Fetching {group.title}") as task,
        tempfile.TemporaryFile("w+", errors="replace") as complaints,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=complaints, text=True) as child,
    ):
        try:
            for line in child.stdout or ():
                done, total = line.split()
                task.update(int(done), int(total))
            child.wait()
        finally:
            child.kill()
        if not installed(group):
            complaints.seek(0)
            reason = complaints.read().strip() or f"it stopped with status {child.returncode}"
            raise ToolError(
                f"cannot fetch {group.title} from conda-forge into {directory()}: {reason}\n"
                "Check the network and try again, choose another folder with NDPIPE_TOOLS_DIR, "
                f"or {_ALTERNATIVE}."
            )
