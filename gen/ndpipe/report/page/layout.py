"""Where a diagram's boxes and wires go, in pixels.

Steps run down the middle. Memories and channels stand to the left, level with their users, and
load-store units to the right, before a bar for global memory. All text is monospaced, so its width
is known here.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from ndpipe.report.page.diagram import Node
from ndpipe.report.page.words import times

_CHARACTER = 7.3
_LINE = 15
_PAD = 6
_GAP = 10
_INDENT = 10
_MARGIN = 14
_LEFT, _LEFT_WIDTH = 0, 176
_MIDDLE, _MIDDLE_WIDTH, _NARROWEST = 222, 340, 220
_RIGHT, _RIGHT_WIDTH = 590, 212
_BAR, _BAR_WIDTH, _BAR_HEIGHT = 822, 26, 116
_MOST_LANES = 16
_LANE_PITCH = 6
_MOST_SHADOWS = 3
_MOST_OF_A_NAME = 10


class Box(NamedTuple):
    node: Node
    x: int
    y: int
    width: int
    height: int

    @property
    def middle(self) -> int:
        return self.y + self.height // 2

    @property
    def shadows(self) -> range:
        """How far each of the copies behind it is moved, the furthest first."""
        return range(3 * min(self.node.copies - 1, _MOST_SHADOWS), 0, -3)

    @property
    def number(self) -> str:
        """Of its line, if there is room for that."""
        file, line, in_main = self.node.place
        if self.width < _NARROWEST or not line:
            return ""
        return f"{'' if in_main else _fitted(file, _MOST_OF_A_NAME)}:{line}"

    def texts(self) -> Iterable[tuple[int, str]]:
        """Each line's baseline, and as much of its text as fits."""
        room = int((self.width - 2 * _PAD) / _CHARACTER)
        title, *more = self.node.lines
        title = _fitted(times(self.node.times) + title, room - len(self.number) - bool(self.number))
        for row, text in enumerate([title, *more], 1):
            yield self.y + _LINE * row + 1, _fitted(text, room)


def _fitted(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[: room - 1]}…"


class Wire(NamedTuple):
    kind: str
    path: str
    """It ends in an arrow."""


@dataclass
class Drawing:
    frames: list[Box] = field(default_factory=list[Box])
    lanes: list[str] = field(default_factory=list[str])
    wires: list[Wire] = field(default_factory=list[Wire])
    boxes: list[Box] = field(default_factory=list[Box])
    bar: tuple[int, int, int, int] | None = None

    @property
    def view(self) -> tuple[int, int, int, int]:
        shapes = [box[1:] for box in self.frames + self.boxes] + ([self.bar] if self.bar else [])
        left = min(x for x, _, _, _ in shapes) - 2
        right = max(x + width for x, _, width, _ in shapes) + _MARGIN
        bottom = max(y + height for _, y, _, height in shapes) + _MARGIN
        return left, -2, right - left, bottom


def draw(nodes: Iterable[Node]) -> Drawing:
    drawing = Drawing()
    y = 0
    for node in nodes:
        y = _stack(drawing, node, _MIDDLE, y, _MIDDLE_WIDTH) + 4 * _GAP
    steps = list(drawing.boxes)
    _on_chip(drawing, steps)
    _global(drawing, steps)
    return drawing


def _height(node: Node) -> int:
    return _LINE * len(node.lines) + _PAD + 3


def _stack(drawing: Drawing, node: Node, x: int, top: int, width: int) -> int:
    """Places a node with all that it holds, and gives the height at which it ends."""
    room = max(_height(node), _height(node.unit) if node.unit else 0)
    drawing.boxes.append(Box(node, x, top + (room - _height(node)) // 2, width, _height(node)))
    y = top + room
    if node.children is None:
        return y
    behind = len(drawing.frames)
    indent = _INDENT if width - 2 * _INDENT >= _NARROWEST else 0
    y += _GAP * bool(node.lanes)
    for child in node.children:
        y = _stack(drawing, child, x + indent, y + _GAP, width - 2 * indent)
    y += _GAP
    drawing.frames.insert(behind, Box(node, x, top, width, y - top))
    lanes = min(node.lanes, _MOST_LANES)
    first = x + (width - (lanes - 1) * _LANE_PITCH) // 2
    drawing.lanes += [f"M{first + n * _LANE_PITCH} {top + room}V{y}" for n in range(lanes)]
    return y


def _on_chip(drawing: Drawing, steps: list[Box]) -> None:
    users: dict[Node, list[tuple[Box, bool]]] = {}
    for step in steps:
        for written, nodes in ((False, step.node.reads), (True, step.node.writes)):
            for node in nodes:
                users.setdefault(node, []).append((step, written))
    levels = {node: fmean(step.middle for step, _ in found) for node, found in users.items()}
    free = 0
    for node in sorted(users, key=levels.__getitem__):
        top = max(free, round(levels[node] - _height(node) / 2))
        box = Box(node, _LEFT, top, _LEFT_WIDTH, _height(node))
        drawing.boxes.append(box)
        free = top + box.height + _GAP + max(box.shadows, default=0)
        for n, (step, written) in enumerate(users[node], 1):
            # A step that both reads and writes has its two wires side by side.
            shift = (5 if written else -5) * bool(step.node.reads and step.node.writes)
            at_box = box.x + box.width, top + n * box.height // (len(users[node]) + 1)
            at_step = step.x, step.middle + shift
            ends = (at_step, at_box) if written else (at_box, at_step)
            drawing.wires.append(Wire(node.kind, _curve(*ends)))


def _global(drawing: Drawing, steps: list[Box]) -> None:
    units: list[Box] = []
    for step in steps:
        if not (node := step.node.unit):
            continue
        unit = Box(node, _RIGHT, step.middle - _height(node) // 2, _RIGHT_WIDTH, _height(node))
        units.append(unit)
        for left, right in ((step.x + step.width, _RIGHT), (_RIGHT + _RIGHT_WIDTH, _BAR)):
            ends = [(right, left)] * step.node.loads + [(left, right)] * step.node.stores
            drawing.wires += [Wire("global", f"M{a} {step.middle}H{b}") for a, b in ends]
    if units:
        bottom = units[-1].y + units[-1].height
        top = max(0, min(units[0].y, bottom - _BAR_HEIGHT))
        drawing.bar = _BAR, top, _BAR_WIDTH, max(bottom - top, _BAR_HEIGHT)
    drawing.boxes += units


def _curve(start: tuple[int, int], end: tuple[int, int]) -> str:
    """Level at both ends, and straight for the length of the arrow."""
    (x0, y0), (x1, y1) = start, end
    before = x1 - 8 if x1 > x0 else x1 + 8
    half = (x0 + before) // 2
    return f"M{x0} {y0}C{half} {y0} {half} {y1} {before} {y1}H{x1}"
