"""Errors, warnings and remarks that point into the input."""

import sys

from xdsl.ir import Operation


class Error(Exception):
    """Something that the user can mend. The message starts `file:line:column:` when it concerns the input."""


def _located(op: Operation, severity: str, message: str) -> str:
    return f"{op.location}: {severity}: {message}"


def error_at(op: Operation, message: str) -> Error:
    """The error to raise about `op`."""
    return Error(_located(op, "error", message))


def warn(op: Operation, message: str) -> None:
    print(_located(op, "warning", message), file=sys.stderr)


def remark(op: Operation, message: str) -> None:
    print(_located(op, "remark", message), file=sys.stderr)
