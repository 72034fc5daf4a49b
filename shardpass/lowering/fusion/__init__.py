"""Decides which ops share a kernel, and wraps each such group in a `kernel.fusion`."""
