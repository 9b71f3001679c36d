"""Instructions and their operands. Each can hold the other, through a constant expression."""

from __future__ import annotations

import struct
from collections.abc import Callable

from ndpipe.frontend.llvm import (
    VOID,
    Aggregate,
    ArrayType,
    Expression,
    FloatType,
    Global,
    Instruction,
    IntType,
    Local,
    OpaqueType,
    Scalar,
    StructType,
    Type,
    Undefined,
    Value,
    VectorType,
    Zero,
)
from ndpipe.frontend.reader.metadata import Metadata
from ndpipe.frontend.reader.tokens import Tokens, name, string_bytes
from ndpipe.frontend.reader.types import Types, address_space, starts_type


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_BINARY = _words(
    "add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub fmul fdiv frem"
)
_CASTS = _words(
    "trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint ptrtoaddr inttoptr "
    "bitcast addrspacecast"
)
_LISTS = _words(
    "fneg freeze select extractelement insertelement shufflevector store cmpxchg atomicrmw"
)
_FLAGS = _words(
    "nuw nsw nusw exact disjoint nneg samesign inbounds volatile atomic weak "
    "fast nnan ninf nsz arcp contract afn reassoc"
)
_TAIL_MARKS = _words("tail musttail notail")
_CLOSERS = {"[": "]", "{": "}", "<": ">"}
_BOOL = IntType(1)
_BYTE = IntType(8)
_METADATA = OpaqueType("metadata")


