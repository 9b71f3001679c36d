"""What all operations share."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

from ndpipe.errors import Location


class Op:
    """An operation, and the value that it gives: a plain vector of `width` bits.

    A subclass lists in `operands` those of its fields that hold the values it uses. Each is a
    value, a tuple of values or None. Its other fields are attributes, fixed at compile time.
    """

    mnemonic: ClassVar[str]
    operands: ClassVar[tuple[str, ...]] = ()
    attributes: ClassVar[tuple[str, ...]] = ()
    field_names: ClassVar[tuple[str, ...]] = ()

    width: int
    args: tuple[Op, ...]
    """The values of all its operands, for code that treats them alike."""
    location: Location | None = None
    name: str = ""
    """The source variable that holds the value, if there is one."""
    zeros: int = 0
    """The bits that are known to be clear."""
    ones: int = 0
    """The bits that are known to be set."""

    def __init_subclass__(cls, mnemonic: str = "") -> None:
        cls.mnemonic = mnemonic or cls.__name__.lower()

    def __post_init__(self) -> None:
        args: list[Op] = []
        for name in self.operands:
            operand = getattr(self, name)
            args += [operand] if isinstance(operand, Op) else operand or ()
        self.args = tuple(args)
        self.width = self.result_width()

    def __repr__(self) -> str:
        return f"<{self.mnemonic}:{self.width} {self.name or self.location or ''}>"

    def result_width(self) -> int:
        """A subclass either computes this, or has a field `width`."""
        return self.width

    def widths_agree(self) -> bool:
        """Whether its operands are as wide as it needs them. The verifier asks."""
        return True

    def with_operands(self, value: Callable[[Op], Op], /, **changes: Any) -> Self:
        """A new operation like this one, with `value(old)` in place of each operand."""
        given = {name: getattr(self, name) for name in self.field_names}
        for name in self.operands:
            if (old := given[name]) and name not in changes:
                given[name] = value(old) if isinstance(old, Op) else tuple(map(value, old))
        return type(self)(**given | changes)

    def rewire(self, old: Op, new: Op) -> None:
        """Uses `new` in place of `old`. Only for a pass that has just made this operation."""
        if old in self.args:
            changed = self.with_operands(lambda arg: new if arg is old else arg)
            for name in (*self.operands, "args"):
                setattr(self, name, getattr(changed, name))

    @property
    def identity(self) -> Hashable:
        """Equal for two operations without effects that give the same value."""
        return type(self), self.width, self.args, *(getattr(self, a) for a in self.attributes)

    @property
    def mask(self) -> int:
        return (1 << self.width) - 1

    @property
    def most(self) -> int:
        """The largest unsigned value that it may have."""
        return self.mask & ~self.zeros

    @property
    def constant(self) -> int | None:
        return None


_Class = TypeVar("_Class", bound=type[Op])


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def operation(cls: _Class) -> _Class:
    """Makes the annotations of a subclass of `Op` its fields."""
    made: Any = dataclass(eq=False, repr=False)(cls)
    cls.field_names = tuple(each.name for each in fields(made))
    cls.attributes = tuple(n for n in cls.field_names if n != "width" and n not in cls.operands)
    return cls


class Effect(Op):
    """Its place in the program's order matters, so it is never shared with an equal operation."""

    def result_width(self) -> int:
        return 0
