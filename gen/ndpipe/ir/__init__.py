"""The region IR: a kernel as a tree of predicated dataflow graphs, loops and barriers."""
