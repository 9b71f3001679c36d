"""What the diagrams show: each kernel's pipeline, and how kernels are joined.

Nodes that are equal are drawn once with a count, so a diagram grows with the source and not with
unrolling, lanes or copies.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ndpipe.report.entries import Entry, count
from ndpipe.report.page import words
from ndpipe.report.page.places import Place


@dataclass(frozen=True)
class Node:
    kind: str
    """Its CSS classes."""
    lines: tuple[str, ...]
    place: Place
    times: int = 1
    children: tuple[Node, ...] | None = None
    """What a loop or a compute unit holds, in program order."""
    reads: tuple[Node, ...] = ()
    """This and `writes` are memories and channels, which stand to the left."""
    writes: tuple[Node, ...] = ()
    unit: Node | None = None
    """What joins it to global memory, which stands to the right."""
    loads: bool = False
    stores: bool = False
    copies: int = 1
    lanes: int = 0


def pipeline(kernel: Entry, channels: Iterable[Entry]) -> Node:
    lanes, units = kernel["simd"], kernel["compute_units"]
    lines = (
        words.joined(count(units, "compute unit"), count(lanes, "lane") + " each" * (units > 1)),
        words.joined(
            f"depth {kernel['depth']:,}",
            f"holds {count(kernel['work_items_in_flight'], 'work-item')}"
            * (kernel["kind"] == "ndrange"),
        ),
    )
    body = _Body(kernel, {channel["name"]: channel for channel in channels}).inside(None)
    return Node("kernel", lines, kernel["place"], children=body, copies=units, lanes=lanes)


class _Body:
    def __init__(self, kernel: Entry, channels: dict[str, Entry]) -> None:
        self._kernel = kernel
        self._channels = channels
        self._steps: dict[int | None, list[tuple[str, Entry]]] = {}
        for key in ("loops", "barriers", "accesses", "transfers"):
            # A barrier that was merged into another has no step, and no hardware to draw.
            for entry in (each for each in kernel[key] if each["step"] is not None):
                self._steps.setdefault(entry["inside"], []).append((key, entry))

    def inside(self, loop: int | None) -> tuple[Node, ...]:
        steps = sorted(self._steps.get(loop, ()), key=lambda step: step[1]["step"])
        alike = Counter(self._node(key, entry) for key, entry in steps)
        return tuple(replace(node, times=times) for node, times in alike.items())

    def _node(self, key: str, entry: Entry) -> Node:
        place = entry["place"]
        if key == "loops":
            kind = "loop slow" if entry["ii"] > 1 else "loop"
            return Node(kind, (words.loop(entry),), place, children=self.inside(entry["step"]))
        if key == "barriers":
            return Node("barrier", (words.barrier(entry),), place)
        if key == "accesses":
            return self._access(entry)
        node = Node("step", (words.transfer(entry),), place)
        ends = (_channel(self._channels[entry["channel"]], entry["target"]),)
        return replace(node, reads=ends) if entry["kind"] == "read" else replace(node, writes=ends)

    def _access(self, access: Entry) -> Node:
        loads, stores = access["kind"] != "store", access["kind"] != "load"
        waits = "arbitrated" * (access["unit"] == "arbitrated")
        title = words.joined(words.access(access), words.size(access["bytes"]), waits)
        node = Node("step slow" if waits else "step", (title,), access["place"])
        if "pattern" in access:
            master = f"master {access['master']}" * bool(access["master"])
            lines = tuple(filter(None, (words.served(access), master)))
            unit = Node("global", lines, access["place"])
            return replace(node, unit=unit, loads=loads, stores=stores)
        memories = tuple(
            Node("memory", (f"{each['space']} {each['name']}", *words.memory(each)), each["place"])
            for each in self._kernel["memories"]
            if each["name"] in access["targets"] and each["space"] == access["space"]
        )
        return replace(node, reads=memories * loads, writes=memories * stores)


def _channel(channel: Entry, name: str, more: str = "") -> Node:
    lines = (f"channel {name}", words.channel(channel), more, channel["port"] or "")
    return Node("channel", tuple(filter(None, lines)), channel["place"])


def system(report: Entry) -> list[Node]:
    """The kernels, with the channels between them and their use of global memory."""
    links = list(_links(report["channels"]))
    nodes: list[Node] = []
    for name, kernel in report["kernels"].items():
        kinds = Counter(each["kind"] for each in kernel["accesses"] if "pattern" in each)
        used = tuple(count(number, kind) for kind, number in sorted(kinds.items()))
        node = Node(
            "kernel",
            (name, words.shape(kernel)),
            kernel["place"],
            reads=tuple(link for channel, link in links if channel["reader"] == name),
            writes=tuple(link for channel, link in links if channel["writer"] == name),
            unit=Node("global", used, kernel["place"]) if kinds else None,
            loads=bool(kinds.keys() - {"store"}),
            stores=bool(kinds.keys() - {"load"}),
            copies=kernel["compute_units"],
        )
        nodes.append(node)
    return nodes


def _links(channels: Iterable[Entry]) -> Iterator[tuple[Entry, Node]]:
    """The channels of one array that join the same two kernels are one node."""
    alike: dict[tuple[str, str | None, str | None], list[Entry]] = {}
    for channel in channels:
        key = words.array_of(channel["name"]), channel["writer"], channel["reader"]
        alike.setdefault(key, []).append(channel)
    for first, *rest in alike.values():
        more = f"and {len(rest):,} more like it" * bool(rest)
        yield first, replace(_channel(first, first["name"], more), copies=len(rest) + 1)