class Code:
    """Reads the instructions and values of one module."""

    def __init__(self, types: Types, metadata: Metadata) -> None:
        self._type = types.read
        self._attributes = types.attributes
        self._metadata = metadata
        self._forms: dict[str, Callable[[Tokens, Instruction], None]] = {
            **dict.fromkeys(_BINARY, self._binary),
            **dict.fromkeys(_CASTS, self._cast),
            **dict.fromkeys(_LISTS, self._list),
            **dict.fromkeys(("icmp", "fcmp"), self._compare),
            **dict.fromkeys(("extractvalue", "insertvalue"), self._member),
            **dict.fromkeys(("unreachable", "fence"), lambda _tokens, _instruction: None),
            "alloca": self._alloca,
            "load": self._load,
            "getelementptr": self._address,
            "phi": self._phi,
            "call": self._call,
            "br": self._branch,
            "switch": self._switch,
            "ret": self._return,
        }

    def instruction(self, tokens: Tokens) -> Instruction:
        result = ""
        if tokens.next[0] == "%":
            result = name(tokens.take())
            tokens.expect("=")
        if tokens.next in _TAIL_MARKS:
            tokens.take()
        if tokens.next not in self._forms:
            raise tokens.error("an instruction")
        instruction = Instruction(tokens.take(), VOID, name=result, flags=_flags(tokens))
        self._forms[instruction.opcode](tokens, instruction)
        while tokens.next:
            if tokens.accept("align"):
                instruction.align = tokens.integer()
            elif tokens.accept("!dbg"):
                instruction.location = self._metadata.location(tokens.take())
            elif tokens.accept("!llvm.loop"):
                instruction.loop = self._metadata.loop(tokens.take())
            else:
                tokens.skip()
        return instruction

    def typed(self, tokens: Tokens) -> Value:
        return self.value(tokens, self._type(tokens))

    def value(self, tokens: Tokens, type: Type) -> Value:
        token = tokens.take()
        if token[0] == "%":
            return Local(type, name(token))
        if token[0] == "@":
            return Global(type, name(token))
        if token[0] in "-0123456789":
            if isinstance(type, IntType):
                return Scalar(type, int(token) & ((1 << type.bits) - 1))
            if isinstance(type, FloatType):
                return Scalar(type, _float_bits(token, type.bits))
        if token.startswith('c"'):
            return Aggregate(type, tuple(Scalar(_BYTE, byte) for byte in string_bytes(token)))
        match token:
            case "true" | "false":
                return Scalar(type, int(token == "true"))
            case "null" | "zeroinitializer" | "none":
                return Zero(type)
            case "undef" | "poison":
                return Undefined(type)
            case "splat" if isinstance(type, VectorType):
                tokens.expect("(")
                return Aggregate(type, self._until(tokens, ")") * type.count)
            case "<" if tokens.accept("{"):
                fields = self._until(tokens, "}")
                tokens.expect(">")
                return Aggregate(type, fields)
            case "[" | "{" | "<":
                return Aggregate(type, self._until(tokens, _CLOSERS[token]))
            case _:
                return Expression(type, self._expression(tokens, token, type))

    def _expression(self, tokens: Tokens, opcode: str, type: Type) -> Instruction:
        if opcode not in self._forms:
            raise tokens.error(f"a value in place of '{opcode}'")
        instruction = Instruction(opcode, type, flags=_flags(tokens))
        tokens.expect("(")
        if opcode in _CASTS or opcode == "getelementptr":
            self._forms[opcode](tokens, instruction)
        else:
            instruction.operands = self._operands(tokens)
        tokens.expect(")")
        return instruction

    def _until(self, tokens: Tokens, closer: str) -> tuple[Value, ...]:
        elements = () if tokens.next == closer else self._operands(tokens)
        tokens.expect(closer)
        return elements

    def _operands(self, tokens: Tokens) -> tuple[Value, ...]:
        operands = [self.typed(tokens)]
        while tokens.comma():
            operands.append(self.typed(tokens))
        return tuple(operands)

    def _binary(self, tokens: Tokens, instruction: Instruction) -> None:
        left = self.typed(tokens)
        tokens.expect(",")
        instruction.operands = (left, self.value(tokens, left.type))
        instruction.type = left.type

    def _compare(self, tokens: Tokens, instruction: Instruction) -> None:
        instruction.predicate = tokens.take()
        self._binary(tokens, instruction)
        instruction.type = _shaped_like(instruction.operands, _BOOL)

    def _cast(self, tokens: Tokens, instruction: Instruction) -> None:
        instruction.operands = (self.typed(tokens),)
        tokens.expect("to")
        instruction.type = self._type(tokens)

    def _list(self, tokens: Tokens, instruction: Instruction) -> None:
        """Any instruction that is a plain list of operands, which decide its type."""
        if instruction.opcode == "atomicrmw":
            instruction.predicate = tokens.take()
        instruction.operands = self._operands(tokens)
        match instruction.opcode, [operand.type for operand in instruction.operands]:
            case "store", _:
                instruction.type = VOID
            case "select" | "atomicrmw", [_, type, *_]:
                instruction.type = type
            case "cmpxchg", [_, type, _]:
                instruction.type = StructType((type, _BOOL))
            case "extractelement", [VectorType(element), _]:
                instruction.type = element
            case "shufflevector", [VectorType(element), _, VectorType(_, count)]:
                instruction.type = VectorType(element, count)
            case _:
                instruction.type = instruction.operands[0].type

    def _member(self, tokens: Tokens, instruction: Instruction) -> None:
        instruction.operands = (self.typed(tokens),)
        instruction.type = instruction.operands[0].type
        if instruction.opcode == "insertvalue":
            tokens.expect(",")
            instruction.operands += (self.typed(tokens),)
        while tokens.comma():
            instruction.indices += (tokens.integer(),)
        if instruction.opcode == "extractvalue":
            for index in instruction.indices:
                match instruction.type:
                    case StructType(fields):
                        instruction.type = fields[index]
                    case ArrayType(element):
                        instruction.type = element
                    case _:
                        raise tokens.error("a struct or an array to extract from")

    def _alloca(self, tokens: Tokens, instruction: Instruction) -> None:
        instruction.element_type = self._type(tokens)
        if tokens.comma():
            instruction.operands = (self.typed(tokens),)
        if tokens.accept(",") and tokens.accept("align"):
            instruction.align = tokens.integer()
            tokens.accept(",")
        instruction.type = address_space(tokens)

    def _load(self, tokens: Tokens, instruction: Instruction) -> None:
        instruction.type = self._type(tokens)
        tokens.expect(",")
        instruction.operands = (self.typed(tokens),)

    def _address(self, tokens: Tokens, instruction: Instruction) -> None:
        instruction.element_type = self._type(tokens)
        tokens.expect(",")
        instruction.operands = self._operands(tokens)
        base = instruction.operands[0].type
        pointer = base.element if isinstance(base, VectorType) else base
        instruction.type = _shaped_like(instruction.operands, pointer)

    def _phi(self, tokens: Tokens, instruction: Instruction) -> None:
        instruction.type = self._type(tokens)
        values: list[Value] = []
        labels: list[str] = []
        while tokens.accept("["):
            values.append(self.value(tokens, instruction.type))
            tokens.expect(",")
            labels.append(name(tokens.take()))
            tokens.expect("]")
            tokens.comma()
        instruction.operands, instruction.labels = tuple(values), tuple(labels)

    def _call(self, tokens: Tokens, instruction: Instruction) -> None:
        while not starts_type(tokens.next):
            tokens.skip()
        instruction.type = self._type(tokens)
        if tokens.next == "(":  # the parameter types of a variadic function
            tokens.skip()
        if tokens.next.startswith("@"):
            instruction.callee = name(tokens.take())
        while not tokens.accept("("):
            tokens.take()
        arguments: list[Value] = []
        alignments: list[int] = []
        while not tokens.accept(")"):
            type = self._type(tokens)
            alignments.append(self._attributes(tokens).align)
            if type == _METADATA:
                while tokens.next not in (",", ")"):
                    tokens.skip()
                arguments.append(Undefined(type))
            else:
                arguments.append(self.value(tokens, type))
            tokens.accept(",")
        instruction.operands, instruction.alignments = tuple(arguments), tuple(alignments)

    def _branch(self, tokens: Tokens, instruction: Instruction) -> None:
        if tokens.next == "label":
            instruction.labels = (_label(tokens),)
        else:
            instruction.operands = (self.typed(tokens),)
            instruction.labels = (_label(tokens), _label(tokens))

    def _switch(self, tokens: Tokens, instruction: Instruction) -> None:
        values = [self.typed(tokens)]
        labels = [_label(tokens)]
        tokens.expect("[")
        while not tokens.accept("]"):
            values.append(self.typed(tokens))
            labels.append(_label(tokens))
        instruction.operands, instruction.labels = tuple(values), tuple(labels)

    def _return(self, tokens: Tokens, instruction: Instruction) -> None:
        if not tokens.accept("void"):
            instruction.operands = (self.typed(tokens),)


