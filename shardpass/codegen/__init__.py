"""From kernels to source text for each target."""
