"""The fuzzer's log, a line of JSON for each kernel, and the counts that follow from it."""

import itertools
import json
import shutil
import statistics
import subprocess
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass
class Record:
    name: int | str
    """A seed, or the path of a saved kernel."""
    version: str
    stages: list[str]
    """Those that were asked for. `had` tells which of them could run."""
    failure: str | None = None
    had: dict[str, list[str]] = field(default_factory=dict)
    cycles: dict[str, list[int]] = field(default_factory=dict)
    """For each memory, those of each launch that the hardware ran."""

    over_limit: float | None = None
    """From the stage `limit`."""

    def passed(self, stages):
        return not self.failure and set(stages) <= set(self.stages)


class Log:
    def __init__(self, path):
        self._path = Path(path)

    def append(self, record):
        """In one write, so that jobs can share the file."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab", buffering=0) as file:
            file.write(f"{json.dumps(asdict(record))}\n".encode())

    def read(self):
        """The last record of each kernel, by name."""
        records = {}
        for line in self._path.read_text().splitlines() if self._path.exists() else ():
            with suppress(json.JSONDecodeError):  # a line cut short: its seed runs again
                record = Record(**json.loads(line))
                records[record.name] = record
        return records


def code_version():
    command = ["git", "-C", Path(__file__).parent, "describe", "--always", "--dirty"]
    described = shutil.which("git") and subprocess.run(command, capture_output=True, text=True)
    return (described and described.stdout.strip()) or "unknown"


def summary(records):
    passed = [record for record in records.values() if not record.failure]
    lines = [f"{len(passed)} passed and {len(records) - len(passed)} failed."]
    lines += [f"failed: {r.name} in {r.failure}" for r in records.values() if r.failure]
    if seeds := _spans(record.name for record in passed if isinstance(record.name, int)):
        lines.append(f"seeds that passed: {seeds}")
    for memory in sorted({memory for record in passed for memory in record.cycles}):
        cycles = [count for record in passed for count in record.cycles.get(memory, ())]
        lines.append(f"on the {memory} memory: {len(cycles):,} launches, {sum(cycles):,} cycles")
    if timed := sorted((r for r in passed if r.over_limit), key=lambda r: -r.over_limit):
        mean = statistics.geometric_mean(record.over_limit for record in timed)
        worst = ", ".join(f"{r.name} ({r.over_limit:.1f})" for r in timed[:10])
        lines.append(f"cycles over limit and depth: {mean:.2f} on geometric mean; most in {worst}")
    had = Counter(("version", record.version) for record in passed)
    for record in passed:
        had.update((group, name) for group, names in record.had.items() for name in names)
    if had:
        lines.append("Of those that passed, so many had:")
    for group, keys in itertools.groupby(sorted(had), key=lambda key: key[0]):
        lines.append(f"{group}: " + ", ".join(f"{key[1]} {had[key]}" for key in keys))
    return "\n".join(lines)


def _spans(numbers):
    """As in "1 to 4, 6", so that a gap shows."""
    runs = itertools.groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ", ".join(f"{s[0]} to {s[-1]}" if len(s) > 1 else str(s[0]) for s in spans)
