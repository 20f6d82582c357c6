"""The stencils that a cluster has met so far, kept end to end in arrays and laid on many sites at once."""

import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Ints
from ..core.caching import cached_on_owner
from .cluster import Cluster
from .stencils import Stencil

_MAX_ENTRIES = 400_000  # a table that has grown beyond this is dropped for an empty one
_MAX_UNSORTED_SITES = 400  # so few are looked up one by one in less time than it takes to find the distinct ones


class Stamped(NamedTuple):
    """The entries, site by site."""

    channel: Ints
    share: Floats
    traits: Ints  # [trait, site]: its number of entries, then its stencil's `Traits`


def _with_room(values: NDArray[Any], size: int) -> NDArray[Any]:
    return values if size <= len(values) else np.resize(values, (2 * size, *values.shape[1:]))


class _Table:
    """It only grows, so that one thread may read it while another adds to it."""

    def __init__(self) -> None:
        self.row_of_key: dict[int, int] = {}
        self.rows = np.zeros((0, 6), dtype=np.intp)  # where a stencil's entries end, their number, and its traits
        self.places = np.zeros(0, dtype=np.intp)
        self.shares = np.zeros(0)
        self.entries = 0
        self._lock = threading.Lock()

    def add(self, key: int, stencil: Stencil) -> int:
        with self._lock:
            if key not in self.row_of_key:
                row, start, end = len(self.row_of_key), self.entries, self.entries + len(stencil.shares)
                self.rows = _with_room(self.rows, row + 1)
                self.places, self.shares = _with_room(self.places, end), _with_room(self.shares, end)
                self.rows[row] = end, end - start, *stencil.traits
                self.places[start:end], self.shares[start:end] = list(stencil.shares), list(stencil.shares.values())
                self.entries, self.row_of_key[key] = end, row
            return self.row_of_key[key]


@cached_on_owner(max_size=1)
def _tables(cluster: Cluster) -> dict[str, _Table]:
    return defaultdict(_Table)


def stamp(
    cluster: Cluster, pattern: str, keys: NDArray[np.uint64], build: Callable[[int], Stencil], units: Ints
) -> Stamped:
    """Lays on each site the stencil of its key, which `build` makes from one such site.

    `units` is [site, own or next]: the unit that the site stands in, and the one that it sends to.
    """
    tables = _tables(cluster)
    if tables[pattern].entries > _MAX_ENTRIES:
        tables[pattern] = _Table()
    table, which = tables[pattern], slice(None)
    sites = range(len(keys))
    if len(keys) > _MAX_UNSORTED_SITES:
        keys, sites, which = np.unique(keys, return_index=True, return_inverse=True)
    known = table.row_of_key
    found = [
        known[key] if key in known else table.add(key, build(i)) for key, i in zip(keys.tolist(), sites, strict=True)
    ]
    rows = table.rows.take(found, axis=0)[which].T
    ends, sizes = rows[0], rows[1]
    site = np.arange(len(sizes)).repeat(sizes)
    entry = np.arange(len(site)) + (ends - sizes.cumsum())[site]
    places, wiring = table.places[entry], cluster.wiring
    # A place is twice a unit's own channel, plus one where the channel is the next unit's.
    table_start = wiring.table_start[units].take(2 * site + (places & 1))
    return Stamped(wiring.channel_table[table_start + (places >> 1)], table.shares[entry], rows[1:])
