"""The notes in the margin of the source."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ndpipe.report.entries import Entry, count
from ndpipe.report.page import words
from ndpipe.report.page.places import Place


class Note(NamedTuple):
    kind: str
    text: str
    target: str
    """The ID of the element that says more."""


def notes_by_place(report: Entry, profile: Entry | None) -> dict[Place, list[Note]]:
    """Entries of one line that read the same are one note."""
    alike: dict[tuple[Place, str], tuple[Note, int]] = {}
    for entry, note in _notes(report, profile):
        first, seen = alike.get((entry["place"], note.text), (note, 0))
        alike[entry["place"], note.text] = first, seen + entry.get("times", 1)
    notes: dict[Place, list[Note]] = {}
    for (place, text), (note, seen) in alike.items():
        notes.setdefault(place, []).append(note._replace(text=words.times(seen) + text))
    return notes


def _notes(report: Entry, profile: Entry | None) -> Iterator[tuple[Entry, Note]]:
    for channel in report["channels"]:
        text = words.joined(f"channel {words.array_of(channel['name'])}", words.channel(channel))
        yield channel, Note("channel", text, "channels")
    for kernel in report["kernels"].values():
        text = words.joined(words.shape(kernel), f"depth {kernel['depth']:,}")
        yield kernel, Note("kernel", text, kernel["id"])
        yield from _of_kernel(kernel)
    for name, measured in profile["kernels"].items() if profile else ():
        if (found := measured["bottleneck"]) and found["kind"] != "none":
            target = f"{report['kernels'][name]['id']}-profile"
            yield found, Note("slow", f"bottleneck of {name}", target)


def _of_kernel(kernel: Entry) -> Iterator[tuple[Entry, Note]]:
    folded = kernel["folded"]
    for loop in folded["loops"]:
        slow = loop["ii"] > 1
        text = words.joined(words.loop(loop), loop["reason"] * slow)
        yield loop, Note("loop" + " slow" * slow, text, loop["id"])
    for barrier in folded["barriers"]:
        blocks = count(barrier["block_rams"], "block RAM") * bool(barrier["block_rams"])
        yield barrier, Note("barrier", words.joined(words.barrier(barrier), blocks), barrier["id"])
    for memory in folded["memories"]:
        text = words.joined(f"{memory['space']} {memory['name']}", *words.memory(memory))
        yield memory, Note("memory", text, memory["id"])
    for array in kernel["scratch"]["arrays"] if kernel["scratch"] else ():
        text = words.joined(f"private {array['name']}", words.size(array["bytes"]), "in scratch")
        yield array, Note("global", text, f"{kernel['id']}-scratch")
    for access in folded["accesses"]:
        text = words.joined(words.access(access), words.served(access))
        yield access, Note("global" if "pattern" in access else "memory", text, access["id"])
    for transfer in folded["transfers"]:
        yield transfer, Note("channel", words.transfer(transfer), "channels")
    for advice in folded["advice"]:
        yield advice, Note("advice", f"try: {advice['change']}", advice["id"])
