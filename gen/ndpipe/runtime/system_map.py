"""What a board's bitstream says of itself, in a ROM at a fixed address.

So a host needs only the link: it finds there which design the board holds, where its parts are, and
how to start its DRAM.
"""

from __future__ import annotations

import hashlib
import json
import struct
import zlib
from dataclasses import asdict, dataclass

from ndpipe.errors import RunError
from ndpipe.runtime.link import Link
from ndpipe.runtime.manifest import check_format, typed

FORMAT = 1
ADDRESS, BYTES = 0xB000_0000, 2048
_MAGIC = b"ndpi"


@dataclass(frozen=True, kw_only=True)
class Levelling:
    """The registers with which LiteDRAM's ECP5 PHY shifts the reads of each byte lane."""

    lanes: int
    bitslips: int
    delays: int
    select: int
    reset_delay: int
    next_delay: int
    reset_bitslip: int
    next_bitslip: int
    clear_bursts: int
    seen_bursts: int


@dataclass(frozen=True, kw_only=True)
class SystemMap:
    format: int = FORMAT
    board: str
    top: str
    design_id: str
    clock_mhz: float
    """The core's."""
    core: int
    """The address of the design's registers."""
    core_reset: int
    interrupt: int
    memory: int
    memory_bytes: int
    dram_start: tuple[tuple[int, int, int], ...]
    """The writes that start the DRAM: an address, a value, and the microseconds to wait after."""
    levelling: Levelling | None = None

    def as_words(self) -> list[int]:
        packed = zlib.compress(json.dumps(asdict(self)).encode(), 9)
        content = (_MAGIC + struct.pack("<I", len(packed)) + packed).ljust(BYTES, b"\0")
        return list(struct.unpack(f"<{BYTES // 4}I", content))

    @staticmethod
    def read(link: Link) -> SystemMap:
        where = f"the board at {link.wire.name}"
        magic, size = struct.unpack("<4sI", link.read(ADDRESS, 2))
        if magic != _MAGIC or size > BYTES - 8:
            raise RunError(f"{where} holds no bitstream of ndpipe's")
        content = json.loads(zlib.decompress(link.read(ADDRESS + 8, -(-size // 4))[:size]))
        check_format(content, FORMAT, f"the bitstream of {where}")
        return typed(SystemMap, content, f"the bitstream of {where}")


def design_id(verilog: str) -> str:
    return hashlib.sha256(verilog.encode()).hexdigest()[:16]
