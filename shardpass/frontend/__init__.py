"""A small tensor API, with the names of the Python array API, that traces functions into StableHLO."""

from ml_dtypes import bfloat16
from numpy import bool, float16, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64

from shardpass.frontend import indexing as indexing
from shardpass.frontend.autodiff import grad, stop_gradient, value_and_grad
from shardpass.frontend.creation import arange, full, ones, ones_like, zeros, zeros_like
from shardpass.frontend.elementwise import add, subtract, multiply, maximum, minimum, divide, atan2, exp, expm1, log, log1p, sqrt, rsqrt, sin, cos, tan, tanh, sigmoid, erf, floor, ceil, round, equal, not_equal, less, less_equal, greater, greater_equal, bitwise_and, bitwise_or, bitwise_xor, bitwise_left_shift, logical_and, logical_or, logical_xor, bitwise_right_shift, bitwise_invert, logical_not, negative, abs, sign, square, reciprocal, log2, log10, isnan, isfinite, isinf, where, clip, pow, remainder, floor_divide
from shardpass.frontend.linear_algebra import matmul
from shardpass.frontend.manipulation import broadcast_to, concat, expand_dims, flip, matrix_transpose, pad, permute_dims, reshape, squeeze, stack
from shardpass.frontend.nn import relu, gelu, softmax, log_softmax, logsumexp, layer_norm, rms_norm, batch_norm, avg_pool, max_pool, global_avg_pool, global_max_pool, mse_loss, mae_loss, cross_entropy
from shardpass.frontend.operands import asarray, astype
from shardpass.frontend.reductions import all, any, argmax, argmin, max, mean, min, prod, std, sum, var
from shardpass.frontend.shardings import with_sharding_constraint
from shardpass.frontend.tensor import Tensor
from shardpass.frontend.tracing import trace

__all__ = ['Tensor', 'abs', 'add', 'all', 'any', 'arange', 'argmax', 'argmin', 'asarray', 'astype', 'atan2', 'avg_pool', 'batch_norm', 'bfloat16', 'bitwise_and', 'bitwise_invert', 'bitwise_left_shift', 'bitwise_or', 'bitwise_right_shift', 'bitwise_xor', 'bool', 'broadcast_to', 'ceil', 'clip', 'concat', 'cos', 'cross_entropy', 'divide', 'equal', 'erf', 'exp', 'expand_dims', 'expm1', 'flip', 'float16', 'float32', 'float64', 'floor', 'floor_divide', 'full', 'gelu', 'global_avg_pool', 'global_max_pool', 'grad', 'greater', 'greater_equal', 'int16', 'int32', 'int64', 'int8', 'isfinite', 'isinf', 'isnan', 'layer_norm', 'less', 'less_equal', 'log', 'log10', 'log1p', 'log2', 'log_softmax', 'logical_and', 'logical_not', 'logical_or', 'logical_xor', 'logsumexp', 'mae_loss', 'matmul', 'matrix_transpose', 'max', 'max_pool', 'maximum', 'mean', 'min', 'minimum', 'mse_loss', 'multiply', 'negative', 'not_equal', 'ones', 'ones_like', 'pad', 'permute_dims', 'pow', 'prod', 'reciprocal', 'relu', 'remainder', 'reshape', 'rms_norm', 'round', 'rsqrt', 'sigmoid', 'sign', 'sin', 'softmax', 'sqrt', 'square', 'squeeze', 'stack', 'std', 'stop_gradient', 'subtract', 'sum', 'tan', 'tanh', 'trace', 'uint16', 'uint32', 'uint64', 'uint8', 'value_and_grad', 'var', 'where', 'with_sharding_constraint', 'zeros', 'zeros_like']
