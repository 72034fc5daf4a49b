"""The `cpu` backend: native vector code, run for all devices by a thread for each core."""

from .backend import CpuBackend

CPU = CpuBackend()

__all__ = ["CPU"]
