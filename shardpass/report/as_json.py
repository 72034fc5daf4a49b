"""A report as JSON."""

import json
from collections.abc import Sequence
from typing import Any

from shardpass.report.model import Collective, Report, Value
from shardpass.sharding.layout import describe


def to_json(report: Report, values: Sequence[Value] = ()) -> str:
    """With `values`, only those are listed, each with its chains and its picture."""
    memory = report.memory._asdict()
    del memory["curve"]
    document = {
        "devices": report.devices,
        "bytes_per_device": report.bytes_per_device,
        "peak_memory_per_device": report.peak_memory_per_device,
        "multiply_adds_per_device": report.multiply_adds_per_device,
        "memory": memory,
        "i64_kernels": [kernel._asdict() for kernel in report.wide_kernels],
        "collectives": [*map(_collective, report.collectives)],
        "values": [_in_detail(report, value) for value in values] or [*map(_value, report.values)],
    }
    return _one_item_a_line(document)


def _collective(collective: Collective) -> dict[str, Any]:
    fields = collective._asdict()
    return fields | fields.pop("origin")._asdict()


def _value(value: Value) -> dict[str, Any]:
    return {
        "name": value.name,
        "shape": value.shape,
        "element": value.element,
        "sharding": value.sharding,
        "computed_as": value.computed_as and describe(value.computed_as),
        "local_shape": value.local_shape,
        **value.origin._asdict(),
        "causes": [cause._asdict() for cause in value.causes],
        "lost": value.lost,
    }


def _in_detail(report: Report, value: Value) -> dict[str, Any]:
    chains = [
        [{"value": holder.name, **link._asdict()} for holder, link in report.chain(value, cause)]
        for cause in value.causes
    ]
    return _value(value) | {"chains": chains, "picture": report.picture(value)._asdict()}


def _one_item_a_line(document: dict[str, Any]) -> str:
    """Easy to read and to diff, and several times quicker than `indent`, which has no C encoder."""

    def spell(entry: Any) -> str:
        if isinstance(entry, list) and entry:
            return "[\n    " + ",\n    ".join(map(json.dumps, entry)) + "\n  ]"
        return json.dumps(entry)

    return "{\n" + ",\n".join(f'  "{key}": {spell(entry)}' for key, entry in document.items()) + "\n}\n"
