"""The share of the `ddr` memory's peak that 1 to 4 arrays read and 0 to 2 written reach."""

from __future__ import annotations

from itertools import product
from pathlib import Path

import numpy as np
from cases import Rng
from results import Record

import ndpipe

SOURCE = Path(__file__).with_name("streams.cl")
BEAT_WORDS = 16
OFFSETS = (0, 1, 15)
"""In words. All arrays share one, so they stay in the same DRAM bank, which is the worst case."""
TARGET = 0.80
ROW = "{:>4} {:>7}" + " {:>9}" * len(OFFSETS) + "  {}"


def build(reads: int, writes: int) -> ndpipe.Design:
    return ndpipe.build(SOURCE, [f"-DREADS={reads}", f"-DWRITES={writes}", "--bus-bits=512"])


def cycles(
    device: ndpipe.Device, rng: Rng, reads: int, writes: int, *, offset: int, beats: int
) -> int | None:
    """To stream `beats` of each array. None if the result is wrong."""
    n = beats * BEAT_WORDS
    inputs = [rng.integers(0, 1 << 29, offset + n, np.uint32) for _ in range(4)]
    outputs = [np.zeros(offset + n, np.uint32) for _ in range(2)]
    expected = np.zeros_like(outputs)
    total = np.add.reduce([array[offset:] for array in inputs[:reads]], dtype=np.uint32)
    expected[:writes, offset:] = np.array([total, ~total])[:writes]
    result = device.run(ndpipe.Launch("streams", [*inputs, *outputs, offset], (n,), (256,)))
    return result.cycles if np.array_equal(outputs, expected) else None


def measure(rng: Rng, reads: int, writes: int, beats: int = 16384) -> list[float | None]:
    """For each offset, the beats of useful data a cycle. The peak is 1."""
    with build(reads, writes).open(memory="ddr") as device:
        counts = [cycles(device, rng, reads, writes, offset=k, beats=beats) for k in OFFSETS]
    return [count and (reads + writes) * beats / count for count in counts]


def verdict(shares: list[float | None]) -> str:
    if None in shares:
        return "WRONG RESULT"
    return "ok" if min(filter(None, shares)) >= TARGET else "MISSED TARGET"


def table(seed: int, record: Record) -> list[str]:
    """Prints it, and returns each row's verdict."""
    print(ROW.format("read", "written", *(f"offset {k}" for k in OFFSETS), "verdict"), flush=True)
    verdicts: list[str] = []
    for reads, writes in product(range(1, 5), range(3)):
        shares = measure(np.random.default_rng(seed), reads, writes)
        verdicts.append(verdict(shares))
        cells = [f"{share:.1%}" if share else "-" for share in shares]
        if all(shares):
            headings = (f"Offset {k}" for k in OFFSETS)
            record("streams", [str(reads), str(writes)], dict(zip(headings, cells, strict=True)))
        print(ROW.format(reads, writes, *cells, verdicts[-1]), flush=True)
    return verdicts
