"""Random kernels that end, have no races, and rely on nothing that OpenCL leaves open."""

import math
import random
from dataclasses import dataclass, replace

import numpy as np

import ndpipe

BITS = {"char": 8, "short": 16, "int": 32, "long": 64}
BITS |= {f"u{name}": bits for name, bits in BITS.items()}
OWN_WORDS = 16
"""Each work-item reads and writes this many words of `out`, which `alias` also points to."""
INPUTS = 256

PRELUDE = """
typedef struct { uchar a; short b; uint c[3]; } Record;
__constant short table[11] = {3, -1, 4, -1, 5, -9, 2, -6, 5, -3, 32767};
uint fold(uint x, uint n) {
    for (uint i = 0; i < (n & 3); i++) { if (x & 16) return x + i; x = x * 5 + 1; }
    return ~x;
}
Record turn(Record r, uint x) { r.c[x % 3] += r.a; r.b = (short)x; return r; }
uint trade(__local uint *shared, uint mine, uint theirs, uint x) {
    shared[mine] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    x = shared[theirs];
    barrier(CLK_LOCAL_MEM_FENCE);
    return x;
}
"""
_SHAPES = [(1,), (2,), (4,), (5,), (8,), (12,), (4, 3), (2, 2), (3, 1), (2, 3, 2), (1, 2, 2)]


@dataclass(frozen=True)
class RandomKernel:
    name: str
    text: str
    local_size: tuple[int, ...]
    seed: int

    def launch(self):
        """A launch with fresh arrays, the same every time. Its first argument is the output."""
        rng = np.random.default_rng(self.seed)
        groups = rng.integers(1, [6, 3, 3][: len(self.local_size)])
        size = tuple(int(n) for n in groups * self.local_size)
        out = rng.integers(0, 1 << 32, OWN_WORDS * math.prod(size), np.uint32)
        values = rng.integers(0, 1 << 64, INPUTS, np.uint64) >> rng.choice(
            [0, 0, 33, 60], INPUTS
        ).astype(np.uint64)
        values = np.where(rng.random(INPUTS) < 0.3, ~values, values)
        scalars = [np.int32(rng.integers(-9, 9)), np.uint32(rng.integers(1 << 32))]
        offset = tuple(int(n) for n in rng.integers(0, 9, len(size)))
        args = [out, out, values, *scalars, ndpipe.Local(64)]
        return ndpipe.Launch(self.name, args, size, self.local_size, offset)


def random_kernel(seed, statements=10, costly=0.1):
    """`costly` is the share of operators that are large in hardware: floats and division."""
    return _Writer(seed, statements, costly).kernel()


def source_of(kernels):
    return PRELUDE + "\n".join(kernel.text for kernel in kernels)


@dataclass(frozen=True)
class _Scope:
    counters: tuple[str, ...] = ()
    shared_counters: tuple[str, ...] = ()
    together: bool = True
    """The whole group comes here, so there may be a barrier."""
    may_leave: bool = False
    """`break` and `continue` are allowed."""
    depth: int = 0


