"""Runs one job: binds its arguments, then takes its work-groups a batch at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndpipe import progress
from ndpipe.errors import LaunchError
from ndpipe.frontend.layout import Layout
from ndpipe.frontend.llvm import Parameter, Space
from ndpipe.frontend.program import Argument, Program
from ndpipe.job import Buffer, Job
from ndpipe_model.codegen import Code
from ndpipe_model.flat import Region
from ndpipe_model.items import Items
from ndpipe_model.lockstep import Lockstep
from ndpipe_model.memory import Memory
from ndpipe_model.slices import CopyLoop
from ndpipe_model.storage import cells, free_address
from ndpipe_model.watchdog import Watchdog

BATCH_ITEMS = 8192
"""Enough to hide the cost of a call to NumPy, and few enough to stay in the processor's cache."""
BATCH_BYTES = 128 << 20


class Launch:
    def __init__(self, program: Program, code: Code, job: Job) -> None:
        self._code = code
        self._job = job
        self._layout = Layout(program.module.pointer_bits)
        nothing = Region("nothing", Space.GLOBAL, 0, 0)
        self._regions = [nothing, nothing, *code.kernel.regions.values()]  # NULL and UNKNOWN first
        self._contents = {buffer: buffer.data.data for buffer in job.buffers}
        self._written: dict[Buffer, int] = {}
        """The region of each buffer that the kernel can write."""
        arguments = program.kernels[job.kernel].args
        parameters = program.module.functions[job.kernel].parameters
        self._inputs = [
            word
            for argument, parameter, data in zip(arguments, parameters, job.args, strict=True)
            for word in self._bind(argument, parameter, data)
        ]

    def run(self, max_steps: int) -> None:
        """Changes the job's buffers only if the whole run succeeds."""
        ndrange, pointer_bits = self._job.ndrange, self._layout.pointer_bits
        items = Items(ndrange, pointer_bits)
        groups = math.prod(ndrange.num_groups)
        batch = max(1, min(groups, self._groups_that_fit(items.group_size)))
        memory = Memory(self._regions, items, batch, pointer_bits)
        total = groups if groups > batch else None
        with progress.task(f"Running {self._job.kernel} in the model", total) as task:
            for done in range(0, groups, batch):
                items.begin(done, min(batch, groups - done))
                memory.clear_local()

                def report(steps: int, done: int = done) -> None:
                    task.update(done if total else steps)

                report(0)
                self._run_batch(items, memory, Watchdog(self._code.flow, items, max_steps, report))
        for buffer, region in self._written.items():
            if buffer.data.flags.writeable:
                buffer.data[:] = memory.contents(region)

    def _run_batch(self, items: Items, memory: Memory, watchdog: Watchdog) -> None:
        names = self._names(items, memory)
        with np.errstate(all="ignore"):
            if len(items.everyone) == 1:
                names.update(repeated=watchdog.repeated, watch=watchdog.watch)
                exec(self._code.for_one, names)
                for loop in self._code.copy_loops:
                    names[f"slice{loop.head}"] = CopyLoop(names[f"trace{loop.head}"], memory)
                names["run"](*self._inputs)
            else:
                exec(self._code.for_many, names)
                Lockstep(self._code, names, items).run(self._inputs, watchdog)

    def _names(self, items: Items, memory: Memory) -> dict[str, Any]:
        """All that the generated code can refer to."""
        return self._code.kernel.names | {
            "load": memory.load,
            "store": memory.store,
            "check": memory.check,
            "copy": memory.copy,
            "fill": memory.fill,
            "query": items.query,
            "barrier": items.barrier,
            "unreachable": items.unreachable,
            "work_dim": self._job.ndrange.work_dim,
        }

    def _groups_that_fit(self, group_size: int) -> int:
        private = sum(region.size for region in self._regions if region.copies == "item")
        local = sum(region.size for region in self._regions if region.copies == "group")
        group_bytes = local + group_size * (private + 8 * (1 + self._code.most_words))
        return min(BATCH_ITEMS // group_size, BATCH_BYTES // group_bytes)

    def _bind(self, argument: Argument, parameter: Parameter, data: bytes) -> list[int]:
        """The words that a parameter starts with."""
        name, number = f"'{argument.name}'", int.from_bytes(data, "little")
        free = free_address(self._regions, self._layout.pointer_bits)
        if parameter.byval is not None:
            # The kernel works on a copy, so all work-items can share the original.
            return self._add(Region(name, Space.PRIVATE, free, len(data), contents=data), free)
        if argument.kind == "value":
            places = cells(self._layout, parameter.type)
            return [int.from_bytes(data[at : at + size], "little") for at, size, _ in places]
        if argument.kind == "local":
            return self._add(Region(name, Space.LOCAL, free, number, "group"), free)
        space = Space.GLOBAL if argument.kind == "global" else Space.CONSTANT
        if number == 0:
            return self._add(Region(name, space, 0, 0), 0)
        buffer = self._buffer_at(number, name)
        if number != buffer.address:
            name = f"the buffer that {name} points {number - buffer.address} bytes into"
        if space == Space.GLOBAL:
            self._written[buffer] = len(self._regions)
        contents = self._contents[buffer]
        return self._add(
            Region(name, space, buffer.address, len(contents), "one", contents), number
        )

    def _add(self, region: Region, address: int) -> list[int]:
        self._regions.append(region)
        return [address, len(self._regions) - 1]

    def _buffer_at(self, address: int, name: str) -> Buffer:
        # A pointer may be just past the end of its buffer, unless another buffer starts there.
        holders = [b for b in self._job.buffers if b.address <= address <= b.address + len(b.data)]
        if not holders:
            raise LaunchError(f"argument {name} points at {address:#x}, which is in no buffer")
        return max(holders, key=lambda buffer: (buffer.address, len(buffer.data)))
