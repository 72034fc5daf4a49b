"""Configuration for `lit tests/lit`."""

import os
import sysconfig
from pathlib import Path

import lit.formats

settings = config  # noqa: F821 (lit defines it)
folder = Path(__file__).parent

settings.name = "shardpass"
settings.test_format = lit.formats.ShTest()
settings.suffixes = [".mlir"]
settings.excludes = ["Inputs"]
settings.test_source_root = str(folder)
settings.test_exec_root = str(folder.parents[1] / "build" / "lit")

settings.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
settings.environment["SHARDPASS_VERIFY_EACH"] = "1"
settings.environment["SHARDPASS_CACHE_DIR"] = str(Path(settings.test_exec_root) / "cache")
if "PYTHONPATH" in os.environ:
    settings.environment["PYTHONPATH"] = os.environ["PYTHONPATH"]

settings.substitutions += [("%programs", str(folder.parent / "programs")), (r"\bFileCheck\b", "filecheck")]
