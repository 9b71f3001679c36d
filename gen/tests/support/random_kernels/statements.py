"""Statements and control flow. Every loop has a bound that its body cannot move."""

import math
from dataclasses import replace

from random_kernels.case import GRID
from random_kernels.edges import Edges
from random_kernels.values import OPEN_VALUES

_PRAGMAS = (
    *("max_concurrency 2", "max_interleaving 2"),
    *("speculated_iterations 0", "speculated_iterations 2", "disable_loop_pipelining"),
)
_MOST_UNROLLED = 5
"""Accesses in a body that may be unrolled. Their address checks grow with the square."""
_MOST_ITERATIONS = 24
"""Of a nest, about. Simulation is slow, and faults show in the first few."""
_FIRST_USE = 5
"""How much likelier a rare kind of statement is until it has been used."""
_ACCESSES_A_STATEMENT = 4


class Statements(Edges):
    def __init__(self, seed):
        super().__init__(seed)
        self.budget = self.r.choice([2, 3, 4, 5, 6, 9])
        self.gathers = bool(self.uses & {"barriers", "copies"})
        self.unused = {self.atomic, self.channel, self.group_copy, self.jumps, self.long_operator}
        self.unused |= {self.unset, self.wrapping, self.open_update, self.chosen_units}

    def block(self, scope, **changes):
        inner = replace(scope, depth=scope.depth + 1, **changes)
        return "{\n" + "\n".join(self.statement(inner) for _ in range(self.r.randint(1, 3))) + "\n}"

    def statement(self, scope):
        self.budget -= 1
        choices = [*self.simple_choices(), *self.flow_choices(scope)]
        before, text = self.budget, self.weighted(choices)(scope)
        # Hardware grows with its accesses, so a statement that has many counts for more.
        self.budget = min(self.budget, before - text.count("[") // _ACCESSES_A_STATEMENT)
        return self.optional(text, ";")

    def weighted(self, choices):
        """Favours what the kernel has not had yet, so that most of its features do show."""
        weights = [weight * (_FIRST_USE if make in self.unused else 1) for weight, make in choices]
        (make,) = self.r.choices([make for _, make in choices], weights)
        self.unused.discard(make)
        return make

    def simple_choices(self):
        """Each way to make a statement that may stand anywhere, after its weight."""
        uses, variable = self.uses, self.variable()
        return [
            (2, lambda s: f"{variable} {self.pick('=', '^=', '^=')} {self.value(s)};"),
            (3, lambda s: f"{self.place(s)} = {self.value(s)};"),
            (4 * ("updates" in uses), self.update),
            (("updates" in uses) * ("own" in uses), self.recurrence),
            (("branches" in uses) * ("own" in uses), self.compaction),
            (3 * ("runs" in uses), self.run),
            (3 * ("floats" in uses), self.float_update),
            (bool(uses & {"floats", "division"}), self.long_operator),
            (2 * ("dialect" in uses), self.chosen_units),
            (2 * ("unset" in uses), self.unset),
            ("overflow" in uses, self.wrapping),
            (2 * bool(uses & OPEN_VALUES), self.open_update),
            (3 * ("record" in uses), self.records),
            (3 * ("vector" in uses), self.vectors),
            (4 * ("atomics" in uses), self.atomic),
            (5 * ("channels" in uses), self.channel),
            ("array" in uses, self.shift),
            ("array" in uses, self.small_array),
            ("fences" in uses, lambda s: "mem_fence(CLK_GLOBAL_MEM_FENCE);"),
            ("helpers" in uses, lambda s: f"{variable} = fold({variable}, {self.value(s, 1)});"),
        ]

    def flow_choices(self, scope):
        """The same for control flow and barriers, which depend on where they stand."""
        uses = self.uses
        nests = self.budget > 0 and scope.depth < 3
        loops = nests and (not scope.counters or "nests" in uses) and self.room(scope) > 1
        gathers = self.gathers and scope.together
        grids = loops and "nests" in uses and not scope.counters
        exits = ["break", "continue"] * scope.may_leave + ["return"] * (not self.gathers)
        return [
            (2 * nests * ("branches" in uses), self.branch),
            (loops * (3 if scope.counters else 30 if self.single else 6), self.loop),
            (3 * loops * (not self.single), self.lone_loop),
            (30 * loops * self.single * ("lean" in uses) * (self.room(scope) > 6), self.lean_loop),
            (grids * (20 if self.single else 2), self.grid),
            (2 * nests * ("goto" in uses), self.jumps),
            (5 * gathers * ("barriers" in uses), self.exchange),
            (3 * gathers * ("copies" in uses), self.group_copy),
            (8 * gathers * loops, self.shared_flow),
            (
                bool(exits and scope.depth and "branches" in uses),
                lambda s: f"if {self.condition(s)} {self.pick(*exits)};",
            ),
        ]

    def room(self, scope):
        """The iterations that a new loop may have."""
        taken = math.prod(max(most, 1) for _, most in scope.counters)
        return _MOST_ITERATIONS // (1 if self.single else 2) // taken

    def branch(self, scope):
        def arm():
            return self.block(scope, together=False)

        return self.pick(
            lambda: f"if {self.condition(scope)} {arm()}",
            lambda: f"if {self.condition(scope)} {arm()} else {arm()}",
            lambda: (
                f"switch ({self.value(scope, 1)} & 7) {{\ncase 0: case 5: {arm()}\n"
                f"case 2: {arm()} break;\ndefault: {arm()}\n}}"
            ),
        )

    def loop(self, scope):
        r, i, room = self.r, self.fresh("i"), self.room(scope)
        most = r.choice(
            [n for n in ((2, 3, 7, 7, 15) if self.single else (2, 3, 3, 7)) if n <= room]
        )
        bound = self.pick(
            str(most),
            most > 2 and f"({self.value(scope, 1)} & {most})",
            most > 2 and f"(({self.shared_value(scope)} | {r.choice([0, 2, 4])}) & {most})",
        )
        counters = (*scope.counters, (i, most))
        body = self.block(scope, together=False, may_leave=True, counters=counters)
        unrolls = ["unroll 2", "unroll 2", "unroll 3", *["unroll"] * 4 * (bound in ("2", "3"))]
        pragma = self.pick(*_PRAGMAS, *unrolls * (body.count("[") <= _MOST_UNROLLED))
        wanted = "pragmas" in self.uses and r.random() < 0.6
        pragma = self.optional(f"#pragma {pragma}\n") * wanted
        kind = self.pick("int", "int", "int", "uint", "size_t", "long", "uchar", "short")
        return self.pick(
            *[f"{pragma}for ({kind} {i} = 0; {i} < {bound}; {i}++) {body}"] * 4,
            f"{pragma}for (int {i} = {bound}; {i} >= 1; {i} -= {self.pick('1', '2')}) {body}",
            f"{{\nuint {i} = 0;\n{pragma}do {body} while (++{i} < {bound});\n}}",
            *["text" in self.uses and most >= 7 and f"for (int {i} = 0; text[{i}]; {i}++) {body}"]
            * 9,
        )

    def lone_loop(self, scope):
        return (
            f"if (get_local_id(0) == {self.pick('0', '0', '(q & 1)')}) {{\n{self.loop(scope)}\n}}"
        )

    def lean_loop(self, scope):
        """Long enough to fill a small cache, and with too few accesses to rule one out."""
        r, i = self.r, self.fresh("i")
        outer = not scope.counters and r.random() < 0.35
        most = 7 if scope.counters or outer else 31
        inner = replace(scope, counters=(*scope.counters, (i, most)))
        kinds = [self.scatter] * 6 + [self.recurrence, self.run, self.update]
        makers = [self.lean_loop if outer else r.choice(kinds)]
        if r.random() < 0.3:
            makers.insert(r.randrange(2), r.choice(kinds))
        if "atomics" in self.uses and r.random() < 0.5:
            makers.insert(r.randrange(2), self.atomic)
        body = [self.optional(make(inner), ";") for make in makers]
        self.budget -= 1 + len(body)
        bound = self.pick(f"((q | {most // 2 + 1}) & {most})", f"({self.value(scope, 0)} & {most})")
        return "\n".join([f"for (int {i} = 0; {i} < {bound}; {i}++) {{", *body, "}"])

    def grid(self, scope):
        """A nest whose rows share nothing but what they read, so that they can run side by side."""
        r, (i, j, total) = self.r, map(self.fresh, ("i", "j", "total"))
        rows, columns = (GRID - 1, r.choice([3, GRID - 1])) if self.single else (3, 3)
        outer = replace(scope, counters=((i, rows),), together=False, depth=scope.depth + 1)
        inner = replace(outer, counters=((i, rows), (j, columns)), depth=scope.depth + 2)

        def read(scope):
            return self.pick(self.input(scope, 0), self.input(scope, 0), self.value(scope, 0, 0))

        cell, x = f"grid[{GRID} * {i} + {j}]", self.value(inner, 1)
        steps = [
            f"{total} = {total} * {self.pick('3', '5')} + (uint){read(inner)};",
            f"{total} += (uint){x};",
            f"{total} ^= {self.pick(f'in[{total} & 15]', f'grid[{GRID} * {i} + ({total} & 3)]')};",
            f"{total} += (uint)(({total} & 255) * 0.3f + (uchar){read(inner)});",
            f"{cell} {self.pick('=', '+=')} {total};",
            f"if (({total} + (uint){read(inner)} & 3) == 0) {self.pick('break', 'continue')};",
        ]
        body = [self.optional(step, ";") for step in r.sample(steps, r.randint(1, 3))]
        self.budget -= 1 + len(body)
        length = self.pick(*[f"(uint){read(outer)} + {i}"] * 2, f"q + {i}", "q | 1")
        pragma = self.optional(f"#pragma {self.pick(*_PRAGMAS)}\n") * (r.random() < 0.25)
        end = self.pick(f"got += {total};", f"grid[{GRID} * {i} + {GRID - 1}] = {total};")
        return "\n".join(
            [
                f"for (int {i} = 0; {i} < ((q | {rows // 2 + 1}) & {rows}); {i}++) {{",
                f"uint {total} = {self.pick(i, 'q', read(outer))};",
                f"{pragma}for (int {j} = 0; {j} < (({length}) & {columns}); {j}++) {{",
                *body,
                f"}}\n{end}\n}}",
            ]
        )

    def jumps(self, scope):
        """A jump out of a nest, or into the middle of a loop."""
        top, middle, n = self.fresh("top"), self.fresh("middle"), self.fresh("turn")
        first, second = (self.block(scope, together=False) for _ in range(2))
        jump = f"if {self.condition(scope)} goto {middle};"
        return self.pick(
            f"{{\nint {n} = 0;\n{jump}\n{top}: {first}\n{middle}: {second}\n"
            f"if (++{n} < 3) goto {top};\n}}",
            f"for (int {n} = 0; {n} < 4; {n}++) {{\ndo {{ {jump} }} while (++{n} & 1);\n"
            f"{first}\n}}\n{second}\n{middle}:;",
        )

    def shared_flow(self, scope):
        i, x = self.fresh("i"), self.shared_value(scope)
        if self.r.random() < 0.3:
            return f"if ({x} & 1) {self.block(scope, may_leave=False)}"
        counters = {
            "counters": (*scope.counters, (i, 3)),
            "shared_counters": (*scope.shared_counters, i),
        }
        body = self.block(scope, may_leave=False, **counters)
        leave = f"if (((ulong){x} + {i} & 3) == 1) {self.pick('break', 'continue')};"
        meeting = self.optional(self.exchange(replace(scope, **counters)), ";")
        parts = self.r.sample([body, meeting, self.pick(";", self.optional(leave, ";"))], 3)
        loop = f"for (int {i} = 0; {i} < ({self.shared_value(scope)} & 3); {i}++)"
        return "\n".join([f"{loop} {{", *parts, "}"])
