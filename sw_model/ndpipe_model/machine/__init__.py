"""What generated code acts on: work-items, memory, channels and the count of steps."""
