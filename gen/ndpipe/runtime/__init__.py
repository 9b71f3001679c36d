"""What it takes to run a built design, with no compiler.

`manifest` describes the design, `registers` its register map, and `ndrange` the sizes that a launch
may have. `driver` launches kernels through a `transport`, and `integration` writes the same driver
in C.
"""
