"""Makes the front end's channel calls pass their data by value, so that it need not be in RAM."""

from __future__ import annotations

import re

from ndpipe.frontend.builtins import CHANNEL_READ, CHANNEL_WRITE

RECEIVE, SEND = "ndpipe_receive.", "ndpipe_send."
"""Both take the channel and whether to block; `SEND` also takes the data. The answer of `RECEIVE`
is the data with a 32-bit flag above it."""

_CALL = re.compile(
    rf"^\s+(?P<result>%\S+) = call .*@(?P<callee>{CHANNEL_READ}|{CHANNEL_WRITE})\("
    r"(?P<handle>.*), ptr (?:\w+ )*(?P<data>%\S+), "
    r"i32 (?:noundef )?(?P<size>\d+), i32 (?:noundef )?(?P<blocking>\d)\)"
    r".*?(?P<debug>, !dbg !\d+)?$",
    re.MULTILINE,
)


def pass_by_value(text: str) -> str:
    declarations: set[str] = set()

    def rewrite(call: re.Match[str]) -> str:
        bits, name = 8 * int(call["size"]), f"%ndpipe.transfer.{call.start()}"
        data, args = f"i{bits}", f"{call['handle']}, i32 {call['blocking']}"
        if call["callee"] == CHANNEL_WRITE:
            declarations.add(f"declare i32 @{SEND}{bits}(ptr addrspace(2), i32, {data}) nounwind")
            lines = [
                f"{name} = load {data}, ptr {call['data']}, align 1",
                f"{call['result']} = call i32 @{SEND}{bits}({args}, {data} {name})",
            ]
        else:
            answer = f"i{bits + 32}"
            declarations.add(f"declare {answer} @{RECEIVE}{bits}(ptr addrspace(2), i32) nounwind")
            lines = [
                f"{name} = call {answer} @{RECEIVE}{bits}({args})",
                f"{name}.data = trunc {answer} {name} to {data}",
                f"store {data} {name}.data, ptr {call['data']}, align 1",
                f"{name}.flag = lshr {answer} {name}, {bits}",
                f"{call['result']} = trunc {answer} {name}.flag to i32",
            ]
        return "\n".join(f"  {line}{call['debug'] or ''}" for line in lines)

    text = _CALL.sub(rewrite, text)
    return "\n".join([text, *sorted(declarations), ""])
