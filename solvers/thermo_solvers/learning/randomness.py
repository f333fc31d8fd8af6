"""SplitMix64, from Steele, Lea and Flood, "Fast splittable pseudorandom number generators".

Any draw can be had from the seed and its position, so rollouts share noise without storing it.
"""

import numpy as np
from numpy.typing import NDArray

from thermo_solvers.kernels import inlined

Stream = NDArray[np.uint64]  # one number, which `next_seed` advances

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inlined
def _scrambled(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def uniform_at(seed: int, position: int) -> float:
    """A number in [0, 1)."""
    bits = _scrambled(np.uint64(seed) + np.uint64(position) * GOLDEN)
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@inlined
def next_seed(stream: Stream) -> int:
    stream[0] += GOLDEN
    return int(np.int64(_scrambled(stream[0])))
