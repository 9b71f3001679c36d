"""Generates the C library from the table of calls, and compiles it."""

from __future__ import annotations

import functools
from pathlib import Path

from ndpipe import cache, progress, tools
from ndpipe.opencl import protocol
from ndpipe.opencl.api import TABLE
from ndpipe.opencl.calls import Call

NAME = "libndpipe-opencl.so"
_FIXED = Path(__file__).with_name("client.c")
_FLAGS = (
    *("-x", "c", "-std=gnu11", "-O2", "-D_GNU_SOURCE", "-DCL_TARGET_OPENCL_VERSION=300"),
    # Its threads run until the program ends, so it must stay even if the loader closes it.
    *("-shared", "-fPIC", "-pthread", "-Wl,-z,nodelete", "-Wl,--as-needed", "-static-libgcc"),
)


@functools.cache
def digest() -> str:
    """Names the protocol. The server refuses a library that was generated with another."""
    return cache.digest([_source()])


def build() -> Path:
    def compile_into(folder: Path) -> None:
        headers = [f"-I{include}" for include in tools.opencl().includes]
        with progress.task("Compiling the OpenCL library"):
            named = f'-DDIGEST="{digest()}"'
            tools.run(
                "c++", *_FLAGS, named, *headers, "-", "-ldl", "-o", folder / NAME, input=_source()
            )

    return cache.cached("opencl", [digest(), *_FLAGS, tools.version("c++")], compile_into) / NAME


def _source() -> str:
    sizes = ("MESSAGE_BYTES", "SENT_BYTES", "HEAP_BYTES", "HANDLES")
    numbers = {name: getattr(protocol, name) for name in sizes}
    numbers |= {f"ORDER_{order.name}": order.value for order in protocol.Order}
    numbers |= {f"ROLE_{role.name}": role.value for role in protocol.Role}
    return "\n".join(
        [
            *(f"#define {name} {value}" for name, value in numbers.items()),
            _FIXED.read_text(encoding="utf-8"),
            *(_function(number, call) for number, call in enumerate(TABLE)),
            "static void fill_dispatch(void) {",
            *(f"    dispatch.{call.name} = (void *)forward_{call.name};" for call in TABLE),
            "}\n",
        ]
    )


def _function(number: int, call: Call) -> str:
    parameters = [f"{kind} {name}" for name, kind in call.parameters.items()]
    words = [str(number), *call.parameters, *call.sends.values()]
    if call.creates:
        parameters.append("int32_t *errcode_ret")
        ending = "if (errcode_ret) *errcode_ret = outcome.code;\n    return outcome.value;"
    else:
        ending = "return outcome.code;"
    result = "uint64_t" if call.creates else "int32_t"
    return f"""static {result} forward_{call.name}({", ".join(parameters) or "void"}) {{
    uint64_t all_words[] = {{{", ".join(words)}}}, all_sent[] = {{{", ".join([*call.sends, "0"])}}};
    struct outcome outcome = forward(all_words, {len(words)}, all_sent, {len(call.sends)});
    {ending}
}}
"""
