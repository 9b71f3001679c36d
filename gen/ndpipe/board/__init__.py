"""A design in a LiteX system: on a board, or in a simulation of one.

`core` joins a design to any system, `bridge` is the board's end of the host's link, and `system`
adds both to a board. `bitstream` and `simulation` build that. All of them need the extra `litex`.
"""

from __future__ import annotations

from importlib.util import find_spec

from ndpipe.errors import ToolError

_PACKAGES = ("migen", "litex", "litedram")
_BOARD_PACKAGES = ("litex_boards", "liteeth", "litespi")


def require_litex(*, boards: bool = False) -> None:
    wanted = _PACKAGES + _BOARD_PACKAGES * boards
    if missing := [package for package in wanted if not find_spec(package)]:
        raise ToolError(f"{', '.join(missing)}: not installed\nInstall the extra ndpipe[litex].")
