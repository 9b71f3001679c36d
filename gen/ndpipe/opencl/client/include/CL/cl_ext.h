/* Programs written for Intel's FPGA SDK expect its constants to come with <CL/opencl.h>. */
#pragma GCC system_header
#include_next <CL/cl_ext.h>
#include <CL/cl_ext_intelfpga.h>