class _Writer:
    def __init__(self, seed, statements, costly):
        self.seed, self.budget, self.costly = seed, statements, costly
        self.r = r = random.Random(seed)
        self.shape = r.choice(_SHAPES)
        self.items = math.prod(self.shape)
        self.barriers = r.random() < 0.5
        self.variables = {f"v{k}": r.choice(list(BITS)) for k in range(r.randint(2, 4))}
        self.array = r.choice(["uchar", "short", "uint", "ulong"]), r.choice([1, 3, 4, 6, 8, 20])
        features = ("array", "record", "vector", "goto", "global")
        self.uses = {name for name in features if r.random() < 0.35}
        self.names = 0

    def pick(self, *choices):
        """Takes one of several texts, or calls one of several functions that make one."""
        chosen = self.r.choice([choice for choice in choices if choice])
        return chosen() if callable(chosen) else chosen

    def fresh(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def attributes(self):
        r, found = self.r, []
        if r.random() < 0.7:
            found.append(f"reqd_work_group_size{(*self.shape, 1, 1)[:3]}")
            lanes = r.choice([n for n in (1, 2, 2, 4) if self.shape[0] % n == 0])
            found.append(f"num_simd_work_items({lanes})")
        else:
            found.append(f"max_work_group_size({r.choice([self.items, 13, 16])})")
        if r.random() < 0.1:
            found.append("num_compute_units(2)")
        if r.random() < 0.3:
            found.append(f"ndpipe_groups_in_flight({r.choice([1, 1, 2, 3])})")
        return " ".join(f"__attribute__(({one}))" for one in found)

    def kernel(self):
        name, (element, length) = f"k{self.seed}", self.array
        ids = [f"(get_global_id({d}) - get_global_offset({d}))" for d in range(3)]
        lines = [
            self.attributes(),
            f"__kernel void {name}(__global uint *out, __global uint *alias,",
            f"        __global const ulong *{self.pick('restrict in', 'in')}, int p, uint q,",
            "        __local __attribute__((local_mem_size(64))) uint *given) {",
            f"__local uint ping[{self.items}], pong[{self.items}], one;",
            f"__local {element} rows[{self.items}][4];",
            "__local uint *front = ping, *back = pong, *spare;",
            f"uint id = {ids[0]}",
            f"    + get_global_size(0) * ({ids[1]} + get_global_size(1) * {ids[2]});",
            "uint lid = get_local_id(0)",
            "    + get_local_size(0) * (get_local_id(1) + get_local_size(1) * get_local_id(2));",
            f"__global uint *own = out + id * {OWN_WORDS}, *same = alias + id * {OWN_WORDS};",
        ]
        for k, (variable, kind) in enumerate(self.variables.items()):
            start = self.pick("in[id]", f"in[id] >> {9 * k}", "q", "lid", "0")
            lines.append(f"{kind} {variable} = {start};")
        lines.append(f"{element} array[{length}] = {self.pick('{0}', '{7}', '{id}')};")
        lines.append("Record record = {1, 2, {3, 4, 5}}; uint4 vector = (uint4)(id, p, 7, q);")
        while self.budget > 0:
            lines.append(self.statement(_Scope()))
        results = [f"{v} ^ (ulong){v} >> 32" for v in self.variables]
        results += [self.leaf(_Scope()) for _ in range(2)]
        lines += [f"own[{k}] = {x};" for k, x in enumerate(results)]
        return RandomKernel(name, "\n".join([*lines, "}\n"]), self.shape, self.seed)

    def number(self):
        r = self.r
        edge = (1 << r.choice([1, 2, 3, 7, 8, 15, 16, 31, 32, 63])) + r.choice([-1, 0, 0, 1])
        value = r.choice([r.randrange(10), edge, -edge, r.getrandbits(r.choice([8, 32, 64]))])
        return f"({r.choice(list(BITS))}){value % (1 << 64)}ul"

    def index(self, scope, length):
        def computed():
            if length.bit_count() == 1:
                return f"(uchar){self.value(scope, 1)} % {length}"
            return f"min((uint){self.value(scope, 1)} & 31, {length - 1}u)"

        choices = [str(self.r.randrange(length)), computed]
        if scope.counters:  # which run from 0 to 3
            i, start = self.pick(*scope.counters), self.r.randrange(2)
            choices.append(f"min((uint){i}, {length - 1}u)")
            affine = self.pick(f"{i} + {start}", f"{start + 3} - {i}", f"2 * {i} + {start}")
            choices += [affine] * 2 * (length >= 8)
        return self.pick(*choices)

    def place(self, scope):
        """Something of the work-item's own that lives in memory."""
        kind = self.r.choice(["uchar", "short", "uint", "uint", "long"])
        pointer = f"((__global {kind} *){self.pick('own', 'same')})"
        length = OWN_WORDS * 32 // BITS[kind]
        return self.pick(
            self.pick(*self.variables),
            "global" in self.uses and (lambda: f"{pointer}[{self.index(scope, length)}]"),
            "global" in self.uses and (lambda: f"{pointer}[{self.index(scope, length)}]"),
            "array" in self.uses and (lambda: f"array[{self.index(scope, self.array[1])}]"),
            "array" in self.uses and (lambda: f"array[{self.index(scope, self.array[1])}]"),
            "record" in self.uses and self.pick("record.a", "record.b", "record.c[1]"),
            "vector" in self.uses and f"vector.{self.pick(*'xyzw')}",
        )

    def leaf(self, scope):
        variable = self.pick(*self.variables)
        query = self.pick("global_id", "local_id", "group_id", "local_size", "num_groups")
        return self.pick(
            *[variable] * 6,
            self.number,
            self.number,
            self.pick("p", "q", "id", "lid", f"get_{query}({self.r.randrange(3)})"),
            scope.counters and self.pick(*scope.counters),
            lambda: self.place(scope),
            "global" in self.uses and (lambda: f"in[{self.index(scope, INPUTS)}]"),
            lambda: self.pick(f"table[{self.index(scope, 11)}]", variable),
        )

    def value(self, scope, depth=2):
        r = self.r
        if depth == 0 or r.random() < 0.2:
            return self.leaf(scope)
        kind = r.choice(list(BITS))
        a, b = (f"({kind}){self.value(scope, depth - 1)}" for _ in range(2))
        if r.random() < self.costly:
            return self.large(kind, a, b)
        wide = "ulong" if BITS[kind] == 64 or r.random() < 0.2 else "uint"  # signed must not wrap
        function = self.pick("min", "max", "abs_diff", "add_sat", "sub_sat", "rotate")
        return self.pick(
            *[f"({kind})(({wide}){a} {sign} {b})" for sign in "++--*"],
            f"({a} {self.pick(*'&|^')} {b})",
            f"({a} {self.pick(*'&|^')} {self.number()})",
            f"({a} >> {self.pick(b, str(r.randrange(32)))})",
            f"(({wide}){a} << {self.pick(b, str(r.randrange(32)))})",
            lambda: self.condition(scope, depth - 1),
            lambda: f"({self.condition(scope, depth - 1)} ? {a} : {b})",
            self.pick(f"{function}({a}, {b})", f"abs({a})", f"(~{a})", f"(-({wide}){a})"),
        )

    def large(self, kind, a, b):
        real = self.pick("float", "float", "float", "double")
        x, y = (self.pick(f"({real}){v}", f"as_float((uint){v})") for v in (a, b))
        divisor = self.pick(
            f"({kind})({b} & ~3 | 2)", f"({kind}){self.r.choice([1, 2, 3, 64, -8])}"
        )
        return self.pick(
            f"({a} {self.pick(*'/%')} {divisor})",
            f"mul_hi({a}, {b})",
            f"({x} {self.pick('<', '<=', '==', '!=', '>', '>=')} {y})",
            f"({kind})({x} {self.pick(*'+-*')} {self.pick(y, '0.5f', '1.0f')})",
            f"as_uint((float)(-{x} {self.pick(*'+-*')} {y}))",
        )

    def condition(self, scope, depth=1):
        a, b = self.value(scope, depth), self.value(scope, depth)
        return self.pick(
            f"({a} {self.pick('<', '<=', '>', '>=', '==', '!=')} {b})",
            f"(({a} & {self.pick('1', '3', '4')}) != 0)",
            f"(({a} & 1) {self.pick('&&', '||')} ({b} & 2))",
        )

    def shared_value(self, scope):
        """The same for a whole group, though the compiler cannot always tell."""
        return self.pick(
            *("p", "q", "get_group_id(0)", "in[get_group_id(0)]", "in[q & 7]", "3"),
            *(f"(q + {counter})" for counter in scope.shared_counters),
        )

    def block(self, scope, **changes):
        inner = replace(scope, depth=scope.depth + 1, **changes)
        return "{\n" + "\n".join(self.statement(inner) for _ in range(self.r.randint(1, 3))) + "\n}"

    def statement(self, scope):
        self.budget -= 1
        variable = self.pick(*self.variables)
        nests = self.budget > 0 and scope.depth < 3
        gathers = self.barriers and scope.together
        exits = ["break", "continue"] * scope.may_leave + ["return"] * (not self.barriers)
        return self.pick(
            *[lambda: f"{variable} {self.pick('=', '^=')} {self.value(scope)};"] * 3,
            *[lambda: f"{self.place(scope)} = {self.value(scope)};"] * 2,
            "array" in self.uses and (lambda: self.shift(scope)),
            lambda: f"{variable} = fold({variable}, {self.value(scope, 1)});",
            "global" in self.uses and (lambda: self.whole_objects(scope, variable)),
            *[nests and (lambda: self.branch(scope))] * 2,
            *[nests and (lambda: self.loop(scope))] * 2,
            *[gathers and (lambda: self.exchange(scope, variable))] * 4,
            *[gathers and nests and (lambda: self.shared_flow(scope))] * 3,
            exits and scope.depth and (lambda: f"if {self.condition(scope)} {self.pick(*exits)};"),
            nests and "goto" in self.uses and (lambda: self.jumps(scope)),
        )

    def shift(self, scope):
        i, last = self.fresh("i"), self.array[1] - 1
        loop = f"for (int {i} = 0; {i} < {last}; {i}++) array[{i}] = array[{i} + 1];"
        return f"\n#pragma unroll\n{loop} array[{last}] = {self.value(scope, 1)};"

    def whole_objects(self, scope, variable):
        x, word = self.value(scope, 1), self.pick("own", "same")
        record, vector = f"((__global Record *){word})", f"((__global uint4 *){word})"
        return self.pick(
            " ".join(f"{word}[{k + 6}] = {variable} + {k}ul;" for k in range(self.r.randint(2, 5))),
            f"{variable} ^= {word}[4] + {word}[5] * 3 + {word}[7] - {word}[6];",
            "record" in self.uses and f"record = turn(record, {x});",
            "record" in self.uses and f"record = {record}[{self.index(scope, 4)}];",
            "record" in self.uses and f"{record}[2] = {record}[{self.index(scope, 2)}];",
            "vector" in self.uses and f"vector = vector.wzxy + (uint){x};",
            "vector" in self.uses and f"vector ^= as_uint4(vector > {vector}[1]);",
            "vector" in self.uses and f"{vector}[{self.index(scope, 4)}] = vector;",
        )

    def branch(self, scope):
        def arm(**changes):
            return self.block(scope, together=False, **changes)

        return self.pick(
            lambda: f"if {self.condition(scope)} {arm()}",
            lambda: f"if {self.condition(scope)} {arm()} else {arm()}",
            lambda: (
                f"switch ({self.value(scope, 1)} & 7) {{ case 0: case 5: {arm()} "
                f"case 2: {arm()} break; default: {arm()} }}"
            ),
        )

    def loop(self, scope):
        i = self.fresh("i")
        bound = self.pick(f"({self.value(scope, 1)} & 3)", f"({self.shared_value(scope)} & 3)", "3")
        pragma = self.pick(
            "\n", "\n", "\n#pragma unroll 2\n", bound == "3" and "\n#pragma unroll\n"
        )
        body = self.block(scope, together=False, may_leave=True, counters=(*scope.counters, i))
        return self.pick(
            f"{pragma}for ({self.pick(*BITS)} {i} = 0; {i} < {bound}; {i}++) {body}",
            f"{pragma}for (int {i} = {bound}; {i} >= 1; {i} -= {self.pick('1', '2')}) {body}",
            f"{{ uint {i} = 0; do {body} while (++{i} < {bound}); }}",
        )

    def jumps(self, scope):
        """A jump out of a nest, or into the middle of a loop."""
        top, middle, n = self.fresh("top"), self.fresh("middle"), self.fresh("n")
        first, second = (self.block(scope, together=False) for _ in range(2))
        jump = f"if {self.condition(scope)} goto {middle};"
        return self.pick(
            f"{{ int {n} = 0; {jump} {top}: {first} {middle}: {second}"
            f" if (++{n} < 3) goto {top}; }}",
            f"for (int {n} = 0; {n} < 4; {n}++) {{ do {{ {jump} }} while (++{n} & 1); {first} }}"
            f" {second} {middle}:;",
        )

    def shared_flow(self, scope):
        i, x = self.fresh("i"), self.shared_value(scope)
        if self.r.random() < 0.3:
            return f"if ({x} & 1) {self.block(scope, may_leave=False)}"
        counters = {
            "counters": (*scope.counters, i),
            "shared_counters": (*scope.shared_counters, i),
        }
        body = self.block(scope, may_leave=False, **counters)
        leave = self.pick(";", f"if (({x} + {i} & 3) == 1) {self.pick('break', 'continue')};")
        loop = f"for (int {i} = 0; {i} < ({self.shared_value(scope)} & 3); {i}++)"
        return f"{loop} {{ {self.pick(leave + body, body + leave)} }}"

    def exchange(self, scope, variable):
        x, local = self.value(scope, 1), "barrier(CLK_LOCAL_MEM_FENCE);"
        other = self.pick(f"{self.items - 1} - lid", self.index(scope, self.items))
        other = f"({other})" if "own" not in other and "same" not in other else "0"
        across = "barrier(CLK_GLOBAL_MEM_FENCE);"
        row = " ".join(f"rows[lid][{k}] = {variable} >> {k};" for k in self.r.sample(range(4), 4))
        patch = f"if {self.condition(scope, 0)} rows[lid][{self.index(scope, 4)}] = {x};"
        some = " ^ ".join(f"rows[{other}][{k}]" for k in self.r.choices(range(4), k=3))
        neighbour = f"(get_local_id(0) ? -{OWN_WORDS} : 0)"
        return self.pick(
            f"{variable} ^= trade({self.pick('given', 'front')}, lid, {other}, {x});",
            f"front[lid] = {x}; {local} {variable} ^= front[{other}];"
            f" spare = front; front = back; back = spare; {local}",
            f"if (lid == {self.r.randrange(self.items)}) one = {x};"
            f" {local} {variable} ^= one; {local}",
            "global" in self.uses
            and f"own[9] = {x}; {across} {variable} ^= same[9 + {neighbour}]; {across}",
            f"{row} {self.pick(patch, ' ')} {local} {variable} ^= {some}; {local}",
            local,
        )
