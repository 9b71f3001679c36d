"""Finds which launches wait for which, and words what every kernel is doing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ndpipe.errors import Location, RunError, describe
from ndpipe.frontend.program import Channel
from ndpipe_model.machine.channels import Offer
from ndpipe_model.running.scheduler import Task

_MEMORY = object()
"""The link between launches that have buffers, one of which may spin on another's store."""


def depended_on(task: Task, tasks: Sequence[Task], connect: Mapping[str, str]) -> list[Task]:
    """A launch, the launches that could end its wait, those that could end theirs, and so on."""
    givers: dict[object, list[Task]] = defaultdict(list)
    for each in tasks:
        for link in _links(each.launch.code.channel_ends, connect):
            givers[link].append(each)
        if each.launch.job.buffers:
            givers[_MEMORY].append(each)
    found, seen = [task], {task}
    for each in found:
        if each.blocked and (offer := each.launch.ports.offer):
            ends, buffers = [(offer.fifo.channel, offer.transfer.writes)], ()
        else:
            ends, buffers = each.launch.code.channel_ends, each.launch.job.buffers
        others = _links([(channel, not writes) for channel, writes in ends], connect)
        for link in [*others, *([_MEMORY] if buffers else [])]:
            new = [giver for giver in givers.pop(link, []) if giver not in seen]
            found += new
            seen.update(new)
    return found


def _links(ends: Iterable[tuple[Channel, bool]], connect: Mapping[str, str]) -> set[object]:
    """Names the ends of channels so that two connected streams count as one channel."""
    return {
        (connect.get(channel.io, channel.io) if channel.io else channel, writes)
        for channel, writes in ends
    }


def stalled(headline: str, culprit: Task, tasks: Sequence[Task], hint: str) -> RunError:
    """The first line is about `culprit`, and a note follows for each other launch."""
    location, what = _doing(culprit)
    parts, shown = [describe(location, "error", f"{headline}: {what}")], {location}
    for task in tasks:
        if task is not culprit:
            location, what = _doing(task)
            # The copies of an autorun kernel would all quote the same line.
            again = location in shown
            parts.append(f"{location}: note: {what}" if again else describe(location, "note", what))
            shown.add(location)
    return RunError("\n".join([*parts, hint]))


def advice(tasks: Sequence[Task]) -> str:
    offers = [offer for task in tasks if (offer := task.launch.ports.offer)]
    if not offers:
        return "Start the kernel that changes the value too, with the same buffer."
    hint = (
        "Start the kernels at both ends of a channel together, and check that they agree on the "
        "number and the order of its values."
    )
    streams = any(offer.fifo.channel.io for offer in offers)
    return f"{hint} Feed an input stream before waiting." if streams else hint


def _doing(task: Task) -> tuple[Location, str]:
    launch = task.launch
    who, offer, poll = launch.name, launch.ports.offer, launch.watchdog.polling
    if launch.job.ndrange.work_items > 1:
        first = launch.groups_done * launch.items.group_size + int(launch.items.lanes[0])
        who += f", in {launch.items.describe(first)},"
    if offer and (task.blocked or (poll and not poll.spin)):
        verb = "write" if offer.transfer.writes else "read"
        how = "is waiting to" if task.blocked else "keeps trying to"
        return offer.transfer.location, f"{who} {how} {verb} {_channel(offer)}"
    if poll and poll.spin and not poll.scans:
        what = "an atomic" if poll.spin.atomic else "a volatile load"
        return poll.spin.location, f"{who} is spinning on {what}"
    if loop := launch.watchdog.current_loop():
        return loop.location, f"{who} is still running this loop"
    return launch.signature.location, f"{who} is still running"


def _channel(offer: Offer) -> str:
    fifo, channel = offer.fifo, offer.fifo.channel
    stream = f'io "{channel.io}", ' if channel.io else ""
    fill = len(fifo.contents) // channel.size
    return f"channel '{fifo.name}' ({stream}holds {fill}, depth {channel.depth})"
