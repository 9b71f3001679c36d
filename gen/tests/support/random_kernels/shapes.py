"""Loops in the shapes that the normal forms act on, with the variations that might mislead them."""

import itertools
import random

from random_kernels.case import Case
from random_kernels.draft import Draft, Marker

_SMALL = ("w", "h", "d", "d - 1", "p", "0", "1", "3", "5")


def random_shapes(seed):
    return _Shapes(seed).draft(seed)


class _Shapes:
    """Only the exact sums of whole floats are made, so that any order gives the model's result."""

    def __init__(self, seed):
        self.r = random.Random(f"shapes {seed}")
        self.optional = Marker().optional
        self.numbers = itertools.count()
        self.single = self.r.random() < 0.8
        self.arrays = ""
        """The declarations of those that outlive the loop."""
        self.state = []
        """Each variable's type, name and first value."""

    def pick(self, *choices):
        return self.r.choice(choices)

    def chance(self, share):
        return self.r.random() < share

    def variable(self, kind, first):
        self.state.append((kind, name := f"v{next(self.numbers)}", first))
        return name

    def draft(self, seed):
        r = self.r
        loop = self.loop()
        scopes = [[], []]
        for each in self.state:
            r.choice(scopes).append(each)
        outer, inner = ("".join(f"{k} {n} = {first};\n" for k, n, first in s) for s in scopes)
        last, each = (
            "".join(self.optional(f"got = got * 33 + (long){n};\n") for _, n, _ in s)
            for s in scopes
        )
        repeat = self.pick("", "if (q & 3)", *["for (int y = 0; y < (h + 1) / 2; y++)"] * 2)
        body = f"{self.arrays}{outer}{repeat} {{\n{inner}{loop}\n{each}}}\n{last}"
        shares = {
            f"--clock={self.pick(50, 200)}": 0.3,
            "--address-bits=64": 0.1,
            "-fp-relaxed": 0.4,
        }
        options = [option for option, share in shares.items() if self.chance(share)]
        grains = dict.fromkeys(("xs", "ys", "zs", "in", "flat"), 4)
        size = None if self.single else [4]
        settings = Case(seed, options, self.pick(*[None] * 6, 1, 2), size, grains, "")
        lanes = "__attribute__((reqd_work_group_size(4, 1, 1), num_simd_work_items(2)))"
        attributes = "" if self.single else self.optional(lanes) * self.chance(0.5)
        buffers = {"out": "ulong", "in": "const int", "xs": "int"}
        parameters = {n: f"__global {kind} *restrict {n}" for n, kind in buffers.items()}
        parameters |= {name: f"int {name}" for name in "whdp"} | {"q": "uint q"}
        variables = {
            "id": f"int id = {'0' if self.single else 'get_global_id(0) - get_global_offset(0)'};",
            "got": "ulong got = id;",
            "past": "int past[48];\nfor (int k = 0; k < 48; k++) past[k] = q + k;",
        }
        results = {"got": "got", "past": "past[q % 48]"}
        return Draft(settings, attributes, body, results, variables, parameters, {})

    def loop(self):
        kinds = [self.reduction] * 3 + [self.counters] * 2
        kinds += [self.small_array, self.table, self.lagged_sum, self.rare, self.unset]
        kinds += [self.float_extreme]
        kinds += [self.history] * 2 * self.single
        lines = [self.r.choice(kinds)() for _ in range(self.r.randint(1, 3))]
        if self.chance(0.25):
            leave = f"if (({self.data()} & 7) == 3) {self.pick('break', 'continue')};"
            lines.insert(self.r.randint(0, len(lines)), leave)
        body = "\n".join(map(self.optional, lines))
        kind, step = (
            self.pick("int", "int", "int", "uint", "long", "uchar"),
            self.pick(1, 1, 1, 2, 3),
        )
        start = self.pick("0", "0", "d", "1")
        end = self.pick("w", "w", "w + h", "13", "w + (id & 3)", "(in[id] & 15)")
        pragma = self.optional(f"#pragma unroll {self.pick(2, 3, 4, 8)}\n") * self.chance(0.5)
        below, above = self.pick("<", "<", "<="), self.pick(">", ">=")
        skip = "if (in[i] & 1) { i++; continue; }\ni++;"
        up = f"{pragma}for ({kind} i = {start}; i {below} {end}; i += {step}) {{\n{body}\n}}"
        return self.pick(
            *[up] * 3,
            f"{pragma}for ({kind} i = 0; i != {end}; i++) {{\n{body}\n}}",
            f"{pragma}for (int i = {end}; i {above} {start}; i -= {step}) {{\n{body}\n}}",
            f"{{\n{kind} i = {start};\n{pragma}do {{\n{body}\n}} while (++i < {end});\n}}",
            f"{{\nint i = 0;\n{pragma}while (i < {end}) {{\n{skip}\n{body}\n}}\n}}",
        )

    def data(self):
        return f"in[i + {self.r.randrange(4)} + id]"

    def condition(self):
        return self.pick(
            f"{self.data()} & {self.pick(1, 6, 7)}", f"({self.data()} & 7) == 1", "i > d", "q & 4"
        )

    def guarded(self, statement):
        return self.optional(f"if ({self.condition()}) ") * self.chance(0.4) + statement

    def seen(self, value):
        """Sometimes each iteration's value is wanted, and not only the last."""
        return self.optional(f"\nxs[128 * id + i] += {value};") * self.chance(0.3)

    def reduction(self):
        kind = self.pick("int", "int", "uint", "long", "uchar", "float")
        v = self.variable(kind, self.pick("0", "1", "d", "p" if kind != "uchar" else "h"))
        steps = ["{v} += {x};", "{v} -= {x};", "{v} = {x} + {v};", "{v} = {x} - {v};"]
        extremes = ["{v} = max({v}, {x});", "{v} = min({x}, {v});", "if ({x} >= {v}) {v} = {x};"]
        extremes += ["{v} = {v} <= {x} ? {v} : {x};", "if (i > 1 && {v} < {x}) {v} = {x};"]
        extremes += ["{v} = clamp((long)({v} + {x}), 3L, 99L);", "{v} = {x} + min({v}, {x});"]
        extremes += ["{v} -= p; if ({v} < {x}) {v} = {x};"] * 2
        if kind != "float":
            steps += [*extremes * 2, *(f"{{v}} {sign}= {{x}};" for sign in "^|&*")]
        usual = self.r.choice(steps)
        lines = []
        for _ in range(self.r.randint(1, 4)):
            x = f"({kind})({'char' if kind == 'float' else kind}){self.data()}"
            step = (usual if self.chance(0.7) else self.r.choice(steps)).format(v=v, x=x)
            lines.append(self.optional(self.guarded(step) + self.seen(v) * (kind != "float")))
        return "\n".join(lines)

    def float_extreme(self):
        """On any bits, NaN and subnormals included, so only those are looked at."""
        v = self.variable("int", self.pick("0", "1 << 31", "1", "p", "q", "in[id]"))
        sides = self.r.sample([f"as_float({v})", f"as_float({(x := self.data())})"], 2)
        test = f" {self.pick('<', '>', '<=', '>=', '==', '!=')} ".join(sides)
        return f"if ({self.pick('', '!')}({test})) {v} = {x};\ngot = got * 3 + {v};"

    def counters(self):
        """Each steps when the one before wraps."""
        text = ""
        for _ in range(self.r.randint(1, 3)):
            v = self.variable(
                self.pick("int", "int", "uint", "short"), self.pick("0", "0", "0", "d")
            )
            n, back = self.r.choice(_SMALL), self.pick("0", "0", "1", "d")
            wraps = self.pick(
                f"if (++{v} {self.pick('==', '>=', '>')} {n}) {{ {v} = {back}; {text} }}",
                f"if ({v} {self.pick('==', '>=')} {n}) {{ {v} = {back}; {text} }} else {v}++;",
                f"{v} = ({v} + 1) % (({n}) ? ({n}) : 2); if (!{v}) {{ {text} }}",
                f"{v} = ({v} + 1) & 3; if ({v} == 0) {{ {text} }}",
                f"if ({self.condition()}) {v} += 2; if ({v} > {n}) {{ {v} -= {n}; {text} }}",
            )
            text = wraps + self.seen(v)
        return self.guarded(f"{{ {text} }}")

    def small_array(self):
        n, kept = self.pick(2, 3, 4, 5), self.chance(0.5)
        a = f"a{next(self.numbers)}"
        each = f"for (int j = 0; j < {n}; j++)"
        steps = [
            f"{each} for (int k = 0; k < {n} - 1 - j; k++) if ({a}[k] > {a}[k + 1]) "
            f"{{ int t = {a}[k]; {a}[k] = {a}[k + 1]; {a}[k + 1] = t; }}",
            f"{each} {{ int x = {a}[j], k = j - 1; while (k >= 0 && {a}[k] > x) "
            f"{{ {a}[k + 1] = {a}[k]; k--; }} {a}[k + 1] = x; }}",
            f"{each} {{ if ({a}[j] & 1) break; {a}[j] += j; }}",
            f"{a}[(uint){self.data()} % {n}] ^= i;",
            f"for (int k = 0; k < (i & 3); k++) {each} {a}[j] += k ^ j;",
            f"((char *){a})[{self.r.randrange(4 * n)}] = i;",
        ]
        lines = [self.optional(self.guarded(step)) for step in self.r.sample(steps, 2)]
        fill = f"{each} {a}[j] {'+=' if kept else '='} in[i + j];"
        use = self.pick(f"{each} got = got * 5 + {a}[j];", f"got += {a}[i % {n}];")
        self.arrays += f"int {a}[{n}] = {{p}};\n" * kept
        return "\n".join([f"{{ int {a}[{n}];" if not kept else "{", fill, *lines, use, "}"])

    def table(self):
        n, t = self.pick(4, 20, 40), f"t{next(self.numbers)}"
        values = ", ".join(str(self.r.randrange(-99, 99)) for _ in range(self.pick(2, n)))
        fill = self.pick(
            f"{t}[{n}] = {{{values}}};",
            f"{t}[{n}]; for (int j = 0; j < {n}; j++) {t}[j] = j * j;",
            f"{t}[{n}] = {{1}}; for (int j = 1; j < {n}; j++) {t}[j] += 3 * {t}[j - 1];",
        )
        read = f"got = got * 3 + {t}[(uint){self.data()} % {n}];"
        change = self.optional(self.guarded(f"{t}[1] = 7; {read}")) * self.chance(0.3)
        return self.guarded(f"{{ {self.pick('int', 'short')} {fill} {read} {change} }}")

    def lagged_sum(self):
        kind = self.pick("float", "float", "int")
        names = [
            self.variable(kind, self.pick("0", "0", "d", "2")) for _ in range(self.pick(2, 3, 8))
        ]
        taps = " - ".join(self.r.sample(names, self.pick(1, 1, 2)) if kind == "int" else names[:1])
        new = f"{taps} + (char){self.data()}" if kind == "float" else f"q * {taps} + i"
        shift = " ".join(f"{a} = {b};" for a, b in itertools.pairwise([*names, "fresh"]))
        return self.guarded(f"{{ {kind} fresh = {new}; {shift} }}")

    def rare(self):
        v, other = self.variable("uint", "q"), self.variable("uint", "1")
        step = self.pick(f"{v} = {v} * q + i;", f"{v} = {v} * {other} + 1; {other} += {v};")
        otherwise = self.optional(f" else if ({self.condition()}) {v} = i;") * self.chance(0.3)
        return f"if ({self.condition()}) {{ {step} }}{otherwise}{self.seen(v)}"

    def unset(self):
        flag, place = self.condition(), self.pick("u", "u[1]")
        declared = "int u;" if place == "u" else "int u[2];"
        return f"{{ {declared} if ({flag}) {place} = {self.data()}; if ({flag}) got += {place}; }}"

    def history(self):
        """It reads what earlier iterations have written."""
        name = self.pick("xs", "past")
        taps = (f"{name}[i + {self.r.randrange(9)}]" for _ in range(self.r.randint(1, 3)))
        joined = f" {self.pick(*'+^*')} ".join(taps)
        step = f"{name}[i + {self.pick(8, 8, 1)}] = {joined} + i;"
        return self.guarded(step) + self.optional(f"\ngot += {name}[i + 7];") * self.chance(0.5)
