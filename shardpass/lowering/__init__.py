"""From per-device StableHLO to fused kernels and a buffer plan."""
