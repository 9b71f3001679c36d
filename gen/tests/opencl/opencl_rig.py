import os
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[3] / "examples"
EXEC = (sys.executable, "-m", "ndpipe", "exec")


def execute(*words, status=0, cwd=None, env=None, timeout=200):
    """Runs `ndpipe exec`, whose own options come first among the words."""
    variables = {**os.environ, "PYOPENCL_NO_CACHE": "1", **(env or {})}
    ran = subprocess.run(
        [*EXEC, *words], cwd=cwd, env=variables, capture_output=True, text=True, timeout=timeout
    )
    assert ran.returncode == status, ran.stdout + ran.stderr
    return ran


def compiled(source, folder, compiler="cc"):
    """As a makefile that was written for Intel's SDK would do it."""
    flags = "-Wall -Werror $(aocl compile-config) $(aocl link-config)"
    execute("--", "sh", "-c", f'{compiler} {flags} "$0" -o host', source, cwd=folder)
    return folder / "host"
