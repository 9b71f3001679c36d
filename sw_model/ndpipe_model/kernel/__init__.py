"""The flat kernel: blocks of operations on words, and their order."""
