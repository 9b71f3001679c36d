"""Routes values between a pipeline's clusters, and sizes the FIFOs that carry them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from ndpipe.hw.fifo import BLOCK_RAM_ROWS, LUT_RAM_ROWS, Fifo, ReservedFifo, paid_depth
from ndpipe.ir import Barrier, DependenceCheck, Effect, Loop, Op, Position, gathers_group, is_global
from ndpipe.ir.bits import sources
from ndpipe.schedule.model import Link, Pipeline, Queues
from ndpipe.target import BlockRam

SLOWEST_MEMORY = 4
"""The times its typical latency that a busy DRAM may take."""
_SHORTEST_BATCH = 16
_POINTERS, _FLIP_FLOP = 30, 0.5
"""In LUTs: the price of a FIFO's control, and of a register that carries a bit one stage on."""


def route(pipeline: Pipeline, per_group: Collection[Op], *, in_groups: bool) -> None:
    """A value hops from each cluster that uses it to the next, so it is never stored twice.

    Where items pass `in_groups`, each cluster has a counter, and so knows their positions itself.
    """
    p = pipeline
    barriers = {p.segment[op]: op for op in p.timing if isinstance(op, Barrier)}
    links: dict[tuple[int, int, bool], Link] = {}

    def link(source: int, target: int, shared: bool, stage: int) -> Link:
        found = links.setdefault((source, target, shared), Link(source, target, shared))
        found.stage = max(found.stage, stage)
        return found

    for value, wanted in _wanted(p).items():
        (home, stage), last = p.departure(value), max(wanted)
        if in_groups and isinstance(value, Position):
            for k in sorted(wanted.keys() - {home}):
                p.segments[k].recounted.append(value)
            continue
        stops = {home, *wanted}
        if value not in per_group:
            stops.update(k + side for k in barriers if home <= k < last for side in (0, 1))
        mask = 0
        for source, target in reversed(list(pairwise(sorted(stops)))):
            mask |= wanted.get(target, 0)
            hop = link(source, target, value in per_group, stage if source == home else 0)
            hop.values[value] = mask
    awaited = {earlier for op in p.timing for earlier in p.after.get(op, ())}
    for k, segment in enumerate(p.segments[:-1]):
        # The next cluster must not start before this one's effects are done.
        done = [
            p.stage[op] + max(p.lags.get(op, [0]))
            for op in segment.ops
            if isinstance(op, Barrier)
            or (not p.timing[op].varies and (isinstance(op, Effect) or op in awaited))
        ]
        if done or all(p.answer[op] > k + 1 for op in segment.variable_latency):
            link(k, k + 1, False, max(done, default=0)).barrier = barriers.get(k)
    p.links = [links[key] for key in sorted(links)]