def _flags(tokens: Tokens) -> frozenset[str]:
    flags: list[str] = []
    while tokens.next in _FLAGS:
        flags.append(tokens.take())
    return frozenset(flags)


def _label(tokens: Tokens) -> str:
    tokens.accept(",")
    tokens.expect("label")
    return name(tokens.take())


def _shaped_like(operands: tuple[Value, ...], scalar: Type) -> Type:
    """A vector of the scalar if any operand is a vector."""
    for operand in operands:
        if isinstance(operand.type, VectorType):
            return VectorType(scalar, operand.type.count)
    return scalar


def _float_bits(token: str, bits: int) -> int:
    """LLVM prints a float as the double of the same value, and a half as its own bits."""
    if token.startswith("0xH"):
        return int(token[3:], 16)
    if token.startswith("0xL"):  # the low 64 bits come first
        return int(token[19:] + token[3:19], 16)
    hexadecimal = token.startswith("0x")
    double = int(token, 16) if hexadecimal else int.from_bytes(struct.pack(">d", float(token)))
    if bits == 64:
        return double
    if (double >> 52) & 0x7FF == 0x7FF:
        # The processor's conversion would turn a signalling NaN into a quiet one.
        return (double >> 63) << 31 | 0xFF << 23 | (double >> 29) & 0x7FFFFF
    return int.from_bytes(struct.pack(">f", *struct.unpack(">d", double.to_bytes(8))))
