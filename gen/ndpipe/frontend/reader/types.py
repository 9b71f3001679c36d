"""Types, and the attributes that stand beside them in a call or a definition."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ndpipe.frontend.llvm import (
    VOID,
    ArrayType,
    FloatType,
    IntType,
    OpaqueType,
    PointerType,
    Space,
    StructType,
    Type,
    VectorType,
)
from ndpipe.frontend.reader.tokens import Tokens, name, string

_POINTERS = {space.value: PointerType(space) for space in Space}
_WORDS: dict[str, Type] = {
    "void": VOID,
    "half": FloatType(16),
    "float": FloatType(32),
    "double": FloatType(64),
    "fp128": FloatType(128),
    **{word: OpaqueType(word) for word in ("metadata", "label", "token", "opaque")},
    **{f"i{bits}": IntType(bits) for bits in (1, 8, 16, 32, 64)},
}
_PARAMETER_FLAGS = frozenset(
    """allocalign allocptr byref captures dead_on_return dead_on_unwind dereferenceable
    dereferenceable_or_null elementtype immarg initializes inreg nest noalias nocapture noext
    nofpclass nofree nonnull noundef range readnone readonly returned signext sret writable
    writeonly zeroext""".split()  # noqa: SIM905
)


class ParameterAttributes(NamedTuple):
    byval: Type | None
    align: int
    flags: frozenset[str]
    sret: Type | None


def starts_type(token: str) -> bool:
    return (
        token in _WORDS
        or token in ("ptr", "<", "[", "{", "target")
        or token.startswith("%")
        or (token.startswith("i") and token[1:].isdigit())
    )


def address_space(tokens: Tokens) -> PointerType:
    """The pointer type for an optional `addrspace(N)`."""
    if not tokens.accept("addrspace"):
        return _POINTERS[0]
    tokens.expect("(")
    pointer = _POINTERS.get(tokens.integer())
    if pointer is None:
        raise tokens.error("one of OpenCL's address spaces")
    tokens.expect(")")
    return pointer


class Types:
    """Reads types. A named one is replaced by its definition, which may come later in the text."""

    def __init__(self, definitions: Mapping[str, str]) -> None:
        self._definitions = definitions
        self._known = dict(_WORDS)

    def read(self, tokens: Tokens) -> Type:
        if not starts_type(tokens.next):
            raise tokens.error("a type")
        token = tokens.take()
        if known := self._known.get(token):
            return known
        match token:
            case "ptr":
                return address_space(tokens)
            case "{":
                return StructType(self._fields(tokens))
            case "<" if tokens.accept("{"):
                fields = self._fields(tokens)
                tokens.expect(">")
                return StructType(fields, packed=True)
            case "<" | "[":
                count = tokens.integer()
                tokens.expect("x")
                element = self.read(tokens)
                tokens.expect(">" if token == "<" else "]")
                return (VectorType if token == "<" else ArrayType)(element, count)
            case "target":
                return OpaqueType(string(tokens.skip()[1]))
            case _:
                self._known[token] = self._named(token, tokens)
                return self._known[token]

    def attributes(self, tokens: Tokens) -> ParameterAttributes:
        """Reads what stands between a parameter's or an argument's type and its name."""
        byval, sret, align = None, None, 0
        flags: set[str] = set()
        while True:
            if tokens.accept("align"):
                align = tokens.integer()
            elif tokens.accept("byval"):
                tokens.expect("(")
                byval = self.read(tokens)
                tokens.expect(")")
            elif tokens.accept("sret"):
                tokens.expect("(")
                sret = self.read(tokens)
                flags.add("sret")
                tokens.expect(")")
            elif tokens.next in _PARAMETER_FLAGS:
                flags.add(tokens.take())
                if tokens.next == "(":
                    tokens.skip()
            else:
                return ParameterAttributes(byval, align, frozenset(flags), sret)

    def _named(self, token: str, tokens: Tokens) -> Type:
        if token[0] == "i":
            return IntType(int(token[1:]))
        if token not in self._definitions:
            raise tokens.error(f"a definition of the type {name(token)}")
        return self.read(Tokens(self._definitions[token]))

    def _fields(self, tokens: Tokens) -> tuple[Type, ...]:
        fields: list[Type] = []
        while not tokens.accept("}"):
            fields.append(self.read(tokens))
            tokens.accept(",")
        return tuple(fields)
