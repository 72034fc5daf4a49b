"""A program as XLA partitions and runs it on CPU devices, behind the methods of `shardpass.Program`."""

import jax
import numpy as np
from jax._src import compiler
from jax._src.lib import xla_client
from jax._src.sharding_impls import GSPMDSharding


def start_xla(devices):
    """Fixes the number of devices for this process, and pays for starting the compiler."""
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_num_cpu_devices", devices)
    jax.jit(lambda x: x + 1)(0).block_until_ready()


class XlaProgram:
    def __init__(self, text, devices, result_shapes, flags=None):
        self._devices, self._result_shapes = jax.devices()[:devices], result_shapes
        options = compiler.get_compile_options(1, devices, np.arange(devices).reshape(1, devices), flags)
        build = options.executable_build_options
        build.use_spmd_partitioning = build.use_shardy_partitioner = devices > 1
        build.allow_spmd_sharding_propagation_to_parameters = [True]
        build.allow_spmd_sharding_propagation_to_output = [True]
        client, device_list = self._devices[0].client, xla_client.DeviceList(tuple(self._devices))
        self._executable = client.compile_and_load(text, device_list, options)

    def __call__(self, *arrays):
        return self.fetch(self.run(self.place(*arrays)))

    def _shardings(self, protos, count):
        if protos is None:
            return [GSPMDSharding.get_replicated(self._devices)] * count
        return [GSPMDSharding(self._devices, proto) for proto in protos]

    def place(self, *arrays):
        return jax.device_put(list(arrays), self._shardings(self._executable.get_parameter_shardings(), len(arrays)))

    def run(self, placed):
        results = self._executable.execute_sharded(placed).disassemble_into_single_device_arrays()
        for shards in results:
            for shard in shards:
                shard.block_until_ready()
        return results

    def fetch(self, results):
        shardings = self._shardings(self._executable.get_output_shardings(), len(results))
        return tuple(
            np.asarray(jax.make_array_from_single_device_arrays(shape, sharding, shards))
            for shape, sharding, shards in zip(self._result_shapes, shardings, results, strict=True)
        )
