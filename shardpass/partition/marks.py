"""The attributes by which one partitioning pass tells the next what it has decided."""

from xdsl.dialects.builtin import UnitAttr

UNIT = UnitAttr()

EXCHANGE = "shardpass.exchange"
"""On an op whose shardings make it communicate by itself. It says that this is meant, and no reshard is missing."""

FOLDED = "shardpass.folded"
"""On a slice, pad, reverse or concatenate that is computed as a part of its one user, and so has no sharding."""

DEVICES = "shardpass.devices"
"""On a per-device module: how many devices run it."""

GLOBAL_TYPE, LOCAL_SHARDING = "shardpass.global_type", "shardpass.sharding"
"""On the arguments and results of a per-device module: what tensor each is a shard of, and which shard."""
