/* Khronos's headers call the API of OpenCL 1.2 deprecated unless a program names its version, and
 * that fails a build with -Werror. On this platform those calls are current. */
#pragma GCC system_header

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300
#endif
#ifndef CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#endif
#ifndef CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#endif

#include_next <CL/cl_version.h>
