"""The `sdy` attributes. Each holds a plain value in `.data`."""

from xdsl.irdl import irdl_attr_definition

from shardpass_dialects.plain import PlainAttr
from shardpass_dialects.sdy.values import AllToAllParam, AxisRefs, Mesh, OpShardingRule, TensorSharding


@irdl_attr_definition
class MeshAttr(PlainAttr[Mesh]):
    name = "sdy.mesh"


@irdl_attr_definition
class TensorShardingAttr(PlainAttr[TensorSharding]):
    name = "sdy.sharding"


@irdl_attr_definition
class TensorShardingPerValueAttr(PlainAttr[tuple[TensorSharding, ...]]):
    name = "sdy.sharding_per_value"


@irdl_attr_definition
class OpShardingRuleAttr(PlainAttr[OpShardingRule]):
    name = "sdy.op_sharding_rule"


@irdl_attr_definition
class ManualAxesAttr(PlainAttr[tuple[str, ...]]):
    name = "sdy.manual_axes"


@irdl_attr_definition
class AxisRefListAttr(PlainAttr[AxisRefs]):
    name = "sdy.axis_ref_list"


@irdl_attr_definition
class ListOfAxisRefListsAttr(PlainAttr[tuple[AxisRefs, ...]]):
    name = "sdy.list_of_axis_ref_lists"


@irdl_attr_definition
class AllToAllParamListAttr(PlainAttr[tuple[AllToAllParam, ...]]):
    name = "sdy.all_to_all_param_list"
