"""The passes on the region IR: one a file, named for its effect."""
