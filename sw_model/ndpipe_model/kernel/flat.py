"""A kernel with its helpers inlined and its vectors split: blocks of operations on words."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, cast, get_args

from ndpipe.errors import Location
from ndpipe.frontend.builtins import Builtin
from ndpipe.frontend.llvm import Space
from ndpipe.frontend.program import Channel
from ndpipe_model.kernel.elements import Elements
from ndpipe_model.kernel.padding import Padding
from ndpipe_model.numerics.words import Word

Operand = str | int
"""A variable's name, or a constant."""
Parts = tuple[Operand, ...]
"""An LLVM value: a word for each scalar in it. A pointer is two, its address and its region."""

NULL = 0
"""The region of the null pointer. It is empty."""
UNKNOWN = 1
"""Stands for the region of a pointer that came from an integer or out of memory."""

IN_BUFFERS = (Space.GLOBAL, Space.CONSTANT)
"""One buffer of the host may be passed in either address space."""

COPY = "{0}"
QUERY = "query"
"""The service that answers work-item functions."""
CALL_STEPS = 10
"""What an operation that is a function call costs, where an expression costs 1."""
_SEARCH_STEPS = 4 * CALL_STEPS
"""What it costs to find an `UNKNOWN` region."""


Effect = Literal[
    "load",
    "store",
    "atomic",
    "check",
    "copy",
    "fill",
    "barrier",
    "transfer",
    "poll",
    "leave",
    "printf",
    "other",
]


@dataclass(eq=False)
class Operation:
    result: str | None
    code: str
    """A Python expression, with `{0}`, `{1}`... for the operands."""
    operands: Parts
    steps: int = 1
    effect: Effect | None = None
    """If None, the result depends only on the operands and the work-item."""
    subject: object = None
    """What `code` passes before the operands, such as a `Site`."""
    source: str | Builtin = ""
    """The opcode or the built-in function that it is a part of."""
    checks: bool = False
    """It serves the search for races and uninitialised values, and counts as no step."""
    lone: str = ""
    """A quicker `code` for when every word is a number, if there is one."""
    after_strays: bool = False
    """It is skipped until a read has strayed, and its result is 0 until then."""

    @property
    def opcode(self) -> str:
        return self.source if isinstance(self.source, str) else self.source.name

    @property
    def accesses(self) -> list[Access]:
        """What it reads and writes in memory, in that order."""
        operands = self.operands
        match self.effect:
            case "load" | "store" | "fill":
                site = cast(Site, self.subject)
                return [Access(site, operands[0], operands[1], site.size or operands[-1])]
            case "atomic":
                site = cast(Site, self.subject)
                sites = [replace(site, writes=False), site] if self.result else [site]
                return [Access(each, operands[0], operands[1], site.size) for each in sites]
            case "copy":
                target, source = cast(tuple[Site, Site], self.subject)
                return [Access(source, *operands[2:]), Access(target, *operands[:2], *operands[4:])]
            case _:
                return []


class Access(NamedTuple):
    site: Site
    address: Operand
    region: Operand
    size: Operand


@dataclass(frozen=True)
class Declaration:
    """The subject of the operation that gives a variable outside memory its first value."""

    name: str
    """As a message shows it."""
    location: Location
    bits: int


@dataclass(frozen=True)
class Promise:
    """One `#pragma ivdep`."""

    location: Location
    safelen: int | None
    array: str | None
    exempt: frozenset[int]
    """The regions of the variables that the function declares after the loop's start."""


@dataclass(eq=False)
class Block:
    operations: list[Operation] = field(default_factory=list[Operation])
    targets: list[Block] = field(default_factory=list["Block"])
    """With no target the work-item ends. Of two, the first is taken if `condition` holds."""
    condition: Operand | None = None
    location: Location | None = None
    """Of the jump or, if that closes a loop, of the loop."""
    decided: Location | None = None
    """Of the condition."""
    promises: list[Promise] = field(default_factory=list[Promise])
    """Those of the source loop that begins here."""
    declares: set[int] = field(default_factory=set[int])
    """The regions of the variables whose lives begin here."""

    @property
    def own(self) -> list[Operation]:
        """The operations, without the checks."""
        return [operation for operation in self.operations if not operation.checks]

    @property
    def is_barrier(self) -> bool:
        """A barrier is always the first operation of its block."""
        return bool(self.operations) and self.operations[0].effect == "barrier"

    @property
    def steps(self) -> int:
        accesses = (access for operation in self.own for access in operation.accesses)
        searches = sum(access.region == UNKNOWN for access in accesses)
        return 1 + sum(operation.steps for operation in self.operations) + searches * _SEARCH_STEPS


