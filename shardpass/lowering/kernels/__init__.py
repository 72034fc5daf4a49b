"""Turns one `kernel.fusion` into one `kernel.func`."""
