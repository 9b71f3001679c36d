"""An ordinary PyOpenCL program. PyOpenCL writes its kernels, and each becomes hardware.

ndpipe exec -- python examples/hosts/dot.py
"""

import numpy as np
import pyopencl as cl
from pyopencl import array

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)

x = np.arange(4096, dtype=np.int32) % 100
y = np.arange(4096, dtype=np.int32) % 7
product = array.to_device(queue, x) * array.to_device(queue, y)
multiply = product.events[-1]
total = array.sum(product).get()

np.testing.assert_equal(total, x @ y)
took = (multiply.profile.end - multiply.profile.start) / 1e3
print(f"the dot product is {total}, and its multiplications took {took:.1f} us")
