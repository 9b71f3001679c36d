"""A kernel with its helpers inlined and its vectors split: blocks of operations on words."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from ndpipe.errors import Location
from ndpipe.frontend.llvm import Space
from ndpipe_model.words import Word

Operand = str | int
"""A variable's name, or a constant."""
Parts = tuple[Operand, ...]
"""An LLVM value: a word for each scalar in it. A pointer is two, its address and its region."""

NULL = 0
"""The region of the null pointer. It is empty."""
UNKNOWN = 1
"""Stands for the region of a pointer that came from an integer or out of memory."""

COPY = "{0}"
CALL_STEPS = 10
"""What an operation that is a function call costs, where an expression costs 1."""


@dataclass
class Operation:
    result: str | None
    code: str
    """A Python expression, with `{0}`, `{1}`... for the operands."""
    operands: Parts
    steps: int = 1
    effect: Literal["load", "store", "other"] | None = None
    """If None, the result depends only on the operands and the work-item."""


@dataclass(eq=False)
class Block:
    operations: list[Operation] = field(default_factory=list[Operation])
    targets: list[Block] = field(default_factory=list["Block"])
    """None ends the work-item. Of two, the first is taken if `condition` holds."""
    condition: Operand | None = None
    location: Location | None = None
    """Of the jump or, if that closes a loop, of the loop."""

    @property
    def steps(self) -> int:
        return 1 + sum(operation.steps for operation in self.operations)


@dataclass(frozen=True)
class Site:
    """An access to memory in the source."""

    location: Location
    space: Space
    size: int
    """0 for a copy or fill, whose size is an operand."""
    align: int
    writes: bool


@dataclass(frozen=True)
class Region:
    """A variable or buffer. A pointer that is derived from one may touch no other."""

    name: str
    """As a message shows it."""
    space: Space
    address: int
    size: int
    copies: Literal["one", "group", "item"] = "one"
    contents: bytes | memoryview = b""


@dataclass
class Kernel:
    entry: Block = field(default_factory=Block)
    inputs: list[str] = field(default_factory=list[str])
    """The variables that hold the arguments' parts at the start."""
    regions: dict[int, Region] = field(default_factory=dict[int, Region])
    names: dict[str, object] = field(default_factory=dict[str, object])
    """The objects that operations refer to by name."""


class Builder:
    """Adds operations to the end of `block`."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.block = kernel.entry
        self._variables = 0

    def variable(self) -> str:
        self._variables += 1
        return f"v{self._variables}"

    def name(self, thing: object) -> str:
        """Makes an object known to the generated code."""
        name = f"k{len(self.kernel.names)}"
        self.kernel.names[name] = thing
        return name

    def assign(self, variable: str, value: Operand) -> None:
        self.block.operations.append(Operation(variable, COPY, (value,)))

    def compute(self, code: str, *operands: Operand, steps: int = 1, **constants: int) -> str:
        code = code.format(*_slots(len(operands)), **constants)
        result = self.variable()
        self.block.operations.append(Operation(result, code, operands, steps))
        return result

    def apply(self, function: Callable[..., Word], *operands: Operand, steps: int = 0) -> str:
        code = _call(self.name(function), len(operands))
        return self.compute(code, *operands, steps=steps or CALL_STEPS)

    def load(self, site: Site, pointer: Parts) -> str:
        result, code = self.variable(), _call("load", 2, self.name(site))
        self.block.operations.append(Operation(result, code, pointer, CALL_STEPS, "load"))
        return result

    def store(self, site: Site, pointer: Parts, value: Operand) -> None:
        code, operands = _call("store", 3, self.name(site)), (*pointer, value)
        self.block.operations.append(Operation(None, code, operands, CALL_STEPS, "store"))

    def act(self, service: str, subject: object, *operands: Operand, steps: int = 0) -> None:
        """Calls one of the services that a launch gives to the code, for its effect."""
        code = _call(service, len(operands), self.name(subject))
        self.block.operations.append(Operation(None, code, operands, CALL_STEPS + steps, "other"))

    def jump(self, location: Location, *targets: Block, condition: Operand | None = None) -> None:
        self.block.targets = list(targets)
        self.block.condition = condition
        self.block.location = location


def _slots(count: int) -> list[str]:
    return [f"{{{index}}}" for index in range(count)]


def _call(function: str, operands: int, *leading: str) -> str:
    return f"{function}({', '.join([*leading, *_slots(operands)])})"
