"""Chooses how each op is computed, and puts in the reshards between ops that then disagree."""
