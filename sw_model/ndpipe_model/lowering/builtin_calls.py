"""Lowers the calls of built-in functions that compute, or that move one vector."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ndpipe.errors import Location
from ndpipe.frontend.builtins import Builtin, Conversion, VectorAccess, from_intrinsic, scalar_bits
from ndpipe.frontend.llvm import (
    VOID,
    ArrayType,
    FloatType,
    Instruction,
    IntType,
    Type,
    Undefined,
    VectorType,
)
from ndpipe_model.kernel.flat import Builder, Operand, Parts
from ndpipe_model.kernel.shapes import UnsupportedError, element
from ndpipe_model.lowering.arithmetic import FLOAT_STEPS, Arithmetic, each
from ndpipe_model.lowering.storage import Storage
from ndpipe_model.numerics import builtins, conversions, relational
from ndpipe_model.numerics.common import GEOMETRIC
from ndpipe_model.numerics.floats import Float
from ndpipe_model.numerics.integers import Integer
from ndpipe_model.numerics.mathematics import WITH_POINTER
from ndpipe_model.numerics.words import Word, mask, where

_HALF = Float(16, subnormals=True)


class BuiltinCalls:
    def __init__(self, builder: Builder, arithmetic: Arithmetic, storage: Storage) -> None:
        self._builder = builder
        self._arithmetic = arithmetic
        self._storage = storage

    def lower(
        self, builtin: Builtin, call: Instruction, location: Location, values: Sequence[Parts]
    ) -> Parts:
        builtin = from_intrinsic(call.callee) or builtin
        name = builtin.name
        if not builtin.args:
            raise UnsupportedError(f"the function '{name}'")
        if access := VectorAccess.of(builtin):
            return self._vector_access(access, builtin, call, location, values)
        if conversion := Conversion.of(builtin):
            if conversion.cast:
                return self._arithmetic.lower(replace(call, opcode=conversion.cast), values)
            return self._each(self._converter(conversion), values)
        if name in WITH_POINTER:
            return self._two_results(builtin, call, location, values)
        if name in builtins.WITH_OVERFLOW:
            opcode, overflows = builtins.WITH_OVERFLOW[name]
            plain = replace(call, opcode=opcode, type=call.operands[0].type)
            flags = self._each(partial(overflows, _integer(builtin.args[0])), values)
            return self._arithmetic.lower(plain, values) + flags
        if name in GEOMETRIC:
            return self._geometric(builtin, call, values)
        if name in ("shuffle", "shuffle2"):
            elements = [word for value in values[:-1] for word in value]
            return self._each(relational.shuffle, [values[-1], *((word,) for word in elements)])
        if name in ("any", "all"):
            function = partial(relational.signs, name, scalar_bits(builtin.args[0]))
            return (self._builder.apply(function, *values[0]),)
        count = len(values) if name == "fpclass" else len(builtin.args)
        return self._each(self._on_words(builtin, call.type), values[:count])

    def _on_words(self, builtin: Builtin, result: Type) -> Callable[..., Word]:
        name, first = builtin.name, builtin.args[0]
        scalar, in_vector = element(result), isinstance(result, VectorType)
        assert isinstance(scalar, IntType | FloatType)
        if name == "select":
            deciding = 1 << scalar.bits - 1 if in_vector else mask(scalar.bits)
            return partial(relational.select, deciding)
        if name == "bitselect":
            return relational.bitselect
        if name in relational.TESTS:
            test = partial(relational.TESTS[name], self._float(first))
            true = mask(scalar.bits) if in_vector else 1
            return lambda *words: where(test(*words), true, 0)
        if name == "fpclass":
            return partial(relational.fpclass, self._float(first))
        if "int" in first and name in builtins.INTEGER:
            return partial(builtins.INTEGER[name], _integer(first))
        if name in builtins.FLOAT:
            # Only `nan` makes a floating-point number out of an integer.
            type = f"float{scalar.bits}" if "int" in first else first
            return partial(builtins.FLOAT[name], self._float(type))
        raise UnsupportedError(f"the function '{name}'")

    def _converter(self, conversion: Conversion) -> Callable[..., Word]:
        source, target, _, rounding = conversion
        if "int" in source and "int" in target:
            return partial(conversions.saturate, _integer(source), _integer(target))
        if "int" in source:
            return partial(
                conversions.from_integer, _integer(source), self._float(target), rounding
            )
        if "int" in target:
            return partial(conversions.to_integer, self._float(source), _integer(target), rounding)
        return partial(conversions.narrow, self._float(source), self._float(target), rounding)

    def _geometric(self, builtin: Builtin, call: Instruction, values: Sequence[Parts]) -> Parts:
        function = partial(GEOMETRIC[builtin.name], self._float(builtin.args[0]))
        length = len(values[0])

        def one_element(index: int, *words: Word) -> Word:
            return function(*(words[k : k + length] for k in range(0, len(words), length)))[index]

        words = [word for value in values for word in value]
        count = call.type.count if isinstance(call.type, VectorType) else 1
        apply = partial(self._builder.apply, steps=2 * len(words) * FLOAT_STEPS)
        return tuple(apply(partial(one_element, index), *words) for index in range(count))

    def _two_results(
        self, builtin: Builtin, call: Instruction, location: Location, values: Sequence[Parts]
    ) -> Parts:
        function = partial(WITH_POINTER[builtin.name], self._float(builtin.args[0]))
        first = self._each(lambda *words: function(*words)[0], values[:-1])
        second = self._each(lambda *words: function(*words)[1], values[:-1])
        bits = scalar_bits(builtin.args[-1])
        alignment = bits // 8 << (len(second) - 1).bit_length()
        store = _access(call, VectorType(IntType(bits), len(second)), alignment, stores=True)
        self._storage.store(store, location, second, values[-1])
        return first

    def _vector_access(
        self,
        access: VectorAccess,
        builtin: Builtin,
        call: Instruction,
        location: Location,
        values: Sequence[Parts],
    ) -> Parts:
        word = IntType(scalar_bits(builtin.args[-1]))
        step = Instruction("getelementptr", call.operands[-1].type, call.operands[:-3:-1])
        step.element_type = ArrayType(word, access.stride)
        pointer = self._arithmetic.lower(step, values[:-3:-1])
        alignment = access.alignment * word.bits // 8
        move = _access(call, VectorType(word, access.length), alignment, stores=access.stores)
        if not access.stores:
            words = self._storage.load(move, location, pointer)
            widen = partial(self._float("float32").from_float, _HALF)
            return self._each(widen, [words]) if access.halves else words
        words = values[0]
        if access.halves:
            source = self._float(builtin.args[0])
            words = self._each(partial(conversions.narrow, source, _HALF, access.rounding), [words])
        self._storage.store(move, location, words, pointer)
        return ()

    def _each(self, function: Callable[..., Word], values: Sequence[Parts]) -> Parts:
        def apply(*operands: Operand) -> Operand:
            return self._builder.apply(function, *operands, steps=FLOAT_STEPS)

        return each(apply, values)

    def _float(self, scalar: str) -> Float:
        return self._arithmetic.float_type(FloatType(scalar_bits(scalar)))


def _integer(scalar: str) -> Integer:
    return Integer(scalar_bits(scalar), signed=scalar.startswith("int"))


def _access(call: Instruction, type: Type, alignment: int, *, stores: bool) -> Instruction:
    """A load or a store through a pointer like the call's last argument."""
    if stores:
        return Instruction("store", VOID, (Undefined(type), call.operands[-1]), align=alignment)
    return Instruction("load", type, call.operands[-1:], align=alignment)
