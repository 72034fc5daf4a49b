"""Every pass, as an xDSL `ModulePass`. A pass is known by its name once it is imported here."""

from shardpass.lowering.narrowing import NarrowIndices
from shardpass.lowering.passes import Fuse, Lower, LowerToKernels
from shardpass.partition.concatenate_to_pad import ConcatenateToPad
from shardpass.partition.hoisting import HoistCollectives
from shardpass.partition.passes import ConvertGlobalToLocal, InsertExplicitReshards, Partition, SimplifyGlobal
from shardpass.partition.resharding.passes import ReshardToCollectives
from shardpass.propagation.passes import (
    AddDataFlowEdges,
    AggressivePropagate,
    BasicPropagate,
    ExportPipeline,
    ImportPipeline,
    OpPriorityPropagate,
    PopulateOpShardingRules,
    PropagationPipeline,
    SinkDataFlowEdges,
    UserPriorityPropagate,
)

__all__ = [
    "AddDataFlowEdges",
    "AggressivePropagate",
    "BasicPropagate",
    "ConcatenateToPad",
    "ConvertGlobalToLocal",
    "ExportPipeline",
    "Fuse",
    "HoistCollectives",
    "ImportPipeline",
    "InsertExplicitReshards",
    "Lower",
    "LowerToKernels",
    "NarrowIndices",
    "OpPriorityPropagate",
    "Partition",
    "PopulateOpShardingRules",
    "PropagationPipeline",
    "ReshardToCollectives",
    "SimplifyGlobal",
    "SinkDataFlowEdges",
    "UserPriorityPropagate",
]
