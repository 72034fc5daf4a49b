"""Reads, checks and prints MLIR text."""

from shardpass.text.parser import parse
from shardpass.text.printer import to_text
from shardpass.text.verifier import refuse_dynamic_shapes, verify

__all__ = ["parse", "refuse_dynamic_shapes", "to_text", "verify"]
