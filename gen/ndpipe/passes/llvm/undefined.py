"""Takes from LLVM every licence that OpenCL C, as ndpipe defines it, does not give.

LLVM may delete the path to undefined behaviour, and spreads poison to all that is computed from
it. Here integers wrap, and an unset variable or a stray read spoils only the bits that come from
it. So the IR that `opt` sees has no poison, and `undef` only for variables that are not set.

What is left undefined is what stops the model: a store outside its variable, and reaching
`__builtin_unreachable()`. `inbounds` stays, for trip counts: the passes that we run take from it
only that a pointer does not wrap round the address space.
"""

from __future__ import annotations

import re

from ndpipe.passes.llvm.division import guard_divisions

_PROMISE = re.compile(
    r" (?:nuw|nsw|nusw|exact|disjoint|nneg|samesign|noundef|nonnull|noreturn|fast|nnan|ninf"
    r"|(?:nofpclass|range|dereferenceable(?:_or_null)?)\([^)]*\))(?=[ ,)])"
    r"|, !(?:range|noundef|nonnull|align) !\d+"
)
_CODE = re.compile(r"^(?:  |define |declare |attributes ).*", re.MULTILINE)
_ASSUMPTION = re.compile(r"^  call void @llvm\.assume\(.*\n", re.MULTILINE)
_POISON_FLAG = re.compile(r"(@llvm\.(?:ctlz|cttz|abs)\.\w+\(.*, i1) true\)")

_DEFINITION = re.compile(r"^define .*?^\}", re.MULTILINE | re.DOTALL)
_ALLOCA = re.compile(r"^  (%\S+) = alloca ", re.MULTILINE)
_FIELD = re.compile(r"^  (%\S+) = getelementptr .*, ptr (%\S+), i32 0, i32 \d+\b", re.MULTILINE)
_LOAD = re.compile(
    r"^  (?P<result>%\S+) = (?P<load>load (?P<type><[^>]*>|(?!ptr)\w+), "
    r"ptr (?:addrspace\(2\) )?(?!addrspace)(?P<address>[^,]+).*?)(?P<debug>, !dbg !\d+)?$",
    re.MULTILINE,
)
_ELEMENT = re.compile(
    r"^  (?P<result>%\S+) = (?P<access>(?P<verb>extract|insert)element "
    r"(?P<vector>(?P<type><(?P<length>\d+) x (?P<element>\w+)>) (?:<[^>]*>|[^,]+)),.* "
    r"(?P<index>i\d+ (?P<value>[^,\s]+)))(?P<debug>, !dbg !\d+)?$",
    re.MULTILINE,
)


def define_behaviour(text: str) -> str:
    text = _CODE.sub(lambda line: _PROMISE.sub("", line[0]), _ASSUMPTION.sub("", text))
    text = _POISON_FLAG.sub(r"\1 false)", text)
    text = _DEFINITION.sub(lambda function: _freeze_loads(function[0]), text)
    return guard_divisions(_ELEMENT.sub(_guard_element, text))


def _freeze_loads(function: str) -> str:
    """LLVM makes poison of a read past a private array or a table, once the index is constant."""
    inside = set(_ALLOCA.findall(function))
    for found in _FIELD.finditer(function):
        if found[2] in inside and " x " not in found[0]:
            inside.add(found[1])

    def frozen(found: re.Match[str]) -> str:
        if found["address"] in inside:
            return found[0]
        loaded, debug = f"%loaded-{found.start()}", found["debug"] or ""
        return (
            f"  {loaded} = {found['load']}{debug}\n"
            f"  {found['result']} = freeze {found['type']} {loaded}{debug}"
        )

    return _LOAD.sub(frozen, function)


def _guard_element(found: re.Match[str]) -> str:
    """Past the end of a vector, a subscript reads 0 and writes nothing."""
    if found["value"].isdigit() and int(found["value"]) < int(found["length"]):
        return found[0]
    stem, reads = f"%element-{found.start()}", found["verb"] == "extract"
    type = found["element" if reads else "type"]
    otherwise = f"{type} zeroinitializer" if reads else found["vector"]
    lines = [
        f"{stem} = {found['access']}",
        f"{stem}.inside = icmp ult {found['index']}, {found['length']}",
        f"{found['result']} = select i1 {stem}.inside, {type} {stem}, {otherwise}",
    ]
    return "\n".join(f"  {line}{found['debug'] or ''}" for line in lines)
