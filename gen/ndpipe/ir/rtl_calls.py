"""Calls of a user's Verilog module. The arguments lie side by side, each as wide as its port."""

from __future__ import annotations

from ndpipe.ir.op import Effect, Op, operation
from ndpipe.rtl import RtlFunction


@operation
class RtlValue(Op, mnemonic="rtl"):
    """Of a stall-free function without side effects, which is computed like any other value."""

    operands = ("arguments",)
    function: RtlFunction
    arguments: Op

    def result_width(self) -> int:
        return self.function.output.width


@operation
class RtlCall(Effect, mnemonic="call"):
    """Of any other function. It gives zeros unless it is enabled."""

    operands = ("enable", "arguments")
    function: RtlFunction
    enable: Op
    arguments: Op

    def result_width(self) -> int:
        return self.function.output.width
