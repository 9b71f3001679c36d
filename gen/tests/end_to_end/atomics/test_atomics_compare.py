"""A compare-and-exchange looks at every bit. Random operands differ in too many to show that."""

import numpy as np
from kernel_rig import build, write

from ndpipe import Launch

SOURCE = """
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable

kernel void k(global ulong *words, global const ulong *restrict guesses) {
    int i = get_global_id(0);
    atom_cmpxchg(words + i, guesses[i], 0UL);
}
"""


def test_a_guess_that_is_wrong_in_one_bit_exchanges_nothing(tmp_path):
    word = 0x0123456789ABCDEF
    guesses = np.array([word, *(word ^ 1 << bit for bit in range(64))], np.uint64)
    words = np.full_like(guesses, word)
    launch = Launch("k", [words, guesses], global_size=(len(words),))
    build(write(tmp_path, SOURCE)).run(launch, engine="icarus")
    assert words.tolist() == [0] + [word] * 64
