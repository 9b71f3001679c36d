"""The verifier passes what lowering makes, and names each way in which a pass can break it."""

import pytest
from kernel_rig import lowered, write

from ndpipe.ir import Carried, Constant, Load, Loop, Result, Store, walk
from ndpipe.ir.verify import MalformedError, verify

SOURCE = """
kernel void k(global int *p, int n) {
    int sum = 0;
    for (int i = 0; i < n; i++) {
        sum += p[i];
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
    p[get_global_id(0)] = sum;
}
"""


def first(kernel, kind):
    return next(op for op in walk(kernel.body) if isinstance(op, kind))


def loop_of(kernel):
    return first(kernel, Loop)


def rewire(op, operand, value):
    op.rewire(getattr(op, operand), value)


BREAKAGES = {
    "appears twice": lambda k: k.body.append(k.body[0]),
    "uses a value out of reach": lambda k: rewire(first(k, Store), "data", first(k, Load)),
    "has operands of the wrong width": lambda k: setattr(first(k, Store), "size", 2),
    "comes before its loop": lambda k: k.body.remove(first(k, Loop)),
    "names a value outside its loop": lambda k: rewire(first(k, Result), "value", k.body[0]),
    "has no next value": lambda k: loop_of(k).next.popitem(),
    "cannot be carried": lambda k: loop_of(k).next.update({first(k, Carried): first(k, Load)}),
    "cannot end a loop": lambda k: setattr(loop_of(k), "again", Constant(0, 1)),
    "does not keep groups together": lambda k: setattr(loop_of(k), "grouped", False),
}


@pytest.mark.parametrize("problem", BREAKAGES)
def test_a_broken_kernel_is_caught(problem, tmp_path):
    kernel = lowered(write(tmp_path, SOURCE))["k"]
    verify(kernel)
    BREAKAGES[problem](kernel)
    with pytest.raises(MalformedError, match=problem):
        verify(kernel)
