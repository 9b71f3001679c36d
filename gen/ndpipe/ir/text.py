"""The region IR as text, for people and for tests."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ndpipe.ir import (
    Access,
    Atomic,
    Constant,
    DependenceCheck,
    Forward,
    IsolatedLoop,
    Keep,
    Kernel,
    Loop,
    Op,
    Position,
    Publish,
    Recall,
    Recent,
    Reorderable,
    Resume,
    Retire,
    ScratchBase,
    Transfer,
    walk,
)


def to_text(kernel: Kernel) -> str:
    ops = [op for op in walk([*kernel.setup, *kernel.body]) if not isinstance(op, Constant)]
    names = {op: f"%{op.name}{'.' if op.name else ''}{k}" for k, op in enumerate(ops)}
    lines = [f"kernel {kernel.signature.name}"]
    if kernel.setup:
        lines += ["  setup", *_region(kernel.setup, names, "    ")]
    return "\n".join([*lines, *_region(kernel.body, names, "  ")]) + "\n"


def _region(ops: Sequence[Op], names: dict[Op, str], indent: str) -> Iterator[str]:
    def name(op: Op) -> str:
        return f"{op.value}:{op.width}" if isinstance(op, Constant) else names.get(op, "%?")

    for op in (op for op in ops if not isinstance(op, Constant)):
        target = (
            f"{name(op)}:{op.width} = "
            if op.width or isinstance(op, Loop | DependenceCheck)
            else ""
        )
        attributes = " ".join(filter(None, _attributes(op, name)))
        words = [f"{indent}{target}{op.mnemonic}", attributes and f"[{attributes}]"]
        yield " ".join(filter(None, [*words, ", ".join(map(name, op.args))]))
        if isinstance(op, Loop):
            yield from _region(op.body, names, indent + "  ")
            for carried, value in op.next.items():
                yield f"{indent}  next {name(carried)} = {name(value)}"
            if not isinstance(op, IsolatedLoop):
                yield f"{indent}  again {name(op.again)}"


def _attributes(op: Op, name: Callable[[Op], str]) -> list[str]:
    match op:
        case Access():
            target = op.memory.name if op.memory else "|".join(sorted(op.buffers or "?"))
            manner = f"atomic {op.function}" if isinstance(op, Atomic) else "volatile" * op.volatile
            return [target, f"{op.lanes}x{op.size}", manner]
        case Loop():
            unroll = f"unroll {op.hints.unroll}" if op.hints.unroll else ""
            return [
                "grouped" * op.grouped,
                "lone" * op.hints.lone,
                "by rows" * op.hints.by_rows,
                unroll,
            ]
        case Recall() | Keep():
            return [op.cell.name, "per group" * op.cell.per_group]
        case Transfer():
            return [op.channel, "" if op.blocking else "non-blocking"]
        case Reorderable():
            return ["relaxed" * op.relaxed]
        case Resume():
            return ["cautious" * op.cautious]
        case Position():
            return [op.field]
        case ScratchBase():
            return [op.array.name]
        case DependenceCheck():
            return [f"at most {op.limit}" if op.limit else ""]
        case Retire():
            return [name(op.check)]
        case Recent() | Publish():
            return [name(op.lookup)]
        case Forward():
            return [name(store) for store in op.stores]
        case _:
            return [str(getattr(op, attribute)) for attribute in op.attributes]
