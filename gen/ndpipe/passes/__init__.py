"""From LLVM IR to a kernel that is ready to schedule. `pipeline.py` lists the steps in order."""
