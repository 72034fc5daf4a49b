"""A sharding compiler for StableHLO and Shardy programs."""

import importlib
from typing import Any

from shardpass.text.diagnostics import Error

__version__ = "0.1.0"
__all__ = ["Error"]

_HOMES = {
    "parse": "shardpass.text",
    "to_text": "shardpass.text",
    "apply": "shardpass.pipeline",
    "compile": "shardpass.runtime.program",
    "Program": "shardpass.runtime.program",
    "register_rule": "shardpass.sharding.rules",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(importlib.import_module(_HOMES[name]), name)
