"""What can be learned of a kernel in the region IR, without changing it."""
