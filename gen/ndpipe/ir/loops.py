"""Loops, and the values that they carry and hand back."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field, replace

from ndpipe.ir.op import Effect, Op, operation

WIDE_RESULTS = 256
"""Bits that take eight RAM blocks or more, and two beats of the usual bus to store."""


@dataclass(frozen=True)
class Hints:
    """A loop's pragmas."""

    ii: int | None = None
    max_concurrency: int | None = None
    max_interleaving: int | None = None
    speculated_iterations: int | None = None
    pipelined: bool = True
    unroll: int | None = None
    """The copies of the body that a pass is yet to make."""
    jam: int | None = None
    """The same for an outer loop, whose copies are to share its inner loops."""
    unjammed: str = ""
    """Why either kind of copies was not made."""
    width: int = 1
    """The iterations of the source that each of its own stands for."""
    by_pragma: bool = False
    """It is `#pragma unroll N` that makes them more than one."""
    rolled: bool = False
    """No pass may unroll it unasked."""
    ivdep: tuple[tuple[str, int | None], ...] = ()
    """Each array that it names, or "" for all, with the least distance of a dependence, if any."""
    outliving: frozenset[int] = frozenset()
    """The private memories that are declared outside the loop. `ivdep` speaks of no others."""
    temporary: frozenset[int] = frozenset()
    """Those that are declared inside it, and so keep nothing from one iteration to the next."""
    lone: bool = False
    """In an NDRange kernel: nearly every work-item skips it."""
    by_rows: bool = False
    """In an NDRange kernel: work-items go through it one after another."""
    restarts: bool = False
    """A pass has put this loop around one that may end early, to take it up again."""
    restarted: bool = False
    """It is the loop inside such a one."""

    def unrolled(self, copies: int) -> Hints:
        """`safelen` counts the source's iterations, of which `copies` become one."""
        promises = ((name, least and max(least // copies, 1)) for name, least in self.ivdep)
        return replace(self, ivdep=tuple(promises), width=self.width * copies)


@operation
class Carried(Op):
    """A value that its loop hands from each iteration to the next. `Loop.next` says what."""

    operands = ("initial", "afresh")
    initial: Op
    afresh: Op | None = None
    """If there is such a flag, the value goes on from the loop's last run unless it is set."""

    def result_width(self) -> int:
        return self.initial.width


@operation
class Lagged(Carried):
    """Its next value of `distance` iterations before, and until then anything.

    The scheduler gets all those iterations to compute it in.
    """

    operands = ("initial", "afresh", "turn")
    _: KW_ONLY
    turn: Op
    """The word that holds it. It goes round `distance` of them, and may rest on one for a while
    if the next value is meanwhile the present one."""
    distance: int


@operation
class Loop(Effect):
    """The body runs once, and again for as long as `again` is set at its end."""

    operands = ("surplus", "entered")
    number: int
    body: list[Op]
    again: Op
    next: dict[Carried, Op] = field(default_factory=dict[Carried, Op])
    """Each carried value in the next iteration."""
    grouped: bool = False
    """It holds a barrier, so a group's items iterate together, while any of them asks to."""
    hints: Hints = field(default=Hints())
    going: Op | None = None
    """If iterations start before the last exit test is known: the flag of those that count."""
    alive: Carried | None = None
    """Straight after lowering: the flag that is clear in an iteration run for nothing."""
    surplus: Op | None = None
    """If its trips are known on entry: their number less two, signed. A loop runs at least once."""
    entered: Op | None = None
    """If there is such a flag, `surplus` counts only while it is set."""


@operation
class Result(Op):
    """A value of a loop's body, in the last iteration."""

    operands = ("loop", "value")
    loop: Loop
    value: Op

    def result_width(self) -> int:
        return self.value.width


@dataclass(frozen=True, eq=False)
class Cell:
    """A value that a loop keeps in RAM for each context."""

    name: str
    width: int
    per_group: bool = False
    """In a loop that holds a barrier, one word serves all the items of a group."""
    shared: bool = False
    """One register serves all contexts, which hand the value on in order."""
    distance: int = 1
    """The iterations from a write until it is read. Each of them has a word."""
    initial: bool = False
    """Only a context's first iteration has a use for it."""
    doubles: bool = False
    """It holds a carried value that is a result too. The exit reads it when the body does not."""

    @property
    def turn_bits(self) -> int:
        return (self.distance - 1).bit_length()


@operation
class IsolatedLoop(Loop, mnemonic="loop"):
    """A loop whose body uses nothing of the regions around it. Its value is its results.

    Cells stand for all that `Carried` and `Result` did, and `Resume` and `Finish` for `again`.
    """

    operands = ("inputs", "surplus")
    _: KW_ONLY
    inputs: tuple[Op, ...]
    entry: tuple[Cell, ...]
    """Where each input is kept."""
    results: tuple[Cell, ...]
    uneven: bool
    """Neighbouring contexts may differ in their trip counts."""
    spins: bool
    """Its exit depends on what it polls, so it may wait for another work-item."""

    def result_width(self) -> int:
        return sum(cell.width for cell in self.results)


@operation
class Recall(Op):
    """Reads a cell."""

    operands = ("address",)
    cell: Cell
    address: Op

    def result_width(self) -> int:
        return self.cell.width


@operation
class Keep(Effect):
    """Writes a cell."""

    operands = ("address", "enable", "value")
    cell: Cell
    address: Op
    enable: Op
    value: Op

    def widths_agree(self) -> bool:
        return (self.enable.width, self.value.width) == (1, self.cell.width)


@operation
class Resume(Effect):
    """Tells the loop's control whether the context in `slot` may start another iteration."""

    operands = ("slot", "again", "ended")
    slot: Op
    again: Op
    ended: Op
    cautious: bool = False
    """It takes the place of the loop's other one, in launches where iterations must wait."""


@operation
class Finish(Effect):
    """The end of a region."""

    operands = ("slot", "again", "last")
    slot: Op
    again: Op
    last: Op
    """Whether the item is the last of its group."""
