"""The region IR as text, for people and for tests."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ndpipe.ir.ops import Access, Cell, Kernel, Kind, Loop, Op, Position, Transfer, walk


def to_text(kernel: Kernel) -> str:
    ops = [op for op in walk([*kernel.setup, *kernel.body]) if op.kind is not Kind.CONST]
    names = {op: f"%{op.name}{'.' if op.name else ''}{k}" for k, op in enumerate(ops)}
    lines = [f"kernel {kernel.signature.name}"]
    if kernel.setup:
        lines += ["  setup", *_region(kernel.setup, names, "    ")]
    return "\n".join([*lines, *_region(kernel.body, names, "  ")]) + "\n"


def _region(ops: Sequence[Op], names: dict[Op, str], indent: str) -> Iterator[str]:
    def name(op: Op) -> str:
        return f"{op.detail}:{op.width}" if op.kind is Kind.CONST else names.get(op, "%?")

    for op in ops:
        if op.kind is Kind.CONST:
            continue
        target = f"{name(op)}:{op.width} = " if op.width or op.kind is Kind.LOOP else ""
        words = [f"{indent}{target}{op.kind}", _detail(op), ", ".join(map(name, op.args))]
        yield " ".join(filter(None, words))
        if isinstance(loop := op.detail, Loop):
            yield from _region(loop.body, names, indent + "  ")
            for carried, value in loop.next.items():
                yield f"{indent}  next {name(carried)} = {name(value)}"
            yield f"{indent}  again {name(loop.again)}"


def _detail(op: Op) -> str:
    match detail := op.detail:
        case None:
            return ""
        case Access():
            target = (
                detail.memory.name if detail.memory else "|".join(sorted(detail.buffers or "?"))
            )
            manner = f" atomic {detail.atomic}" if detail.atomic else " volatile" * detail.volatile
            return f"[{target} {detail.lanes}x{detail.size}{manner}]"
        case Loop():
            return "[grouped]" if detail.grouped else ""
        case Cell():
            return f"[{detail.name}{' per group' * detail.per_group}]"
        case Transfer():
            return f"[{detail.channel}{'' if detail.blocking else ' non-blocking'}]"
        case Position():
            return f"[{detail.field}]"
        case _:
            return f"[{detail}]"
