"""Program and kernel objects."""

from __future__ import annotations

from ndpipe.opencl.codes import Code
from ndpipe.opencl.executables import Entry, Executable
from ndpipe.opencl.objects import Context, Object
from ndpipe.opencl.sites import Site, Sizes, Value
from ndpipe.opencl.sources import Objects

SUCCESS, NOT_BUILT, FAILED, IN_PROGRESS = 0, -1, -2, -3
"""The statuses of a build."""


class Program(Object):
    INVALID = Code.INVALID_PROGRAM

    def __init__(self, context: Context, source: bytes | None = None) -> None:
        super().__init__(context.session, context)
        self.context, self.source = context, source
        self.binary: Executable | Objects | None = None
        self.status, self.options, self.log = NOT_BUILT, "", ""
        self.kernels = 0
        """How many kernel objects there are, each of which forbids another build."""

    def replace_binary(self, binary: Executable | Objects | None) -> None:
        if isinstance(self.binary, Executable) and binary is not self.binary:
            self.session.executor.retire(self.binary)
        self.binary = binary

    def end(self) -> None:
        self.replace_binary(None)


class Kernel(Object):
    INVALID = Code.INVALID_KERNEL

    def __init__(self, program: Program, entry: Entry) -> None:
        super().__init__(program.session, program)
        self.program, self.entry = program, entry
        self.values: dict[int, Value] = {}
        """The arguments that have been set, by their index."""
        self.accepted: tuple[Sizes, dict[int, int], Site] | None = None
        """The sizes and `__local` sizes of its latest launch, which need no second check."""
        program.kernels += 1

    def end(self) -> None:
        self.program.kernels -= 1
