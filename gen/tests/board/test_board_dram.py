"""Read levelling and the DRAM's test, against a stand-in for the ECP5's PHY."""

from collections import defaultdict
from types import SimpleNamespace

import pytest

from ndpipe import RunError
from ndpipe.runtime import dram
from ndpipe.runtime.system_map import Levelling, SystemMap

REGISTERS = ("select", "reset_delay", "next_delay", "reset_bitslip", "next_bitslip")
REGISTERS += ("clear_bursts", "seen_bursts")
PHY = Levelling(lanes=2, bitslips=4, delays=8, **{name: k for k, name in enumerate(REGISTERS)})
SYSTEM = SystemMap(
    **{"board": "b", "top": "k", "design_id": "", "clock_mhz": 1, "dram_start": ()},
    **{"core": 0, "core_reset": 0, "interrupt": 0, "memory": 0, "memory_bytes": 1 << 20},
    levelling=PHY,
)


class Board:
    """A lane reads junk outside its `windows`, which are pairs of a bitslip and a delay."""

    wire = SimpleNamespace(name="a test")

    def __init__(self, windows, address_mask=-1):
        self.windows, self.settings = windows, [[3, 3], [3, 3]]
        self._selected, self._memory, self._mask = 0, defaultdict(int), address_mask

    def write32(self, register, value):
        name = REGISTERS[register]
        self._selected = value if name == "select" else self._selected
        for lane, setting in enumerate(self.settings):
            if self._selected >> lane & 1 and name.startswith(("reset", "next")):
                index = name.endswith("delay")
                setting[index] = 0 if name.startswith("reset") else setting[index] + 1

    def read32(self, register):
        return 0b11

    def write(self, address, data):
        self._memory |= {address + k & self._mask: byte for k, byte in enumerate(data)}

    def read(self, address, words):
        assert not self._selected, "a selected lane is paused"
        right = [tuple(self.settings[lane]) in self.windows[lane] for lane in range(2)]
        stored = (self._memory[address + k & self._mask] for k in range(4 * words))
        return bytes(byte if right[k % 2] else byte ^ 1 for k, byte in enumerate(stored))


def test_each_lane_ends_in_the_middle_of_its_widest_window():
    board = Board([{(0, 6), (0, 7), (1, 0), (2, 1), (2, 2), (2, 3)}, {(1, 4)}])
    dram.start(board, SYSTEM)
    assert board.settings == [[2, 2], [1, 4]]


def test_a_bad_dram_is_named():
    with pytest.raises(RunError, match="no delay suits its byte lane 1"):
        dram.start(Board([{(0, 0)}, set()]), SYSTEM)
    with pytest.raises(RunError, match="fails its test"):
        dram.start(Board([{(0, 0)}] * 2, address_mask=~(1 << 19)), SYSTEM)
