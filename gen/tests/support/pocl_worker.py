"""Runs kernels on PoCL. A script for the Python that is fetched with it; `pocl_rig` is its client.

Requests and answers are pickles of plain values. An answer is the buffers, or an error's text.
"""

import functools
import os
import pickle
import sys
import warnings

import numpy as np
import pyopencl as cl

ALIGNMENT = 128


@functools.cache
def queue():
    (platform,) = (p for p in cl.get_platforms() if p.name == "Portable Computing Language")
    return cl.CommandQueue(cl.Context(platform.get_devices(cl.device_type.CPU)))


@functools.lru_cache(1)
def program(text, options):
    return cl.Program(queue().context, text).build(list(options), cache_dir=False)


def run(text, options, name, contents, args, sizes):
    """Buffers are shared virtual memory, where an argument may point to any byte."""
    kernel = cl.Kernel(program(text, options), name)
    buffers = [
        cl.fsvm_empty(queue().context, len(c), np.uint8, alignment=ALIGNMENT) for c in contents
    ]
    for buffer, content in zip(buffers, contents, strict=True):
        buffer[:] = np.frombuffer(content, np.uint8)
    for position, arg in enumerate(args):
        match arg:
            case (number, offset):
                kernel.set_arg(position, cl.SVM(buffers[number][offset:]))
            case int():
                kernel.set_arg(position, cl.LocalMemory(arg))
            case _:
                kernel.set_arg(position, arg)
    cl.enqueue_nd_range_kernel(queue(), kernel, *sizes).wait()
    return [buffer.tobytes() for buffer in buffers]


def serve():
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a kernel prints must not mix with the answers
    warnings.simplefilter("ignore", cl.CompilerWarning)
    while sys.stdin.buffer.peek(1):
        try:
            answer = run(*pickle.load(sys.stdin.buffer))
        except cl.Error as error:
            answer = str(error)
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    serve()
