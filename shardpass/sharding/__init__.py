"""Meshes, layouts, factor rules and costs, as plain immutable values."""