def _wanted(p: Pipeline) -> dict[Op, dict[int, int]]:
    """For each value, the bits of it that each segment uses."""
    wanted: dict[Op, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for op in p.timing:
        for value, mask in sources(op.args).items():
            if value in p.timing:
                wanted[value][p.segment[op]] |= mask
    return wanted


def barrier_depth(stage: int, items: int, groups: int) -> int:
    """One group waits, and as many more fill in behind as cover the cluster in front."""
    return items * min(groups, 1 + -(-(stage + ReservedFifo.SLACK) // items))


def size_links(p: Pipeline, groups: int | None, most_items: int | None, block: BlockRam) -> None:
    """A link holds what the segments beside it hold, but no more than the region ever has."""

    def sized(link: Link) -> Link:
        if link.per_group:
            return replace(link, depth=groups or 1)
        if link.barrier:
            return replace(link, depth=p.timing[link.barrier].capacity or 0)
        # What its RAM holds anyway lets the loads beside it gather longer batches.
        wanted = _on_their_way(p, link)
        depth = paid_depth(link.width, wanted if _holds_a_group(p, link) else _trimmed(wanted))
        return replace(link, depth=min(depth, most_items or depth))

    links = {(link.source, link.target): sized(link) for link in p.links if not link.per_group}
    for source, target in sorted(links, key=lambda ends: links[ends].width):
        if target > source + 1 and (hops := _detour(links, links[source, target], sized, block)):
            del links[source, target]
            links |= {(hop.source, hop.target): hop for hop in hops}
    every = [*links.values(), *(sized(link) for link in p.links if link.per_group)]
    p.links = sorted(every, key=lambda link: (link.source, link.target, link.per_group))


def _detour(
    links: Mapping[tuple[int, int], Link],
    long: Link,
    sized: Callable[[Link], Link],
    block: BlockRam,
) -> list[Link]:
    """Shorter links that carry the values of a long one too, if they take less RAM and logic.

    A few more bits are free in a RAM block, where a link of their own would take a whole one.
    No long link passes a barrier.
    """

    def price(link: Link) -> float:
        return _POINTERS + block.price(link.width, link.depth) if link.depth else 0

    ways: dict[int, tuple[float, list[Link]]] = {long.source: (0, [])}
    steps = {(k, k + 1): Link(k, k + 1) for k in range(long.source, long.target)}
    for _, hop in sorted((steps | dict(links)).items()):
        if hop.source in ways and hop.target <= long.target and hop is not long:
            start = long.stage if hop.source == long.source else -1
            stage = max(hop.stage, start)
            wider = sized(replace(hop, values=hop.values | long.values, stage=stage))
            delayed = long.width * (stage - start) + hop.width * (stage - hop.stage)
            added, hops = ways[hop.source]
            added += price(wider) - price(hop) + _FLIP_FLOP * delayed
            if hop.target not in ways or added < ways[hop.target][0]:
                ways[hop.target] = added, [*hops, wider]
    added, hops = ways[long.target]
    # Most designs run out of logic first, so a block is freed only for half of its price.
    worth = price(long) / (2 if block.blocks(long.width, long.depth) else 1)
    return hops if added < worth else []


def _holds_a_group(p: Pipeline, link: Link) -> bool:
    passed = (op for each in p.segments[link.source : link.target] for op in each.variable_latency)
    return any(map(gathers_group, passed))


def _trimmed(depth: int) -> int:
    """A long link is sized for every unit beside it being full at once, so it can give up a little
    where that saves a row of RAM blocks."""
    below = depth - depth % BLOCK_RAM_ROWS
    return below if 4 * depth <= 5 * below else depth


def _on_their_way(p: Pipeline, link: Link) -> int:
    """Where items seldom come, few are waiting for memory. A loop holds its contexts regardless."""
    most = p.capacity(link.source, link.target)
    passed = (op for each in p.segments[link.source : link.target] for op in each.variable_latency)
    if not all(map(is_global, passed)):
        return most
    return min(most, max(most * SLOWEST_MEMORY // p.period, _SHORTEST_BATCH))


def size_queues(p: Pipeline, port_groups: Mapping[Op, Sequence[Op]], *, runs_once: bool) -> None:
    """Makes room for the requests and answers that must be able to queue at full rate."""
    for index, segment in enumerate(p.segments):
        slowest = max(
            (p.stage[op] + p.timing[op].latency for op in segment.variable_latency), default=0
        )
        for op in (op for op in segment.variable_latency if not isinstance(op, Barrier)):
            port_group = port_groups.get(op, [op])
            # What is answered late must queue for as long as the pipeline beside it takes.
            answers = p.capacity(index + 1, p.answer[op])
            # It waits for its turn too, which the slowest of its port group holds up.
            requests = max(p.stage[o] for o in port_group if p.segment[o] >= index)
            requests += 0 if is_global(op) and len(port_group) == 1 else answers
            # The answers of one stage are taken together, so a quick one waits for the slowest.
            lag = slowest - p.stage[op]
            # A unit that holds less than its own latency is one whose requests come seldom.
            held = max(p.timing[op].capacity or 0, p.timing[op].latency * is_global(op))
            holds_enough = lag <= held + Fifo.LATENCY
            if not (runs_once or holds_enough or isinstance(op, Loop)):
                narrower = sum(arg.width for arg in op.args) < op.width
                # Waiting behind a dependence check would use up its window.
                if (
                    narrower
                    or isinstance(op, DependenceCheck)
                    or any(p.segment[o] > index for o in port_group)
                ):
                    requests += lag
                else:
                    answers += lag
            answers += ReservedFifo.SLACK * bool(answers or len(port_group) > 1)
            # Items that start cycles apart take fewer places on their way through the cluster.
            apart = 1 if segment.changes or len(port_group) > 1 else segment.spacing
            requests += ReservedFifo.SLACK - p.stage[op] + math.ceil(p.stage[op] / apart)
            # What its LUT RAM holds anyway lets an access that shares a unit gather a burst.
            p.queues[op] = Queues(max(requests, (LUT_RAM_ROWS - 1) * is_global(op)), answers)


def cramp_links(pipeline: Pipeline, most: int) -> None:
    """Shortens all but those that must hold a group while it gathers."""
    for link in pipeline.links:
        if not link.per_group and not _holds_a_group(pipeline, link):
            link.depth = min(link.depth, most)
