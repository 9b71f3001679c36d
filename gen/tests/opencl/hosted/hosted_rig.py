from contextlib import contextmanager

import numpy as np
import pyopencl as cl
import pytest

FLAGS, STATUS = cl.mem_flags, cl.command_execution_status


@contextmanager
def refused(name):
    with pytest.raises(cl.Error) as caught:
        yield caught
    assert cl.status_code.to_string(caught.value.code) == name


def filled(context, array, flags=0):
    return cl.Buffer(context, flags | FLAGS.COPY_HOST_PTR, hostbuf=array)


def read(queue, buffer, dtype=np.int32):
    array = np.empty(buffer.size // np.dtype(dtype).itemsize, dtype)
    cl.enqueue_copy(queue, array, buffer)
    return array


def kernels(context, source, options=()):
    program = cl.Program(context, source).build(list(options))
    return {kernel.function_name: kernel for kernel in program.all_kernels()}
