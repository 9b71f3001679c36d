"""Scripts for puppet.v, and the log of what happened on its bus."""

import struct
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from ndpipe.job import Buffer, Job, NDRange
from ndpipe.runtime.manifest import Manifest
from ndpipe.sim import ENGINES, open_engine

ONE_ITEM = NDRange(1, (1, 1, 1), (1, 1, 1), (0, 0, 0))
BASE = 0x10000
CHANNELS = ("ar", "aw", "w", "r", "b")
HABITS = ("drop_ar", "drop_aw", "drop_w", "wobble_ar", "wobble_aw", "wobble_w")
HABITS += ("hasty", "forgiving")
"""The player's, in the order of their bits. It withdraws or changes a stalled offer, is done
before its writes are answered, or keeps a read error out of its status."""
QUIRKS = ("chatting", "dropping", "wobbling", "gushing")
"""The timer's, likewise. It counts channel transfers for ever; or the stream `b` withdraws a
stalled offer, changes it, or never stops."""
WIDTHS = {"a": 3, "b": 3, "c": 3, "d": 3, "e": 13, "f": 13}
"""The bytes of an element of each stream."""
FLICKERING_PROBE = 69
"""Probe 0 is set while the player is busy, 1 and 2 while the timer is, and this now and then."""
WIDE = {"bus": 512, "address": 64, "id_bits": 12}

EVERY_ENGINE = pytest.mark.parametrize("engine", ENGINES)
BOTH_SIMULATORS = pytest.mark.parametrize("engine", ["verilator", "cocotb-icarus"])


def opened(
    engine="verilator",
    *,
    bus=32,
    address=32,
    id_bits=3,
    valid_in_reset=0,
    edit=str,
    masters=("m_axi_gmem",),
    **options,
):
    """An engine that runs the puppet, for a `with` block. `edit` may change its Verilog."""
    macros = {"BUS": bus, "ADDRESS": address, "ID": id_bits, "VALID_IN_RESET": valid_in_reset}
    verilog = "".join(f"`define {name} {value}\n" for name, value in macros.items())
    verilog += Path(__file__).with_suffix(".v").read_text()
    manifest = {
        "format": 1,
        "top": "puppet",
        "bus_bits": bus,
        "address_bits": address,
        "masters": masters,
        "streams": [_stream(id, "in" if id in "ace" else "out") for id in WIDTHS],
        "kernels": {
            "pipes": {"kind": "autorun", "args": [], "registers": {}},
            "player": _kernel(0, counts=(80, 20), ar=(128, 640), aw=(768, 640), w=(1408, 1280)),
            "timer": _kernel(4096, length=(80, 4), mood=(84, 4)),
        },
    }
    if engine.startswith("cocotb"):
        # Registers take long to write there, so scripts are kept to eight items a channel.
        for argument in manifest["kernels"]["player"]["args"][1:]:
            argument["size"] = 160
    typed = Manifest.from_json(manifest)
    return closing(open_engine(engine, verilog=edit(verilog), manifest=typed, **options))


def _kernel(base, **args):
    return {
        "base": base,
        "kind": "task",
        "registers": {"status": 68, "cycles": 72},
        "args": [
            {"name": name, "kind": "value", "type": "Script", "offset": at, "size": size}
            for name, (at, size) in args.items()
        ],
    }


def _stream(id, direction):
    port = f"{'s' if direction == 'in' else 'm'}_axis_{id}"
    return {
        "id": id,
        "port": port,
        "direction": direction,
        "bytes": WIDTHS[id],
        "type": "Bytes",
        "scalar": None,
    }


def words(name="x", count=64, address=BASE):
    """A buffer whose 32-bit words hold their own index."""
    return Buffer(name, address, np.arange(count, dtype="<u4").view(np.uint8))


def timer(cycles, *, moving=True, retiring=False, quirk=None, background=False):
    """A job that lasts `cycles`, or for ever if that is 0."""
    mood = moving | retiring << 1 | (4 << QUIRKS.index(quirk) if quirk else 0)
    args = struct.pack("<I", cycles), struct.pack("<I", mood)
    return Job("timer", ONE_ITEM, args, (), background)


class Transfer(NamedTuple):
    cycle: int
    id: int
    last: bool
    error: bool
    data: int
    """The top word of a read beat."""


@dataclass
class Script:
    """What the player offers. `at` is the first cycle, from the start, of an offer."""

    bus: int = 32
    habit: str | None = None
    hold: int = 0
    """R and B are refused until this cycle."""
    ar: list = field(default_factory=list)
    aw: list = field(default_factory=list)
    w: list = field(default_factory=list)

    def read(self, address, beats=1, **options):
        self.ar.append(self._address(address, beats, **options))
        return self

    def write(self, address, values, *, strobes=None, lasts=None, data_at=0, **options):
        """Each value is a beat's word, repeated across the bus."""
        self.aw.append(self._address(address, len(values), **options))
        strobes = (1 << self.bus // 8) - 1 if strobes is None else strobes
        lasts = lasts or [0] * (len(values) - 1) + [1]
        for value, last in zip(values, lasts, strict=True):
            self.w.append(struct.pack("<IIQI", data_at, last, strobes, value))
        return self

    def _address(self, address, beats, *, at=0, id=0, size=None, burst=1):
        size = (self.bus // 8).bit_length() - 1 if size is None else size
        return struct.pack("<IIQI", at, beats - 1 | size << 8 | burst << 11, address, id)

    def job(self, *buffers, background=False):
        habits = 1 << HABITS.index(self.habit) if self.habit else 0
        lists = (self.ar, self.aw, self.w)
        counts = struct.pack("<5I", *map(len, lists), habits, self.hold)
        return Job("player", ONE_ITEM, (counts, *map(b"".join, lists)), buffers, background)

    def play(self, engine, *buffers):
        """Runs the script; gives the transfers of each channel."""
        run(engine, self.job(*buffers))
        return SimpleNamespace(**{name: _log(engine, at) for at, name in enumerate(CHANNELS)})


def run(engine, job):
    engine.start([job])
    return engine.wait(job)


def _log(engine, channel):
    read = engine.transport.read32
    transfers = []
    for index in range(read(0x4000 + 4 * channel)):
        entry = 0x8000 + 4096 * channel + 16 * index
        cycle, id, flags, data = (read(entry + at) for at in (0, 4, 8, 12))
        transfers.append(Transfer(cycle, id, bool(flags & 1), bool(flags & 4), data))
    return transfers
