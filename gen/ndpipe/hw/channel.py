"""The two ends of a channel, each of which serves all the calls in one kernel."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.skid import SkidBuffer
from ndpipe.hw.turns import pick, site_signature, take_turns


class _End(wiring.Component):
    """Has a site for each call, in program order, with an entry in `blocking` and in `port_groups`.

    The sites of a port group take strict turns, with one request each a round, and a round takes a
    cycle for each enabled request, or one if there is none. A disabled request is answered with
    zeros, perhaps before earlier ones of its round. Different port_groups must never have enabled
    requests waiting together.

    An answer comes the cycle after its request is taken, whatever later sites do. A site's
    `i.ready` depends on the requests of its port group, so `i.valid` must not depend on any of
    those.
    """

    sites: list[Any]
    channel: stream.Interface

    def __init__(
        self,
        blocking: tuple[bool, ...],
        port_groups: tuple[int, ...],
        site: wiring.Signature,
        channel: wiring.Member,
    ) -> None:
        if not blocking or len(blocking) != len(port_groups):
            raise ValueError(
                f"{len(blocking)} sites cannot have {len(port_groups)} port_group numbers"
            )
        self._blocking, self._port_groups = blocking, port_groups
        self.latency, self.capacity = SkidBuffer.LATENCY, SkidBuffer.CAPACITY
        super().__init__({"sites": Out(site).array(len(blocking)), "channel": channel})

    def _serve(self, m: Module, possible: Value) -> tuple[list[Value], list[Any]]:
        """Takes and answers requests, given whether a transfer is `possible` in this cycle.

        Returns whether each site is chosen, and its answer, of which only `ok` is driven.
        """
        queues = [SkidBuffer(site.o.payload.shape()) for site in self.sites]
        chosen: dict[int, Value] = {}
        for port_group in dict.fromkeys(self._port_groups):
            members = [number for number, own in enumerate(self._port_groups) if own == port_group]
            turns = take_turns(
                m,
                [self.sites[number].i for number in members],
                [queues[number].i.ready for number in members],
                [possible if self._blocking[number] else Const(1) for number in members],
            )
            chosen.update(zip(members, turns, strict=True))
        for number, (site, queue) in enumerate(zip(self.sites, queues, strict=True)):
            m.submodules[f"answers_{number}"] = queue
            wiring.connect(m, queue.o, wiring.flipped(site.o))
            # Only the answer to a request that is taken counts, so `ok` need not await the turn.
            succeeds = Const(1) if self._blocking[number] else possible
            m.d.comb += [
                queue.i.valid.eq(site.i.valid & site.i.ready),
                queue.i.payload.ok.eq(site.i.payload.enable & succeeds),
            ]
        return [chosen[number] for number in sorted(chosen)], [queue.i.payload for queue in queues]


class ChannelReader(_End):
    """Reads one value a cycle. A non-blocking read that finds none at its turn gives zeros."""

    def __init__(
        self, width: int, blocking: tuple[bool, ...], port_groups: tuple[int, ...]
    ) -> None:
        site = site_signature({"enable": 1}, {"data": width, "ok": 1})
        super().__init__(blocking, port_groups, site, In(stream.Signature(width)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        chosen, answers = self._serve(m, self.channel.valid)
        m.d.comb += self.channel.ready.eq(Cat(chosen).any())
        m.d.comb += [answer.data.eq(Mux(answer.ok, self.channel.payload, 0)) for answer in answers]
        return m


class ChannelWriter(_End):
    """Writes one value a cycle, and answers once it is in the channel.

    A non-blocking write is offered only if the channel is ready, so no offer is ever withdrawn, and
    `channel.ready` must not wait for `channel.valid`.
    """

    def __init__(
        self, width: int, blocking: tuple[bool, ...], port_groups: tuple[int, ...]
    ) -> None:
        site = site_signature({"enable": 1, "data": width}, {"ok": 1})
        super().__init__(blocking, port_groups, site, Out(stream.Signature(width)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        chosen, answers = self._serve(m, self.channel.ready)
        offers = Signal(len(chosen))
        m.d.comb += [
            offers.eq(Cat(bit & answer.ok for bit, answer in zip(chosen, answers, strict=True))),
            self.channel.valid.eq(offers.any()),
            self.channel.payload.eq(pick(chosen, [site.i.payload.data for site in self.sites])),
        ]
        return m
