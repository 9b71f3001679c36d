"""Work on LLVM's IR, most of it as text, before it is lowered."""
