"""Names for the kinds of array that recur in signatures."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a two-dimensional NumPy array or a SciPy sparse matrix


def read_only(array: Array) -> Array:
    """A view that kernels cannot write to. It also spares them a second compilation."""
    view = array.view()
    view.flags.writeable = False
    return view


def aligned(size: int) -> Floats:
    """An empty vector that starts on a cache line, so that no SIMD load straddles two."""
    room = np.empty(size + 8)
    return room[-room.ctypes.data % 64 // 8 :][:size]


def scrambled(places: Array, seed: int) -> Array:
    """64 random bits for each integer, the same on any rank (SplitMix64)."""
    z = (places.astype(np.uint64) + np.uint64((seed << 40) % 2**64)) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)
