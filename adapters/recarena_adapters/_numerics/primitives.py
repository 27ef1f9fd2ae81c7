"""Small Numba functions that the kernels of other files inline.

Numba's cache notices a change only in a kernel's own file. So a kernel may call those of another
file only if the harness keys that cache by its content: see its `INLINED_KERNEL_FILES`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

# Fast math, without the assumption that no value is NaN or infinite: divergence must stay visible.
FASTMATH = {"reassoc", "contract", "nsz", "arcp", "afn"}

kernel = njit(cache=True, nogil=True, fastmath=FASTMATH, error_model="numpy")
inlined = njit(cache=True, nogil=True, fastmath=FASTMATH, error_model="numpy", forceinline=True)

FLOATS_PER_CACHE_LINE = 16
GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


@inlined
def dot(x: np.ndarray, y: np.ndarray) -> np.float32:
    total = np.float32(0)
    for j in range(len(x)):
        total += x[j] * y[j]
    return total


@inlined
def axpy(a: float | np.float32, x: np.ndarray, y: np.ndarray) -> None:
    """Add `a * x` to `y` in place, as in BLAS."""
    for j in range(len(x)):
        y[j] += np.float32(a) * x[j]


@intrinsic
def _prefetch_address(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], function_type)
        read, all_levels, data_cache = int32(0), int32(3), int32(1)
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), read, all_levels, data_cache])

    return types.void(types.intp), generate


@inlined
def prefetch(matrix: np.ndarray, row: int) -> None:
    """Start loading a row of a float32 matrix that will be needed soon."""
    start = np.intp(matrix.ctypes.data) + row * matrix.strides[0]
    for column in range(0, matrix.shape[1], FLOATS_PER_CACHE_LINE):
        _prefetch_address(start + column * matrix.itemsize)  # type: ignore[call-arg]


@inlined
def _hash_bits(bits: np.uint64) -> np.uint64:
    """Apply the output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def _to_uniform(bits: np.uint64) -> np.float32:
    return np.float32(np.int32(bits >> np.uint64(40))) * np.float32(2.0**-24)


@inlined
def create_random_stream(seed: int, key: int) -> np.ndarray:
    """Create the state that `fill_uniform` advances. Each `key` gives an independent stream."""
    return np.full(
        1, _hash_bits(_hash_bits(np.uint64(seed) + GOLDEN_GAMMA) + np.uint64(key)), np.uint64
    )


@inlined
def fill_uniform(stream: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with samples from [0, 1), in steps of 2^-24."""
    state = stream[0]
    for j in range(len(out)):
        state += GOLDEN_GAMMA
        out[j] = _to_uniform(_hash_bits(state))
    stream[0] = state
