"""The table of calls, from which the C library is generated and by which the server answers it.

`@call` enters a function under its own name. Its annotations give the C prototype:

| Annotation | In C |
|---|---|
| `int` | A pointer, a `size_t` or a bit field |
| `UInt`, `Int` | `cl_uint` or `cl_bool`, and `cl_int` |
| An `Object` | Its handle. Any other handle is refused with the code for that kind. |
| `Waits`, `Query` | The three last parameters of every command, and the four of every query |

A function that returns None gives an error code in C. One that returns an object or an address
has `errcode_ret` as a last parameter.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar, get_type_hints, overload

from ndpipe.opencl.codes import Code, Refusal, require
from ndpipe.opencl.objects import Object

if TYPE_CHECKING:
    from ndpipe.opencl.session import Caller

UInt = Annotated[int, "uint32_t"]
Int = Annotated[int, "int32_t"]
_C_TYPES: dict[object, str] = {UInt: "uint32_t", Int: "int32_t"}
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Waits(NamedTuple):
    length: UInt
    events: int
    event: int
    """Where the command's own event goes, or null."""


class Query(NamedTuple):
    name: UInt
    size: int
    value: int
    size_ret: int

    def answer(self, caller: Caller, values: Mapping[int, bytes]) -> None:
        value = values.get(self.name)
        if value is None:
            raise Refusal(Code.INVALID_VALUE)
        require(not self.value or self.size >= len(value))
        caller.write(self.value, value)
        caller.write(self.size_ret, u64(len(value)))


def u32(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}I", *(number & 0xFFFFFFFF for number in numbers))


def u64(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def text(string: str) -> bytes:
    return string.encode(errors="surrogateescape") + b"\0"


class Call:
    """A message is the call's number, its parameters, the sizes of what it sends, and that."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        kinds: Mapping[str, Any],
        sends: Mapping[str, str] | None = None,
        *,
        creates: bool,
    ) -> None:
        self.name, self._function, self.creates = name, function, creates
        self.sends = dict(sends or {})
        """For some pointers, a C expression for the bytes that the server is likely to read."""
        self.parameters: dict[str, str] = {}
        """The C type of each."""
        self._readers: list[tuple[int, int, Any]] = []
        for parameter, kind in kinds.items():
            first = len(self.parameters) + 1
            if kind in (Waits, Query):
                for part, each in get_type_hints(kind, include_extras=True).items():
                    self.parameters[f"{parameter}_{part}"] = _C_TYPES.get(each, "uint64_t")
                self._readers.append((first, len(self.parameters) + 1, kind))
            else:
                self.parameters[parameter] = _C_TYPES.get(kind, "uint64_t")
                is_handle = isinstance(kind, type) and issubclass(kind, Object)
                self._readers.append((first, 0, kind if is_handle else None))
            if kind is Waits:
                self.sends[f"{parameter}_events"] = f"8ull * {parameter}_length"
        codes = "".join("q" if c == "int32_t" else "Q" for c in self.parameters.values())
        self._layout = struct.Struct(f"<Q{codes}{len(self.sends)}Q")
        self._pointers = [list(self.parameters).index(pointer) + 1 for pointer in self.sends]

    def answer(self, caller: Caller, message: bytes) -> int:
        """The call's value, which is 0 unless it creates something."""
        words, start = self._layout.unpack_from(message), self._layout.size
        sent = caller.sent = {}
        for pointer, size in zip(self._pointers, words[len(self.parameters) + 1 :], strict=True):
            if size:
                sent[words[pointer]] = message[start : start + size]
                start += size
        handles = caller.session.handles
        result = self._function(
            caller,
            *[
                words[first]
                if kind is None
                else kind._make(words[first:end])
                if end
                else handles.find(words[first], kind)
                for first, end, kind in self._readers
            ],
        )
        return handles.issue(result, caller) if isinstance(result, Object) else result or 0


TABLE: list[Call] = []
"""`api` fills it as it is imported."""


@overload
def call(function: _Function, /) -> _Function: ...
@overload
def call(*names: str, **sends: str) -> Callable[[_Function], _Function]: ...
def call(*names: Any, **sends: str) -> Any:
    """Enters a function under its own name, or under each of `names`. See `Call.sends`."""
    if names and callable(names[0]):
        return call()(names[0])

    def enter(function: _Function) -> _Function:
        kinds = get_type_hints(function, include_extras=True)
        creates = kinds.pop("return") is not type(None)
        del kinds["caller"]
        for name in names or [function.__name__]:
            TABLE.append(Call(name, function, kinds, sends, creates=creates))
        return function

    return enter
