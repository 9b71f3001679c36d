"""ndpipe as an OpenCL 1.2 platform.

A host program loads the C library that `client` builds. It forwards each call to a Python process
(`server`), where `api` checks it and `executor` runs the launches on the runtime's devices.
"""
