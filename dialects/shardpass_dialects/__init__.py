"""xDSL dialects for StableHLO, chlo, Shardy and shardpass's kernels."""
