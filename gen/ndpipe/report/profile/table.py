"""What `ndpipe run --profile` prints."""

from __future__ import annotations

from collections.abc import Iterator

from ndpipe.report.entries import Entry

_MOST_ROWS = 8
"""For each kernel, and for the channels."""


def table(profile: Entry) -> str:
    lines: list[str] = []
    for name, kernel in profile["kernels"].items():
        lines += _kernel(name, kernel)
    lines += [_master(master) for master in profile["masters"] if master["bytes_moved"]]
    channels = [channel for channel in profile["channels"] if channel["most_fill"]]
    lines += map(_channel, sorted(channels, key=lambda channel: -channel["full"])[:_MOST_ROWS])
    lines += _more(len(channels), "")
    if limit := profile.get("limit"):
        lines += [limit["sentence"], *_rest(limit["rest"])]
    found = profile["bottleneck"]
    return "\n".join(
        [*lines, found["sentence"] if found else "Nothing ran, so nothing was measured."]
    )


def _rest(entries: list[Entry]) -> list[str]:
    width = max((len(f"{entry['cycles']:,}") for entry in entries), default=0)
    return [f"  {entry['cycles']:>{width},} more: {entry['what']}" for entry in entries]


def _more(rows: int, indent: str) -> list[str]:
    return [f"{indent}and {rows - _MOST_ROWS} more in profile.json"] * (rows > _MOST_ROWS)


def _kernel(name: str, kernel: Entry) -> Iterator[str]:
    yield f"profile of {name}: {kernel['cycles']:,} cycles"
    used = [entry for entry in kernel["lines"] if entry["requests"] or entry["stall_cycles"]]
    worst = sorted(used, key=lambda entry: -entry["stall"])[:_MOST_ROWS]
    rows = [("line", "", "requests", "busy", "stalled", "")]
    rows += [_row(entry) for entry in used if entry in worst]
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
    for row in rows if used else ():
        cells = zip(row, "><>>><", widths, strict=True)
        yield "  " + "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip()
    yield from _more(len(used), "  ")


def _row(entry: Entry) -> tuple[str, str, str, str, str, str]:
    notes: list[str] = []
    if entry.get("ii"):
        notes.append(f"II {entry['ii']:.2f}")
    if entry.get("hits") is not None:
        notes.append(f"{entry['hits']:,} hits, {entry['misses']:,} misses")
    if entry.get("bytes_moved"):
        notes.append(f"{entry['bytes_used']:,} bytes used, {entry['bytes_moved']:,} moved")
    return (
        f"{entry['file']}:{entry['line']}" if "file" in entry else str(entry["line"]),
        entry["what"],
        f"{entry['requests']:,}",
        f"{entry['occupancy']:.0%}",
        f"{entry['stall']:.0%}",
        ", ".join(notes),
    )


def _master(master: Entry) -> str:
    bursts = [
        f"{way} bursts of {master[f'{way}_burst']:.1f}"
        for way in ("read", "write")
        if master[f"{way}_burst"]
    ]
    parts = [f"{master['beats_per_cycle']:.2f} beats a cycle", *bursts]
    return f"{master['name']}: {', '.join(parts)}, bytes used over moved {master['efficiency']:.0%}"


def _channel(channel: Entry) -> str:
    return (
        f"channel '{channel['name']}': holds {channel['mean_fill']:.1f} on average and "
        f"{channel['most_fill']} at most, of {channel['capacity']}; "
        f"full {channel['full']:.0%}, empty {channel['empty']:.0%}"
    )
