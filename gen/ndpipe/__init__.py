"""An open compiler from OpenCL C kernels to pipelined FPGA hardware."""
