"""From LLVM IR to a flat kernel."""
