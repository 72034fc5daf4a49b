"""The JAX source of the programs in tests/programs."""
