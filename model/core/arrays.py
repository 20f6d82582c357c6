"""Array types, and the few idioms that the vectorised code shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[Any]
Floats = NDArray[Any]
Flags = NDArray[np.bool_]


def starts_of(sizes: Ints) -> Ints:
    """Where each run begins when runs of these sizes are laid end to end."""
    return sizes.cumsum() - sizes


def expand_ranges(starts: Ints, sizes: Ints) -> Ints:
    """range(start, start + size) for each pair, concatenated."""
    offsets = (starts - starts_of(sizes)).repeat(sizes)
    return np.arange(len(offsets)) + offsets


def distinct(values: Ints) -> Ints:
    """The values that occur, in order. For small whole numbers this is much quicker than np.unique."""
    return np.flatnonzero(np.bincount(values))


def scrambled(values: Ints) -> NDArray[np.uint64]:
    """SplitMix64. Sums of these identify sets: a chance collision among a million sets has odds of 1 in 10^7."""
    mixed = (values.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


def read_only(values: NDArray[Any]) -> NDArray[Any]:
    """Locks an array that is kept and handed out again."""
    values.flags.writeable = False
    return values
