"""A few words for each kind of entry, shared by the margin and the diagram."""

from __future__ import annotations

from ndpipe.report.entries import Entry, count

STORAGE = {
    "block_ram": "Block RAM",
    "lut_ram": "LUT RAM",
    "registers": "Registers",
    "none": "None",
}
KINDS = {"ndrange": "NDRange", "task": "single work-item", "autorun": "autorun"}
RESOURCES = {"luts": "LUTs", "flip_flops": "Flip-flops", "block_rams": "Block RAMs", "dsps": "DSPs"}


def joined(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def size(number: int) -> str:
    """Exact, in the largest unit that divides it."""
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if number and number % unit == 0:
            return f"{number // unit:,} {name}"
    return f"{number:,} B"


def times(number: int) -> str:
    """To go before what is repeated."""
    return f"{number:,} \N{MULTIPLICATION SIGN} " * (number > 1)


def shape(kernel: Entry) -> str:
    lanes, units = kernel["simd"], kernel["compute_units"]
    return joined(
        KINDS[kernel["kind"]],
        count(lanes, "lane") * (lanes > 1),
        count(units, "compute unit") * (units > 1),
    )


def loop(entry: Entry) -> str:
    slots = count(entry["slots"], "slot") * (entry["slots"] > 1)
    return joined("loop", f"II {entry['ii']:,}", slots)


def barrier(entry: Entry) -> str:
    if entry["storage"] == "none":
        return joined("barrier", "no RAM")
    held = f"{count(entry['depth'], 'entry')} of {count(entry['width_bits'], 'bit')}"
    return joined("barrier", held)


def memory(entry: Entry) -> tuple[str, ...]:
    copies = count(entry["copies"], "copy") * (entry["copies"] > 1)
    replicas = count(entry["replicas"], "replica") * (entry["replicas"] > 1)
    return (
        joined(size(entry["bytes"]), copies),
        joined(count(entry["banks"], "bank"), replicas),
        count(entry["block_rams"], "block RAM") if entry["block_rams"] else "in LUTs",
    )


def access(entry: Entry) -> str:
    return f"{entry['kind']} {', '.join(entry['targets']) or 'any buffer'}"


def unit(entry: Entry) -> str:
    name = entry["unit"].replace("_", "-" if entry["unit"] == "stall_free" else " ")
    return f"{size(entry['cache_bytes'])} {name}" if entry.get("cache_bytes") else name


def served(entry: Entry) -> str:
    """`uniform` is both a pattern and a unit."""
    return joined(*dict.fromkeys((entry.get("pattern", ""), unit(entry))))


def channel(entry: Entry) -> str:
    return joined(size(entry["bytes"]), f"depth {entry['depth']:,}")


def transfer(entry: Entry) -> str:
    return f"{entry['kind']} {entry['target']}"


def array_of(channel: str) -> str:
    """All the channels of an array go by one name."""
    name, bracket, _ = channel.partition("[")
    return name + "[]" * bool(bracket)
