"""`printf`: each call reserves a record in a global buffer, and stores its arguments there.

The reservation is an atomic add on the buffer's first word. It is volatile, so a work-item's
records lie in program order, and it never goes down, so all that follows a refusal is refused.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ndpipe.errors import SourceError
from ndpipe.frontend import formats
from ndpipe.frontend.formats import BUFFER_BYTES, HEADER_BYTES, NUMBER_BYTES, Conversion
from ndpipe.frontend.llvm import (
    FloatType,
    Instruction,
    IntType,
    PointerType,
    Space,
    Type,
    Value,
    VectorType,
)
from ndpipe.frontend.program import Printed, Printing, Record
from ndpipe.ir import Add, Atomic, FloatResize, Input, Op, Select, Slice, Store, UnsignedLess
from ndpipe.passes.analyses.alias import PRINTF_BUFFER
from ndpipe.passes.lower.accesses import WIDEST_WORD
from ndpipe.passes.lower.values import Values

_INTEGER_NAMES = {8: "char", 16: "short", 32: "int", 64: "long"}
_FLOAT_NAMES = {16: "half", 32: "float", 64: "double"}


def handles(name: str) -> bool:
    return name == "printf"


def lower(instructions: Values, instruction: Instruction, enable: Op) -> Op:
    code, b = instructions, instructions.b
    if code.kernel.signature.kind == "autorun":
        raise SourceError.at(
            code.location,
            "an autorun kernel cannot call printf, as the host gives it no buffer",
            "Send the values through a channel to a kernel that prints them.",
        )
    pointer, *operands = instruction.operands
    text, start = _strings(code, pointer, "the format of printf")
    refused = b.const(0, 1)
    for index, chosen in _constants(code, start, enable):
        format = text[index:].partition(b"\0")[0]
        stored = _write(code, _contents(code, format, operands), chosen)
        refused = b.any(refused, b.all(chosen, b.invert(stored)))
    return b.sext(refused, code.layout.bits(instruction.type))


def _strings(code: Values, pointer: Value, what: str) -> tuple[bytes, Op]:
    """The constant text that a pointer leads into, and where in it."""
    memory, constant = None, pointer.type == PointerType(Space.CONSTANT)
    if constant and code.pointers.rom_among_buffers(pointer) is None:
        memory = code.pointers.memory(pointer)
    if memory is None or memory.contents is None:
        raise SourceError.at(code.location, f"{what} must be a string literal")
    return memory.contents, code.b.zext(code.value(pointer), memory.address_bits)


def _constants(code: Values, value: Op, enable: Op) -> Iterator[tuple[int, Op]]:
    """Each number that a choice between constants may give, with the flag that it does."""
    b = code.b
    if value.constant is not None:
        yield value.constant, enable
        return
    choice = value.x if isinstance(value, Slice) and value.start == 0 else value
    if not isinstance(choice, Select):
        raise SourceError.at(
            code.location,
            "the format of printf must be known when the kernel is compiled",
            "Call printf once for each format.",
        )
    condition = choice.condition
    for arm, flag in zip(choice.arms, (condition, b.invert(condition)), strict=True):
        yield from _constants(code, b.zext(arm, value.width), b.all(enable, flag))


def _contents(code: Values, format: bytes, operands: list[Value]) -> Op:
    """The bits of a record. Its kind is added to the kernel's signature."""
    try:
        conversions = formats.conversions(format)
    except formats.FormatError as error:
        raise SourceError.at(code.location, *error.args) from None
    if len(conversions) > len(operands):
        missing = conversions[len(operands)].spelling
        raise SourceError.at(code.location, f"printf is given no argument for '{missing}'")
    parts: list[Op] = []
    args: list[Printed] = []
    offset = NUMBER_BYTES
    for conversion, operand in zip(conversions, operands, strict=False):
        value, text = _argument(code, conversion, operand)
        args.append(Printed(offset, value.width // 8, text))
        parts.append(code.b.zext(value, 8 * conversion.room))
        offset += conversion.room
    number = _register(code, Record(format, offset, tuple(args)))
    return code.b.concat([code.b.const(number, 8 * NUMBER_BYTES), *parts])


def _argument(code: Values, c: Conversion, operand: Value) -> tuple[Op, bytes | None]:
    if c.letter == "s":
        text, index = _strings(code, operand, f"the argument for '{c.spelling}'")
        return code.b.zext(index, 8 * c.room), text
    wanted = _types(c, code.layout.pointer_bits)
    if not (isinstance(operand.type, PointerType) if c.letter == "p" else operand.type in wanted):
        raise SourceError.at(
            code.location,
            f"'{c.spelling}' prints {_named(wanted[0])}, but is given {_named(operand.type)}",
            "Cast the argument, or change the conversion. %zu prints a size_t.",
        )
    value = code.value(operand)
    # C widens a float for the call. The host can do that, and so save the hardware for it.
    if c.is_float and c.count == 1 and isinstance(value, FloatResize) and value.x.width == 32:
        return (value.x if value.width == 64 else value), None
    return value, None


def _types(c: Conversion, pointer_bits: int) -> list[Type]:
    """What a conversion may be given, the usual type first."""
    if c.letter == "p":
        return [PointerType(Space.GENERIC)]
    if c.count > 1:
        return [VectorType((FloatType if c.is_float else IntType)(c.bits), c.count)]
    if c.is_float:
        return [FloatType(64), FloatType(32)]
    if c.length == "z":
        return [IntType(pointer_bits)]
    if c.length == "l" and c.letter not in "di":
        # Kernels written for a device with 64-bit addresses print a size_t so.
        return [IntType(64), IntType(pointer_bits)]
    return [IntType(max(c.bits, 32))]


def _named(type: Type) -> str:
    match type:
        case VectorType():
            return f"{_named(type.element)}{type.count}"
        case IntType() if type.bits in _INTEGER_NAMES:
            return f"{'an' if type.bits == 32 else 'a'} {_INTEGER_NAMES[type.bits]}"
        case FloatType() if type.bits in _FLOAT_NAMES:
            return f"a {_FLOAT_NAMES[type.bits]}"
        case PointerType():
            return "a pointer"
        case _:
            return "another type"


def _register(code: Values, record: Record) -> int:
    signature = code.kernel.signature
    known = signature.printing.records if signature.printing else ()
    records = tuple(dict.fromkeys([*known, record]))
    code.kernel.signature = replace(signature, printing=Printing(records, code.layout.pointer_bits))
    return records.index(record) + 1


def _write(code: Values, contents: Op, enable: Op) -> Op:
    """Returns whether there was room."""
    b, size = code.b, contents.width // 8
    buffer = b.outermost(Input(code.layout.pointer_bits, "printf"))
    counter = _place(code, HEADER_BYTES, HEADER_BYTES)
    asked = b.const(size, 8 * HEADER_BYTES)
    before = b.append(Atomic(buffer, enable, asked, function="add", volatile=True, **counter))
    fits = b.binary(UnsignedLess, before, max(BUFFER_BYTES - HEADER_BYTES - size + 1, 0))
    within = b.zext(b.slice(before, 0, BUFFER_BYTES.bit_length() - 1), buffer.width)
    record = b.binary(Add, buffer, within)
    for start in range(0, size, WIDEST_WORD):
        piece = b.slice(contents, 8 * start, 8 * min(size - start, WIDEST_WORD))
        address = b.binary(Add, record, HEADER_BYTES + start)
        place = _place(code, piece.width // 8, NUMBER_BYTES)
        b.append(Store(address, b.all(enable, fits), piece, **place))
    return fits


def _place(code: Values, size: int, alignment: int) -> dict[str, Any]:
    site = next(code.accesses.sites)
    return {"site": site, "size": size, "alignment": alignment, "buffers": PRINTF_BUFFER}
