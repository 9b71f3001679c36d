"""What `ndpipe build` prints: the report and the area in a few lines for each kernel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from ndpipe.report.entries import Entry, count, where
from ndpipe.report.fit import room
from ndpipe.target import FAMILIES, RESOURCES

_MOST_NOTES = 10
_MOST_OWNERS = 6
_MOST_NAMES = 6
_BY_SLOT = (
    "copies go by hardware slot, so this serves a launch of any size; "
    "sharing a buffer by `id % N` would be a race"
)


def summary(report: Entry, area: Entry) -> str:
    lines: list[str] = []
    for name, kernel in report["kernels"].items():
        lines += [f"{name}: {_headline(kernel)}", *_indented(_kernel(kernel, report["bus_bits"]))]
    fastest = FAMILIES[area["target"]].delays.fastest_clock
    if report.get("clock_mhz", 0) > fastest:
        lines.append(
            f"clock: logic is cut for {report['clock_mhz']:g} MHz, but DSP blocks, block RAM and "
            f"the memory units hold an ECP5 at speed grade 6 below about {fastest} MHz"
        )
    return "\n".join([*lines, *_area(area)])


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _clause(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:].removesuffix(".")


def _headline(kernel: Entry) -> str:
    parts = [f"{kernel['kind']} kernel", f"depth {kernel['depth']}"]
    parts += [count(kernel["simd"], "lane")] * (kernel["simd"] > 1)
    parts += [count(kernel["compute_units"], "compute unit")] * (kernel["compute_units"] > 1)
    nouns = (noun for noun in ("loop", "barrier") if kernel[f"{noun}s"])
    return ", ".join([*parts, *(count(len(kernel[f"{noun}s"]), noun) for noun in nouns)])


def _kernel(kernel: Entry, bus_bits: int) -> Iterator[str]:
    if kernel["kind"] == "ndrange":
        yield from _shape(kernel, bus_bits)
    notes = [*_loops(kernel), *_barriers(kernel), *_memories(kernel), *_accesses(kernel)]
    shown = sorted(notes[:_MOST_NOTES], key=lambda note: (note[0].get("file", ""), note[0]["line"]))
    for entry, words in shown:
        yield f"{where(entry)}: {words}"
    if notes[_MOST_NOTES:]:
        yield f"and {len(notes) - _MOST_NOTES} more in report.html"
    for advice in kernel["advice"]:
        yield f"try: {advice['change']}\n       {advice['effect']}"


def _shape(kernel: Entry, bus_bits: int) -> Iterator[str]:
    lanes, units, fed = kernel["simd"], kernel["compute_units"], kernel["lanes_fed"]
    pipelines = "1 compute unit: one pipeline" if units == 1 else f"{units} copies of a pipeline"
    dealt = ", each taking whole groups" * (units > 1)
    yield (
        f"{pipelines} {count(lanes, 'lane')} wide{dealt}, so up to "
        f"{count(lanes * units, 'work-item')} a cycle; the {bus_bits}-bit bus "
        + (f"can feed {count(fed, 'lane')}" if fed else "is idle in its busiest part")
    )
    if lanes > 1 and kernel["issues_per_row"]:
        widest = (row := lanes * kernel["issues_per_row"]) & -row
        yield (
            "lanes share control and merge their accesses, where compute units copy everything\n"
            f"  lanes may be any power of two that divides the group's width: here up to {widest}"
        )
    if kernel["barriers"] or any(memory["space"] == "local" for memory in kernel["memories"]):
        groups = count(kernel["groups_in_flight"], "group")
        yield f"{groups} in flight (`--groups-in-flight` sets that)"


def _loops(kernel: Entry) -> Iterator[tuple[Entry, str]]:
    for loop in kernel["loops"]:
        words = f"loop, II {loop['ii']}: {_clause(loop['reason'])}"
        if doubts := [d for d in loop["dependences"] if d["kept_by"] != "pipeline order"]:
            worst = max(doubts, key=lambda d: (d["cost"], d["kind"] == "read after write"))
            words += f"\n    {_dependence(worst)}"
            if not worst["distance"] and worst["cost"] == 1 and not _advised(kernel, loop):
                words += "\n    `#pragma ivdep` would promise it away, and save only that hardware"
        yield loop, words


def _advised(kernel: Entry, loop: Entry) -> bool:
    promises = (each for each in kernel["advice"] if each["kind"] in ("ivdep", "restrict"))
    return any(where(advice) == where(loop) for advice in promises)


def _dependence(d: Entry) -> str:
    ends = [
        where({"line": d[f"{end}_line"], "file": d.get(f"{end}_file")}) for end in ("from", "to")
    ]
    lines = " to ".join(dict.fromkeys(ends))
    if not ("from_file" in d or "to_file" in d):
        lines = lines.replace("to line", "to")
    certain = "" if d["distance"] else "possible "
    volatile = "volatile " if d.get("volatile") else ""
    cost = "with no wait" if d["cost"] == 1 else f"at {d['cost']} cycles an iteration"
    if d["kept_by"] in ("address check", "update cache"):
        cost += " unless addresses meet"
    return (
        f"a {certain}{d['kind']} on {volatile}'{d['through']}' ({lines}) is kept in order "
        f"({d['kept_by']}) {cost}"
    )


def _bits(live: dict[str, int]) -> str:
    largest = Counter(live).most_common(_MOST_NAMES)
    more = f" and {len(live) - len(largest)} more" * (len(live) > len(largest))
    return ", ".join(f"{name} ({count(bits, 'bit')})" for name, bits in largest) + more


def _barriers(kernel: Entry) -> Iterator[tuple[Entry, str]]:
    for barrier in kernel["barriers"]:
        if barrier["storage"] == "none":
            words = f"barrier, no RAM: {_clause(barrier['reason'])}"
        else:
            blocks = barrier["block_rams"]
            storage = count(blocks, "block RAM") if blocks else barrier["storage"].replace("_", " ")
            words = f"barrier, {barrier['depth']} entries in {storage}: {_bits(barrier['live'])}"
        if barrier["live_per_group"]:
            words += f"\n    once a group: {_bits(barrier['live_per_group'])}"
        yield barrier, words


def _memories(kernel: Entry) -> Iterator[tuple[Entry, str]]:
    for memory in kernel["memories"]:
        words = f"{memory['space']} '{memory['name']}', {count(memory['bytes'], 'byte')}"
        if memory.get("pool"):
            words += f", cut at launch into up to {memory['copies']} copies for groups in flight"
        elif memory["copies"] > 1:
            owner = "group" if memory["space"] == "local" else "work-item"
            words += f" x {memory['copies']} copies, one for each {owner} in flight"
        for noun in ("bank", "replica"):
            words += f", {memory[f'{noun}s']} {noun}s" * (memory[f"{noun}s"] > 1)
        blocks = memory["block_rams"]
        words += f": {count(blocks, 'block RAM')}" if blocks else ": in LUTs"
        if "take turns" in memory["reason"]:
            words += f"\n    {_clause(memory['reason'])}"
        if memory["space"] == "private" and memory["copies"] > 1:
            words += f"\n    {_BY_SLOT}"
        yield memory, words
    if scratch := kernel["scratch"]:
        names = ", ".join(f"'{array['name']}'" for array in scratch["arrays"])
        yield (
            scratch["arrays"][0],
            (
                f"private {names} in a scratch area of {scratch['bytes']:,} bytes: "
                f"{scratch['slots']} slots of {scratch['bytes_per_item']:,}\n    {_BY_SLOT}"
            ),
        )


def _accesses(kernel: Entry) -> Iterator[tuple[Entry, str]]:
    """Streams are left out, as nothing serves them better."""
    alike: dict[tuple[str, str], list[Entry]] = {}
    for access in kernel["accesses"]:
        if access.get("pattern") not in (None, "streaming", "uniform"):
            names = ", ".join(f"'{name}'" for name in access["targets"]) or "global memory"
            whole = f"{access['bytes']} bytes" + " in one access" * (access["elements"] > 1)
            words = f"{access['pattern']} {access['kind']} of {names}, {whole}: "
            alike.setdefault((where(access), words + _clause(access["reason"])), []).append(access)
    for (_, words), found in alike.items():
        yield found[0], words + f" ({len(found)} like this)" * (len(found) > 1)


def _area(area: Entry) -> Iterator[str]:
    total = area["total"]
    nouns = {"luts": "LUT", "flip_flops": "flip-flop", "block_rams": "block RAM", "dsps": "DSP"}
    yield f"estimated for {FAMILIES[area['target']].title}: " + ", ".join(
        count(total[key], nouns[key]) for key in nouns
    )
    if fit := area.get("fit"):
        shares = (
            f"{total[key] / fit['capacity'][key]:.0%} of its {RESOURCES[key]}" for key in nouns
        )
        verdict = "fits" if fit["fits"] else "does not fit"
        yield f"  {verdict} {room(fit['device'], fit['budget'])}: {', '.join(shares)}"
    blocks = Counter[str]()
    for part in area["parts"]:
        blocks[part["owner"]] += part["block_rams"]
    if owners := (+blocks).most_common(_MOST_OWNERS):
        rest = total["block_rams"] - sum(number for _, number in owners)
        owners += [("others", rest)] * (rest > 0)
        yield "  block RAM: " + "; ".join(f"{number} for {owner}" for owner, number in owners)
