"""Program and kernel objects."""

from __future__ import annotations

from ndpipe.opencl.codes import Code
from ndpipe.opencl.executables import Entry, Executable
from ndpipe.opencl.objects import Context, Object
from ndpipe.opencl.sites import Request, Value
from ndpipe.opencl.sources import Objects

SUCCESS, NOT_BUILT, FAILED, IN_PROGRESS = 0, -1, -2, -3
"""The statuses of a build."""


class Loaded(Object):
    """Keeps an executable's devices open. A launch may outlive its program, or that one's build."""

    def __init__(self, context: Context, executable: Executable) -> None:
        super().__init__(context.session)
        self.executable = executable

    def end(self) -> None:
        self.session.executor.retire(self.executable)


class Program(Object):
    INVALID = Code.INVALID_PROGRAM

    def __init__(self, context: Context, source: bytes | None = None) -> None:
        super().__init__(context.session, context)
        self.context, self.source = context, source
        self.binary: Executable | Objects | None = None
        self.loaded: Loaded | None = None
        self.status, self.options, self.log = NOT_BUILT, "", ""
        self.kernels = 0
        """How many kernel objects there are, each of which forbids another build."""

    def replace_binary(self, binary: Executable | Objects | None) -> None:
        if binary is self.binary:
            return
        if self.loaded:
            self.loaded.drop()
        self.binary, self.loaded = binary, None
        if isinstance(binary, Executable):
            self.loaded = Loaded(self.context, binary)
            self.loaded.hold()

    def end(self) -> None:
        self.replace_binary(None)


class Kernel(Object):
    INVALID = Code.INVALID_KERNEL

    def __init__(self, program: Program, entry: Entry) -> None:
        super().__init__(program.session, program)
        assert program.loaded
        self.program, self.loaded, self.entry = program, program.loaded, entry
        self.values: dict[int, Value] = {}
        """The arguments that have been set, by their index."""
        self.latest: Request | None = None
        """Its latest launch, whose sizes need no second check."""
        self.changed = False
        """Whether an argument has been given another value since."""
        program.kernels += 1

    def end(self) -> None:
        self.program.kernels -= 1
