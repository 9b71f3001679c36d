"""Evaluates many OpenCL C expressions over columns of operands, in each way that we can."""

import itertools
import re

import numpy as np
from ir_interpreter import interpret
from kernel_rig import build, lowered, write

import ndpipe
from ndpipe.passes import pipeline

INTEGERS = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2"},
    **{"int": "i4", "uint": "u4", "long": "i8", "ulong": "u8"},
}
FLOATS = {"half": "f2", "float": "f4", "double": "f8"}
_NAMES = {np.dtype(code): name for name, code in (INTEGERS | FLOATS).items()}


def _shape(type):
    """The scalar, the lanes, and the lanes with any padding."""
    scalar, lanes = re.fullmatch(r"([a-z]+)(\d*)", type).groups()
    lanes = int(lanes or 1)
    return np.dtype((INTEGERS | FLOATS)[scalar]), lanes, 4 if lanes == 3 else lanes


class Table:
    """A kernel that evaluates each expression on each row of operands.

    `results` gives each expression's type. Each column is an operand, under the name that the
    expressions use. A column of two dimensions holds vectors.
    """

    def __init__(self, folder, results, *options, **columns):
        self._results, self._options = results, options
        self._rows = len(next(iter(columns.values())))
        self._columns, parameters, reads = [], [], []
        for name, column in columns.items():
            lanes = column.shape[1] if column.ndim == 2 else ""
            type = f"{_NAMES[column.dtype]}{lanes}"
            self._columns.append(np.pad(column, [(0, 0), (0, 1)]) if lanes == 3 else column.copy())
            parameters.append(f"__global const {type} *restrict {name}_")
            reads.append(f"{type} {name} = {name}_[i];")
        self._offsets, end = [], 0
        for scalar, _, room in map(_shape, results.values()):
            end += -end % (scalar.itemsize * room)
            self._offsets.append(end)
            end += scalar.itemsize * room
        self._row_bytes = end + -end % 128
        writes = [
            f"*(__global {type} *)(out + i * {self._row_bytes} + {offset}) = {text};"
            for (text, type), offset in zip(results.items(), self._offsets, strict=True)
        ]
        lines = [
            "#pragma OPENCL EXTENSION cl_khr_fp64 : enable",
            "#pragma OPENCL EXTENSION cl_khr_fp16 : enable",
            f"__kernel void k({', '.join(parameters)}, __global uchar *restrict out, uint n) {{",
            "#ifdef ITEM_A_ROW\nuint i = get_global_id(0);\n#else",
            "for (uint i = get_global_id(0); i < n; i += get_global_size(0))\n#endif",
            *("{", *reads, *writes, "}}\n"),
        ]
        self._source = write(folder, "\n".join(lines))

    def _run(self, execute, items):
        out = np.zeros((self._rows, self._row_bytes), np.uint8)
        args = [*self._columns, out, np.uint32(self._rows)]
        execute(ndpipe.Launch("k", args, global_size=(items,), local_size=(1,)))
        found = {}
        for (text, type), offset in zip(self._results.items(), self._offsets, strict=True):
            scalar, lanes, _ = _shape(type)
            values = out[:, offset : offset + scalar.itemsize * lanes].copy().view(scalar)
            found[text] = values if lanes > 1 else values[:, 0]
        return found

    def model(self):
        """Its two ways of running must agree: on arrays, and in a lone work-item."""
        design = build(self._source, *self._options)
        together, alone = (
            self._run(lambda launch: design.run(launch, engine="model"), items)
            for items in (self._rows, 1)
        )
        self.assert_same(alone, together)
        return together

    def compiled(self):
        """The model's results, once the compiler's IR has given the same bits."""
        kernel = pipeline.improve(lowered(self._source, *self._options, "-DITEM_A_ROW")["k"])
        wanted = self.model()
        self.assert_same(self._run(lambda launch: interpret(kernel, launch), self._rows), wanted)
        return wanted

    def assert_hardware_matches_model(self, engine):
        design = build(self._source, *self._options, "-DITEM_A_ROW")
        got, wanted = (
            self._run(lambda launch, engine=each: design.run(launch, engine=engine), self._rows)
            for each in (engine, "model")
        )
        self.assert_same(got, wanted)

    def assert_same(self, got, wanted):
        """Bit for bit, for each expression that `wanted` has."""
        for text, values in wanted.items():
            values = np.asarray(values, got[text].dtype)
            differs = bits(got[text]) != bits(values)
            for row in np.nonzero(differs)[0][:1]:
                operands = [column[row] for column in self._columns]
                raise AssertionError(f"{text} of {operands} is {got[text][row]}, not {values[row]}")


def bits(values):
    return values.view(f"u{values.itemsize}")


def product(*columns):
    """Every combination, as one column for each operand."""
    rows = np.array(list(itertools.product(*(range(len(column)) for column in columns))))
    return [column[rows[:, k]] for k, column in enumerate(columns)]


def integer_edges(code, random=2):
    limits = np.iinfo(code)
    values = [limits.min, limits.min + 1, 0, 1, limits.max // 2 + 1, limits.max, -1, -3]
    chosen = np.random.default_rng(1).integers(limits.min, limits.max, random, code)
    return np.concatenate([np.array([v for v in values if v >= limits.min], code), chosen])


def float_edges(code):
    limits = np.finfo(code)
    sizes = np.array([0, limits.smallest_subnormal, limits.tiny, 0.3, 1, limits.max, np.inf], code)
    return np.concatenate([sizes, -sizes, np.array([np.nan, -np.nan], code)])


def flushed(values):
    """As an operator sees them, or gives them, in a build without --subnormals."""
    tiny = (abs(values) < np.finfo("f4").tiny) & (values.dtype == "f4")
    return np.where(tiny, np.copysign(np.zeros_like(values), values), values)
