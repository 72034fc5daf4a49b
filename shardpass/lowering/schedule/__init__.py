"""Turns a fused function into a `kernel.program`: the steps that a device takes, and the memory that they use."""
