"""The benchmark's share of the machine's limit rests on these counts."""

from benchmark import PROGRAMS, read_workload


def test_work_is_counted_over_all_devices():
    workload = read_workload(PROGRAMS / "mlp_tp.mlir")
    assert workload.multiply_adds == 2 * 256 * 768 * 3072
    assert workload.bytes == 4 * (2 * 256 * 768 + 2 * 768 * 3072 + 3072 + 768)
