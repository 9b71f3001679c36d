"""Single work-item nests whose accesses collide: within a loop, across loops and across levels."""

import itertools
import random
from typing import NamedTuple

from random_kernels.case import KERNEL, SHAPE, Case
from random_kernels.draft import Draft, Marker
from random_kernels.values import size_of

_ELEMENTS = 256
"""Of each buffer, at the widest type."""
_ON_CHIP = 32
_MOST_ITERATIONS = 400
"""Of any one loop body in a launch, whatever the arguments."""


class _Term(NamedTuple):
    """An expression whose value is from 0 to `most`."""

    text: str
    most: int


_W, _H, _D = (_Term(name, max(values)) for name, values in SHAPE.items())


class _Scope(NamedTuple):
    counters: tuple[_Term, ...] = ()
    iterations: int = 1
    arrays: tuple[tuple[str, int], ...] = ()
    """Those that loops around here declare, with their lengths."""


def random_nest(seed):
    return Nests(seed).draft(seed)


class Nests:
    def __init__(self, seed):
        self.r = r = random.Random(f"nest {seed}")
        self.optional = Marker().optional
        self.numbers = itertools.count()
        usual = r.choice(["uint", "uint", "uint", "ushort", "uchar"])
        self.types = {n: r.choice([usual] * 5 + ["uint", "uchar"]) for n in ("xs", "ys", "zs")}
        # Few arrays, so that most pairs of accesses are to the same one.
        pool = [(name, _ELEMENTS) for name in self.types][: r.choice([1, 1, 2, 2, 3])]
        on_chip = [(name, _ON_CHIP) for name in ("tile", "array")]
        self.arrays = r.choice([pool, pool, pool + r.sample(on_chip, 1), r.sample(on_chip, 1)])
        self.irregular = r.choice([0, 0, 0.2, 0.5])
        """The share of indices that only the data decides."""
        self.statements = r.randint(2, 6)

    def chance(self, share):
        return self.r.random() < share

    def draft(self, seed):
        body = [self.optional(self.loop(_Scope()))]
        while self.statements > 0:
            body.append(self.optional(self.statement(_Scope(), loops=0.7)))
        body += [self.written_out(name) for name, length in self.arrays if length == _ON_CHIP]
        grains = {name: size_of(kind) for name, kind in self.types.items()} | {"in": 4, "flat": 4}
        settings = Case(seed, self.options(), self.r.choice([*[None] * 6, 1, 2]), None, grains, "")
        fill = "for (int k = 0; k < {1}; k++) {0}[k] = q + k;".format
        variables = {
            "got": "uint got = q;",
            "tile": f"__local uint tile[{_ON_CHIP}];\n{fill('tile', _ON_CHIP)}",
            "array": f"uint array[{_ON_CHIP}];\n{fill('array', _ON_CHIP)}",
        }
        results = {"got": self.optional("got", "0")}
        return Draft(settings, "", "\n".join(body), results, variables, self.parameters(), {})

    def written_out(self, name):
        return self.optional(f"for (int k = 0; k < {_ON_CHIP}; k++) got = got * 3 + {name}[k];")

    def options(self):
        shares = {
            f"--bus-bits={self.r.choice([32, 64, 512])}": 0.3,
            f"--clock={self.r.choice([50, 200])}": 0.3,
            f"--cache={self.r.choice([0, 1])}": 0.3,
            "--address-bits=64": 0.1,
            "--private-memory=global": 0.05,
            f"--bank={KERNEL}.in=1": 0.1,
        }
        return [option for option, share in shares.items() if self.chance(share)]

    def parameters(self):
        restricted = self.r.choice([0, 0, 0.5, 1])

        def buffer(kind, name):
            volatile = self.optional("volatile ") * self.chance(0.1)
            return f"__global {volatile}{kind} *{'restrict ' * self.chance(restricted)}{name}"

        buffers = {"out": "ulong", "in": "const uint", **self.types}
        scalars = {name: f"int {name}" for name in SHAPE} | {"q": "uint q"}
        return {name: buffer(kind, name) for name, kind in buffers.items()} | scalars

    def loop(self, scope):
        r, name = self.r, f"i{next(self.numbers)}"
        start, end = self.bounds(scope)
        counter = _Term(name, max(end.most - 1, 0))
        inside = _Scope((*scope.counters, counter), scope.iterations * end.most, scope.arrays)
        lines = []
        if self.chance(0.12):
            own, length = f"own{next(self.numbers)}", r.choice([2, 4, 8])
            lines.append(f"uint {own}[{length}] = {{{name}, q}};")
            inside = inside._replace(arrays=(*scope.arrays, (own, length)))
        lines += self.body(inside)
        if self.chance(0.15):
            seldom = r.choice([f"{name} == w", f"({self.load(inside)} & 7) == 3"])
            leave = f"if ({seldom}) {r.choice(['break', 'continue'])};"
            lines.insert(r.randint(1, len(lines)), self.optional(leave))
        up = f"int {name} = {start}; {name} < {end.text}; {name}"
        down = f"int {name} = {end.text} - 1; {name} >= {start}; {name}--"
        header = r.choice([f"{up}++"] * 6 + [f"{up} += 2", down, down])
        unroll = self.optional(f"#pragma unroll {r.choice([2, 3, 4])}\n") * self.chance(0.1)
        return "\n".join([f"{unroll}for ({header}) {{", *lines, "}"])

    def body(self, scope):
        deeper = (0.5, 0.2, 0)[len(scope.counters) - 1]
        return [self.optional(self.statement(scope, deeper)) for _ in range(self.r.randint(1, 3))]

    def bounds(self, scope):
        r = self.r
        ends = [_W, _W, _H, _H, *(_Term(str(n), n) for n in r.sample([2, 3, 4, 7, 16], 2))]
        ends.append(_Term("w * h", _W.most * _H.most))
        starts = ["0", "0", "0", "1", "d"]
        for outer in scope.counters[-1:]:
            ends += [outer, _Term(f"{outer.text} + 1", outer.most + 1)]
            ends.append(_Term(f"(int)({self.load(scope)} & 3)", 3))
            starts += [outer.text, f"{outer.text} + 1"]
        fitting = [end for end in ends if scope.iterations * end.most <= _MOST_ITERATIONS]
        return r.choice(starts), r.choice(fitting or [_Term("1", 1)])

    def statement(self, scope, loops):
        if self.statements > 0 and self.chance(loops):
            return self.loop(scope)
        self.statements -= 1
        r, place = self.r, self.place(scope)
        plain = r.choice(
            [f"{place} = {self.value(scope)};"] * 3
            + [f"{place} {r.choice('+^')}= {self.value(scope)};"] * 2
            + [f"{place} = {place} * q + {self.value(scope)};"]
            + [f"got {r.choice(['+=', '^=', '= got * 3 +'])} {place};"]
            + [f"{{ uint t = {place}; {place} = {self.load(scope)}; {self.place(scope)} = t; }}"]
        )
        if not self.chance(0.3):
            return plain
        otherwise = self.optional(f" else {self.place(scope)} = got;") * self.chance(0.25)
        return f"if ({self.condition(scope)}) {{ {plain} }}{otherwise}"

    def condition(self, scope):
        counted = [f"{counter.text} != d" for counter in scope.counters]
        loaded = [f"{self.load(scope)} & {self.r.choice([1, 2, 6])}"] * 3
        return self.r.choice([*counted, *loaded, f"{self.load(scope)} < {self.load(scope)}"])

    def value(self, scope):
        """It differs between iterations, so that a store out of its turn shows."""
        loads = [self.optional(self.load(scope), "0") for _ in range(self.r.choice([0, 1, 1, 2]))]
        stamp = [f"{counter.text} * {2 * k + 3}" for k, counter in enumerate(scope.counters)]
        slow = [f"{self.load(scope)} * q"] * self.chance(0.1)
        return " + ".join([*loads, *slow, *stamp, self.r.choice(["1u", "q", "got"])])

    def load(self, scope):
        if self.chance(0.2):
            return f"in[{self.affine(scope, _ELEMENTS)}]"
        return self.place(scope, irregular=self.irregular / 3)

    def place(self, scope, irregular=None):
        name, length = self.r.choice([*self.arrays, *scope.arrays, *scope.arrays])
        if not self.chance(self.irregular if irregular is None else irregular):
            return f"{name}[{self.affine(scope, length)}]"
        key = self.r.choice([*[f"in[{self.affine(scope, _ELEMENTS)}]"] * 3, self.place(scope, 0)])
        key = self.r.choice([key, key, key, f"({key} ^ got)"])
        return f"{name}[{key} & {min(self.r.choice([1, 3, 7, 31]), length - 1)}]"

    def affine(self, scope, length):
        """An index of the kinds that an analysis can follow, wrapped if it would not fit."""
        r, counters = self.r, list(scope.counters[-2:])
        terms = [counter for counter in counters if self.chance(0.8)]
        if self.chance(0.25):
            terms.reverse()
        if len(terms) == 2 or (terms and self.chance(0.25)):
            step = r.choice([_W, _W, _W, _H, _Term("2", 2), _Term("8", 8), _Term("1", 1)])
            row = r.choice([0, 0, 1])
            text = f"({terms[0].text} + {row})" if row else terms[0].text
            terms[0] = _Term(f"{text} * {step.text}", (terms[0].most + row) * step.most)
        offset = r.choice([_D, _W, *(_Term(str(n), n) for n in (0, 0, 0, 1, 1, 2, 5))])
        terms += [offset] * bool(offset.most or not terms)
        text, most = " + ".join(term.text for term in terms), sum(term.most for term in terms)
        if most >= length or self.chance(0.05):
            return f"({text}) {r.choice([f'& {length - 1}', f'% {max(length - 3, 2)}'])}"
        return f"{most} - ({text})" if self.chance(0.08) else text
