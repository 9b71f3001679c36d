"""Has the model count the work of a profiled device's launches, on copies of their buffers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ndpipe.errors import Error
from ndpipe.job import Buffer, Job, discard_printed
from ndpipe.report.profile.costs import costs
from ndpipe.work import Work
from ndpipe_model.counting import CountingModel

if TYPE_CHECKING:
    from ndpipe.compiler import Compiled
    from ndpipe.host.settings import Settings
    from ndpipe.host.streams import Streams


class WorkCounter:
    """A launch that the model cannot finish has no count, nor have those that run beside it."""

    def __init__(
        self,
        compiled: Compiled,
        settings: Settings,
        streams: Streams,
        fetch: Callable[[Buffer, int, int], None],
    ) -> None:
        self._new_model = lambda: CountingModel(
            compiled.program,
            costs(compiled.program, compiled.schedules, settings.memory),
            subnormals=compiled.options.subnormals,
            max_steps=settings.max_steps,
            connect=streams.connect,
        )
        self._fetch = fetch
        self._model: CountingModel | None = None
        self._twins: dict[Job, Job] = {}
        self._copies: dict[Buffer, Buffer] = {}
        self._holders = Counter[Buffer]()

    def start(self, jobs: Sequence[Job]) -> None:
        """To be called before the hardware starts them."""
        for job in jobs:
            for buffer in job.buffers:
                if buffer not in self._copies:
                    self._copies[buffer] = self._copy(buffer)
            self._holders.update(job.buffers)
            buffers = tuple(self._copies[buffer] for buffer in job.buffers)
            self._twins[job] = replace(job, buffers=buffers, printf=discard_printed)
        self._try(lambda model: model.start([self._twins[job] for job in jobs]))

    def feed(self, id: str, data: bytes) -> None:
        self._try(lambda model: model.feed(id, data))

    def finish(self, jobs: Iterable[Job]) -> dict[Job, Work]:
        found: dict[Job, Work] = {}

        def count(model: CountingModel) -> None:
            for job in jobs:
                if job in self._twins and not job.background:
                    found[job] = model.work(self._twins.pop(job))
                    self._holders -= Counter(job.buffers)
            self._copies = {buffer: self._copies[buffer] for buffer in self._holders}

        self._try(count)
        return found

    def _try(self, action: Callable[[CountingModel], None]) -> None:
        try:
            self._model = self._model or self._new_model()
            action(self._model)
        except Error:
            self._model, self._twins, self._copies = None, {}, {}
            self._holders.clear()

    def _copy(self, buffer: Buffer) -> Buffer:
        """The host's bytes of a resident buffer may differ from the device's, and stay so."""
        data = buffer.data.copy()
        if buffer.resident:
            self._fetch(buffer, 0, len(data))
            differ = data != buffer.data
            data[differ], buffer.data[differ] = buffer.data[differ], data[differ]
        return replace(buffer, data=data)
