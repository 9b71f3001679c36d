"""The `ndpipe` command. Every way of ending is turned into a message and a status here."""

from __future__ import annotations

import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence

from ndpipe.cli import commands, run, sweep
from ndpipe.cli.parser import parse
from ndpipe.errors import Error, OptionError
from ndpipe.host.launch import NdpipeWarning

FAULT = 1
USAGE = 2

_COMMANDS = {
    "build": commands.build,
    "run": run.run,
    "synth": commands.synth,
    "sweep": sweep.sweep,
    "tools": commands.show_tools,
}


def main(argv: Sequence[str] | None = None) -> int:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", NdpipeWarning)
            warnings.showwarning = show_warning
            args = parse(sys.argv[1:] if argv is None else argv)
            _COMMANDS[args.command](args)
        sys.stdout.flush()
    except SystemExit as stop:  # --help and --version
        return int(stop.code or 0)
    except OptionError as error:
        return _fail(str(error), USAGE)
    except Error as error:
        return _fail(str(error), FAULT)
    except KeyboardInterrupt:
        print("ndpipe: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader has gone. Python's last flush must not find the pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAULT
    except MemoryError:
        return _fail("out of memory", FAULT)
    except Exception as error:
        if os.environ.get("NDPIPE_TRACEBACK"):
            raise
        return _fail(
            f"unexpected {type(error).__name__}: {error}\n"
            "This may be a bug in ndpipe. Set NDPIPE_TRACEBACK=1 to see where it happened.",
            FAULT,
        )
    return 0


def _fail(message: str, status: int) -> int:
    about_source = re.search(r"^\S.*: (fatal )?error: ", message, re.MULTILINE)
    print(message if about_source else f"ndpipe: error: {message}", file=sys.stderr)
    return status


def show_warning(message: object, *where: object, **rest: object) -> None:
    print(f"ndpipe: warning: {message}", file=sys.stderr)
