"""OpenCL C to LLVM IR, through clang. The compiler and the model share only this."""
