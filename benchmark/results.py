"""The stored results, and the tables of docs/performance.md that show them.

Each table is a CSV file in results/, whose cells are the text that the page shows. The page
names it in a comment, `<!-- results/NAME.csv -->`, and the table after that comment is replaced.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

FOLDER = Path(__file__).with_name("results")
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
Record = Callable[[str, Sequence[str], Mapping[str, str]], None]
"""Takes a table's name, the first cells of one of its rows, and new cells by their headings."""

_TABLE = re.compile(r"^(<!-- results/(\w+)\.csv -->\n)(?:\n(?:\|.*\n)+)?", re.MULTILINE)
_NUMBER = re.compile(r"[-+]?\d")


def read(table: str) -> list[list[str]]:
    """Its headings, and then its rows."""
    with (FOLDER / f"{table}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def record(table: str, key: Sequence[str], cells: Mapping[str, str]) -> None:
    """Stores the cells and rewrites the page at once, so a run that is stopped loses nothing."""
    headings, *rows = read(table)
    row = next((row for row in rows if row[: len(key)] == list(key)), None)
    if row is None:
        row = [*key, *[""] * (len(headings) - len(key))]
        rows.append(row)
    for heading, cell in cells.items():
        row[headings.index(heading)] = cell
    with (FOLDER / f"{table}.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([headings, *rows])
    write_page()


def discard(table: str, key: Sequence[str], cells: Mapping[str, str]) -> None:
    """Takes the place of `record` in a run that only prints."""


def markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _markdown(table: str) -> str:
    headings, *rows = read(table)
    numeric = (any(_NUMBER.match(row[k]) for row in rows) for k in range(len(headings)))
    rule = "|" + "".join("--:|" if right else "---|" for right in numeric)
    return "\n".join([markdown_row(headings), rule, *map(markdown_row, rows), ""])


def page() -> str:
    """The page's text, with every table as it is stored."""
    text = PAGE.read_text(encoding="utf-8")
    return _TABLE.sub(lambda found: f"{found[1]}\n{_markdown(found[2])}", text)


def write_page() -> None:
    PAGE.write_text(page(), encoding="utf-8")
