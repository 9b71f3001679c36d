"""Chooses the private arrays that go to the scratch area, and lays them out there.

The choice needs an improved kernel, in which the arrays that need no RAM have gone. The kernel is
then lowered again, as an on-chip load has lost the condition that a global one must have.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ndpipe.errors import SourceError
from ndpipe.frontend.llvm import Space
from ndpipe.frontend.program import Scratch, SpilledArray
from ndpipe.ir import Access, Kernel, Memory, gathers_group, memories_in, walk
from ndpipe.ir.scratch import affordable_copies
from ndpipe.options import BuildOptions, Limits

_AUTO_SHARE = 0.62
"""Of the device's RAM, beyond which `auto` spills one array."""
_SLOWDOWN, _FEW_BLOCKS = 32, 2
"""A kernel that may be this slow spills all arrays but the smallest."""
_TILE_ITEMS = 64
"""A word of 32 bits from each makes a burst of 16 beats on the default bus."""


def plan_scratch(lowered: Kernel, improved: Kernel, options: BuildOptions) -> Scratch | None:
    """None if every array stays on the chip."""
    words, merged = _words(lowered), _words(improved)
    held = _held_across_barriers(improved)
    # A memory that a pass has made, such as a delay line, is no array of the source.
    chosen = [
        (memory, reason)
        for memory in _private(improved)
        if memory.number in words and (reason := _reason(improved, memory, held, options))
    ]
    if not chosen:
        return None
    # With the widest words first, every array is aligned and nothing lies between them.
    chosen.sort(key=lambda pair: -max(words[pair[0].number]))
    arrays: list[SpilledArray] = []
    end = 0
    for memory, reason in chosen:
        sizes = words[memory.number]
        size = memory.size + -memory.size % max(sizes)
        # Neighbouring words that one access can move must stay together.
        word = max(sizes) if len(sizes | merged[memory.number]) == 1 else None
        array = SpilledArray(memory.number, memory.name, memory.location, size, end, word, reason)
        arrays.append(array)
        end += size
    alignment = max(words[arrays[0].number])
    end += -end % alignment
    return Scratch(tuple(arrays), end, alignment, options.address_bits, _tile(improved, end))


def check_on_chip(kernel: Kernel, limits: Limits) -> None:
    """Refuses a private array that has stayed on the chip and is too large for any."""
    for memory in (memory for memory in _private(kernel) if memory.size > limits.array_bytes):
        hint = "Keep it in a __global buffer"
        if kernel.signature.kind != "autorun":
            hint += ", or let it spill with --private-memory=global"
        raise SourceError.at(
            memory.location,
            f"'{memory.name}' needs {memory.size} bytes of on-chip memory: "
            + limits.allows("array_bytes"),
            f"{hint}.",
        )


def _words(kernel: Kernel) -> dict[int, set[int]]:
    """The sizes of the accesses to each on-chip memory, by its number."""
    words: dict[int, set[int]] = defaultdict(set)
    for op in walk(kernel.body):
        if isinstance(op, Access) and op.memory:
            words[op.memory.number].add(op.bytes)
    return words


def _tile(kernel: Kernel, bytes_per_item: int) -> int:
    if kernel.single:
        return 1
    signature = kernel.signature
    most = min(max(_TILE_ITEMS // signature.simd, 1), affordable_copies(signature, bytes_per_item))
    return 1 << most.bit_length() - 1


def _private(kernel: Kernel) -> Iterator[Memory]:
    """One for each array, however many SIMD lanes have their own."""
    memories = {m.number: m for m in memories_in(kernel.body) if m.space is Space.PRIVATE}
    return (memories[number] for number in sorted(memories))


def _reason(kernel: Kernel, memory: Memory, held: set[int], options: BuildOptions) -> str | None:
    # An autorun kernel has no register in which to be given a scratch area.
    if options.private_memory == "on-chip" or kernel.signature.kind == "autorun":
        return None
    if options.private_memory == "global":
        return "--private-memory=global asks for it"
    needed = memory.size * _fewest_copies(kernel, held=memory.number in held)
    device, short = options.target.device, options.slowdown(kernel.signature.name) >= _SLOWDOWN
    blocks = _FEW_BLOCKS if short else int(_AUTO_SHARE * device.capacity["block_rams"])
    limit = blocks * device.family.block_ram.bits // 8
    if memory.attributes or needed <= limit:
        return None
    return f"it would take {needed} bytes of RAM or more, and the limit is {limit}"


def _held_across_barriers(kernel: Kernel) -> set[int]:
    """The numbers of the memories that are in use while a group gathers."""
    gatherings = 0
    before_first_use: dict[int, int] = {}
    held: set[int] = set()
    for op in kernel.body:
        before, gatherings = gatherings, gatherings + gathers_group(op)
        for memory in memories_in([op]):
            if before_first_use.setdefault(memory.number, before) < gatherings:
                held.add(memory.number)
    return held


def _fewest_copies(kernel: Kernel, *, held: bool) -> int:
    """In the whole kernel: two for each lane, or a group's if it is held across a barrier."""
    if kernel.single:
        return 1
    copies = max((kernel.group_items or 1) if held else 1, 2)
    return copies * kernel.signature.simd * kernel.signature.compute_units
