# amaranth: UnusedElaboratable=no
"""ChannelReader and ChannelWriter, each against the other side of a stream."""

from itertools import pairwise

import bench
import cocotb
import pytest

from ndpipe.hw.channel import ChannelReader, ChannelWriter


class End:
    """Drives the sites and the channel. A call is (site, request)."""

    def __init__(self, tb, idle=0.0, stall=0.0, scarce=0.0):
        self.tb = tb
        self.writes, self.blocking = tb.parameters.writes, tb.parameters.blocking
        sites = range(len(self.blocking))
        port_groups = tb.parameters.port_groups
        self.port_groups = [
            [site for site in sites if port_groups[site] == port_group]
            for port_group in sorted(set(port_groups))
        ]
        self.sources = [tb.source(f"sites__{site}__i", idle=idle) for site in sites]
        self.sinks = [tb.sink(f"sites__{site}__o", stall=stall) for site in sites]
        self.far = tb.sink("channel", stall=scarce) if self.writes else tb.source("channel")
        self.limit(scarce)
        self.supply = [self.value() for _ in range(2000)]
        if not self.writes:
            self.far.send(self.supply)
        self.transfers = 0
        self.answered = [0 for _ in sites]
        self.possible = set()
        """The cycles in which the channel had room, or data."""
        cocotb.start_soon(self._watch())

    async def _watch(self):
        while True:
            await self.tb.tick()
            if self.tb["channel__ready" if self.writes else "channel__valid"]:
                self.possible.add(self.tb.cycle)

    def limit(self, chance):
        """Sets the chance that the channel has no room, or no data."""
        setattr(self.far, "stall" if self.writes else "idle", chance)

    def value(self):
        return self.tb.random.getrandbits(self.tb.parameters.width)

    def send(self, port_group, rounds):
        """Sends rounds of enables. Returns the calls in program order."""
        calls = []
        for enables in rounds:
            for site, enable in zip(port_group, enables, strict=True):
                request = {"enable": enable} | ({"data": self.value()} if self.writes else {})
                self.sources[site].send([request])
                calls.append((site, request))
        return calls

    async def check(self, calls):
        """Awaits the answers. Returns the cycles in which each call was taken and answered."""
        times = []
        for site, request in calls:
            place = self.answered[site]
            self.answered[site] += 1
            [answer] = await self.sinks[site].take(1)
            taken = self.sources[site].cycles[place]
            times.append((taken, self.sinks[site].cycles[place]))
            succeeds = request["enable"] and (self.blocking[site] or taken in self.possible)
            assert answer["ok"] == succeeds
            if succeeds:
                assert self.far.cycles[self.transfers] == taken
            if self.writes and succeeds:
                assert self.far.items[self.transfers] == request["data"]
            elif not self.writes:
                assert answer["data"] == (self.supply[self.transfers] if succeeds else 0)
            self.transfers += succeeds
        enabled = [t for (t, _), (_, call) in zip(times, calls, strict=True) if call["enable"]]
        assert enabled == sorted(set(enabled))
        sites = len({site for site, _ in calls})
        rounds = [[taken for taken, _ in times[k : k + sites]] for k in range(0, len(times), sites)]
        assert all(max(earlier) < min(later) for earlier, later in pairwise(rounds))
        return times


@bench.test(traffic=[(0.0, 0.0, 0.6), (0.5, 0.0, 0.2), (0.2, 0.7, 0.4)])
async def transfers_follow_program_order(tb, traffic):
    end = End(tb, *traffic)
    for active in end.port_groups * 2:
        # The other port groups run alongside, with every request disabled.
        sent = [
            end.send(
                port_group,
                [
                    [port_group is active and tb.random.random() < 0.6 for _ in port_group]
                    for _ in range(20)
                ],
            )
            for port_group in end.port_groups
        ]
        for calls in sent:
            await end.check(calls)
    await tb.tick(5)
    assert len(end.far.cycles) == end.transfers > 0
    assert [len(sink.items) for sink in end.sinks] == end.answered


@bench.test()
async def a_round_takes_a_cycle_for_each_enabled_request(tb):
    end = End(tb)
    for port_group in end.port_groups:
        for density in (0.0, 0.4, 1.0):
            rounds = [[tb.random.random() < density for _ in port_group] for _ in range(20)]
            times = await end.check(end.send(port_group, rounds))
            assert max(times)[0] - min(times)[0] + 1 == sum(max(1, sum(r)) for r in rounds)
            assert {answered - taken for taken, answered in times} == {tb.parameters.latency}


@bench.test()
async def a_blocked_site_holds_back_only_later_enabled_ones(tb):
    end = End(tb, scarce=1.0)
    port_group = end.port_groups[0]
    blocked = [site for site in port_group if end.blocking[site]][:2][-1]
    calls = end.send(port_group, [[site in (blocked, port_group[-1]) for site in port_group]] * 2)
    await tb.tick(10)
    assert [len(end.sinks[site].items) for site in port_group] == [
        site not in (blocked, port_group[-1]) for site in port_group
    ]
    end.limit(0.0)
    await end.check(calls)


@bench.test()
async def a_stalled_site_holds_its_capacity(tb):
    end = End(tb, stall=1.0)
    port_group = end.port_groups[0]
    calls = end.send(port_group, [[1] * len(port_group)] * 5)
    await tb.tick(6 * len(port_group))
    assert {len(end.sources[site].cycles) for site in port_group} == {tb.parameters.capacity}
    for sink in end.sinks:
        sink.stall = 0.0
    await end.check(calls)


@pytest.mark.parametrize("kind", [ChannelReader, ChannelWriter])
@pytest.mark.parametrize(
    ("width", "blocking", "port_groups"),
    [
        (1, (True,), (0,)),
        (32, (True, True), (0, 0)),
        (9, (False, True, False, True, True, True, False), (0, 0, 3, 0, 3, 0, 0)),
    ],
    ids=["smallest", "two", "mixed"],
)
def test_channel_end(simulate, kind, width, blocking, port_groups):
    end = kind(width, blocking, port_groups)
    assert end.latency == 1
    figures = {"latency": end.latency, "capacity": end.capacity, "width": width}
    simulate(
        end, writes=kind is ChannelWriter, blocking=blocking, port_groups=port_groups, **figures
    )


def test_every_site_needs_a_port_group():
    with pytest.raises(ValueError, match="2 sites cannot have 1 port_group numbers"):
        ChannelReader(8, (True, True), (0,))
