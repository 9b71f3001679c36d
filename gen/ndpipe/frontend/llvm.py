"""LLVM IR as plain data: what the compiler and the golden model both start from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

from ndpipe.errors import Location


class Space(IntEnum):
    """Address spaces, as the SPIR targets number them."""

    PRIVATE = 0
    GLOBAL = 1
    CONSTANT = 2
    LOCAL = 3
    GENERIC = 4


@dataclass(frozen=True)
class IntType:
    bits: int


@dataclass(frozen=True)
class FloatType:
    bits: int


@dataclass(frozen=True)
class PointerType:
    space: Space


@dataclass(frozen=True)
class VectorType:
    element: Type
    count: int


@dataclass(frozen=True)
class ArrayType:
    element: Type
    count: int


@dataclass(frozen=True)
class StructType:
    fields: tuple[Type, ...]
    packed: bool = False


@dataclass(frozen=True)
class OpaqueType:
    """A type with no size: `void`, `metadata`, or a target type such as `spirv.Image`."""

    name: str


Type = IntType | FloatType | PointerType | VectorType | ArrayType | StructType | OpaqueType
VOID = OpaqueType("void")


def vector_length(type: Type) -> int:
    """1 for anything but a vector."""
    return type.count if isinstance(type, VectorType) else 1


@dataclass(frozen=True)
class Local:
    """A parameter or an instruction's result."""

    type: Type
    name: str


@dataclass(frozen=True)
class Global:
    """The address of a variable in `Module.variables`, or of a function."""

    type: Type
    name: str


@dataclass(frozen=True)
class Scalar:
    """An integer or floating-point constant, as its unsigned bit pattern."""

    type: Type
    bits: int


@dataclass(frozen=True)
class Zero:
    """`null` or `zeroinitializer`."""

    type: Type


@dataclass(frozen=True)
class Undefined:
    """`undef` or `poison`."""

    type: Type


@dataclass(frozen=True)
class Aggregate:
    """A constant vector, array, string or struct."""

    type: Type
    elements: tuple[Value, ...]


@dataclass(frozen=True)
class Expression:
    """A constant expression: an instruction whose operands are all constant."""

    type: Type
    instruction: Instruction


Value = Local | Global | Scalar | Zero | Undefined | Aggregate | Expression


def globals_in(value: Value) -> Iterator[str]:
    """The variables whose addresses a constant is made from."""
    if isinstance(value, Global):
        yield value.name
    elif isinstance(value, Expression | Aggregate):
        for part in value.elements if isinstance(value, Aggregate) else value.instruction.operands:
            yield from globals_in(part)


@dataclass(eq=False)
class Instruction:
    """One instruction. Operands are in LLVM's printed order; a call's are its arguments."""

    opcode: str
    type: Type
    """Of the result; `VOID` if there is none."""
    operands: tuple[Value, ...] = ()
    name: str = ""
    location: Location | None = None
    flags: frozenset[str] = frozenset()
    """Such as `volatile`, `nsw` or `inbounds`."""
    predicate: str = ""
    """Of `icmp` and `fcmp`; the operation of `atomicrmw`."""
    element_type: Type = VOID
    """What `alloca` makes room for, and what `getelementptr` steps over."""
    align: int = 0
    callee: str = ""
    """Empty if the call is of a pointer or of inline assembly."""
    alignments: tuple[int, ...] = ()
    """Of a call: the stated alignment of each argument, as for `memcpy`; 0 where there is none."""
    labels: tuple[str, ...] = ()
    """`br`: the targets. `phi`: one per operand. `switch`: the default, then one per case,
    whose values are the operands after the first."""
    indices: tuple[int, ...] = ()
    """Of `extractvalue` and `insertvalue`."""
    loop: LoopHints | None = None
    """On the branch that closes a source-level loop."""


@dataclass(frozen=True)
class LoopHints:
    location: Location | None
    properties: dict[str, int | None]
    """Such as `llvm.loop.unroll.count`, with the value if it has one."""


@dataclass(eq=False)
class Block:
    label: str
    instructions: list[Instruction]


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Type
    byval: Type | None = None
    """If set, the parameter points at the callee's own copy of a value of this type."""
    align: int = 0
    """Of what a pointer points at; 0 if it is not stated."""
    flags: frozenset[str] = frozenset()
    """Such as `noalias` and `sret`."""
    sret: Type | None = None
    """If set, the function's result has this type, and goes where the parameter points."""


@dataclass(eq=False)
class Function:
    name: str
    return_type: Type
    parameters: list[Parameter]
    blocks: list[Block]
    """The entry block first. Empty for a declaration, such as a built-in's."""
    is_kernel: bool = False
    location: Location | None = None
    metadata: dict[str, tuple[int | str, ...]] = field(
        default_factory=dict[str, tuple[int | str, ...]]
    )
    """Flat lists such as `kernel_arg_name` and `reqd_work_group_size`."""
    variables: dict[str, SourceVariable] = field(default_factory=dict[str, "SourceVariable"])
    """The source variable that a local value holds or, for an `alloca`, points at."""


Attributes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class SourceVariable:
    name: str
    location: Location
    attributes: Attributes = field(default_factory=Attributes, hash=False)
    """Such as `register` and `numbanks`. They survive `opt`."""


@dataclass(eq=False)
class Variable:
    """A `__constant` table, a string, or a kernel's `__local` variable."""

    name: str
    type: Type
    space: Space
    initializer: Value | None
    align: int
    source: SourceVariable | None = None

    @cached_property
    def points_at(self) -> list[str]:
        """The variables whose addresses are in its initial value."""
        return list(globals_in(self.initializer)) if self.initializer else []


@dataclass(eq=False)
class Module:
    pointer_bits: int
    functions: dict[str, Function]
    variables: dict[str, Variable]
