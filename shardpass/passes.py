"""Every pass, as an xDSL `ModulePass`."""

from shardpass.lowering.passes import *  # noqa: F403
from shardpass.partition.passes import *  # noqa: F403
from shardpass.partition.resharding.passes import *  # noqa: F403
from shardpass.propagation.passes import *  # noqa: F403