@dataclass(frozen=True)
class Site:
    """An access to memory in the source."""

    location: Location
    space: Space
    size: int
    """0 for a copy or fill, whose size is an operand."""
    align: int
    writes: bool
    volatile: bool = False
    atomic: str = ""
    """The operation, if the access is atomic."""
    declares: bool = False
    """It is the fill that starts a variable's life."""


@dataclass(frozen=True, eq=False)
class Transfer:
    """A channel operation in the source. Its operands are a handle and a pointer to the element."""

    location: Location
    writes: bool
    blocking: bool
    element: Site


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
    variable: str | None = None
    """Its name in the source, if it is an array or other memory that a loop can depend on."""
    elements: Elements = field(default_factory=Elements)


@dataclass
class Kernel:
    padding: Padding
    entry: Block = field(default_factory=Block)
    inputs: list[str] = field(default_factory=list[str])
    """The variables that hold the arguments' parts at the start."""
    regions: dict[int, Region] = field(default_factory=dict[int, Region])
    names: dict[str, object] = field(default_factory=dict[str, object])
    """The objects that operations refer to by name."""
    channels: dict[int, Channel] = field(default_factory=dict[int, Channel])
    """By the region that handles point into."""
    origins: list[Site | Declaration] = field(default_factory=list[Site | Declaration])
    """Where an uninitialised value may come from."""

    def name(self, thing: object) -> str:
        """Makes an object known to the generated code."""
        name = f"k{len(self.names)}"
        self.names[name] = thing
        return name

    def service(
        self, name: str, subject: object, operands: Parts, steps: int, result: str | None = None
    ) -> Operation:
        """A call of one of the services that a launch gives to the code."""
        effect = cast(Effect, name) if name in get_args(Effect) else "other"
        code = call_code(name, len(operands), self.name(subject))
        return Operation(result, code, operands, steps, effect, subject)

    def checking(self, name: str, subject: object, *operands: Operand) -> Operation:
        """The same for a service that only looks for races or uninitialised values."""
        return replace(self.service(name, subject, operands, 0), checks=True)


class Builder:
    """Adds operations to the end of `block`."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.block = kernel.entry
        self.source: str | Builtin = ""
        self._variables = 0

    def variable(self) -> str:
        self._variables += 1
        return f"v{self._variables}"

    def assign(self, variable: str, value: Operand) -> None:
        self.block.operations.append(Operation(variable, COPY, (value,)))

    def declare(self, variable: str, declaration: Declaration | None) -> None:
        """Sets a variable to 0, which is no constant that its readers could take instead."""
        self.block.operations.append(Operation(variable, "0", (), subject=declaration))

    def compute(self, code: str, *operands: Operand, steps: int = 1, **constants: int) -> str:
        code = code.format(*_slots(len(operands)), **constants)
        result = self.variable()
        self.block.operations.append(Operation(result, code, operands, steps, source=self.source))
        return result

    def apply(self, function: Callable[..., Word], *operands: Operand, steps: int = 0) -> str:
        code = call_code(self.kernel.name(function), len(operands))
        return self.compute(code, *operands, steps=steps or CALL_STEPS)

    def ask(self, service: str, subject: object, *operands: Operand, steps: int = 0) -> str:
        """Calls a service for its effect and its result."""
        result, cost = self.variable(), CALL_STEPS + steps
        self.block.operations.append(self.kernel.service(service, subject, operands, cost, result))
        return result

    def act(self, service: str, subject: object, *operands: Operand, steps: int = 0) -> None:
        """Calls a service for its effect."""
        cost = CALL_STEPS + steps
        self.block.operations.append(self.kernel.service(service, subject, operands, cost))

    def jump(self, location: Location, *targets: Block, condition: Operand | None = None) -> None:
        self.block.targets = list(targets)
        self.block.condition = condition
        self.block.location = self.block.decided = location


def _slots(count: int) -> list[str]:
    return [f"{{{index}}}" for index in range(count)]


def call_code(function: str, operands: int, *leading: str) -> str:
    return f"{function}({', '.join([*leading, *_slots(operands)])})"
