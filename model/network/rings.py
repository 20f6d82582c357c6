"""The rings that a set of GPUs in one domain forms, and the share of the traffic on each."""

from collections.abc import Iterator
from itertools import islice, pairwise, permutations

import numpy as np

from ..core.arrays import Floats
from ..core.caching import cached_on_owner
from ..hardware.constants import fitted_constants
from .paths import UnitPaths

Ring = tuple[tuple[int, ...], float]  # endpoints in order, and its share of the traffic

_MAX_CYCLES = 5040  # all the cycles of eight fully meshed GPUs
_MAX_SEARCH_STEPS = 200_000
_MAX_EXHAUSTIVE_ORDER = 8
_TOLERANCE = 1e-9


def ring_relays(paths: UnitPaths, members: tuple[int, ...]) -> tuple[int, ...]:
    """The members through which a hop of the ring may go."""
    return members if fitted_constants().architecture(paths.unit.gpu.architecture).relays_in_rings else ()


def ring_hops(order: tuple[int, ...]) -> list[tuple[int, int]]:
    return list(pairwise((*order, order[0]))) if len(order) > 1 else []


@cached_on_owner(max_size=2048)
def rings_of(paths: UnitPaths, members: tuple[int, ...]) -> list[Ring]:
    """`members` are distinct and in order. Switches and PCIe trees need one ring; direct links are packed."""
    if len(members) < 3 or not paths.direct_lanes:
        return [(members, 1.0)]
    cycles = list(islice(_nvlink_cycles(paths, members), _MAX_CYCLES))
    if not cycles:
        return [(_least_bad_order(paths, members), 1.0)]
    edges = {edge: i for i, edge in enumerate(e for e in permutations(members, 2) if e in paths.direct_lanes)}
    usage = np.zeros((len(edges), len(cycles)))
    for column, cycle in enumerate(cycles):
        usage[[edges[hop] for hop in ring_hops(cycle)], column] = 1
    rates = _pack(usage, np.array([paths.direct_lanes[edge] for edge in edges], dtype=float))
    return [(cycles[i], float(rates[i] / rates.sum())) for i in np.flatnonzero(rates > _TOLERANCE)]


def _nvlink_cycles(paths: UnitPaths, members: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Directed cycles through every member over direct links alone."""
    stack = [(members[0],)]
    for _ in range(_MAX_SEARCH_STEPS):
        if not stack:
            return
        walk = stack.pop()
        if len(walk) < len(members):
            stack += [
                (*walk, gpu) for gpu in members[::-1] if gpu not in walk and (walk[-1], gpu) in paths.direct_lanes
            ]
        elif (walk[-1], walk[0]) in paths.direct_lanes:
            yield walk


def _pack(usage: Floats, lanes: Floats) -> Floats:
    """The ring rates with the largest sum that overload no link, by the simplex method.

    SciPy would add 100 MB to the app for this one small linear programme.
    """
    links, cycles = usage.shape
    # Distinct nudges to the capacities break the ties on which the method could circle for ever.
    nudged = lanes + 1e-7 * np.sqrt(np.arange(2, links + 2))
    table = np.block([[usage, np.eye(links), nudged[:, None]], [-np.ones(cycles), np.zeros(links + 1)]])
    basis = np.arange(cycles, cycles + links)
    while table[-1, column := int(table[-1, :-1].argmin())] < -_TOLERANCE:
        rows = np.flatnonzero(table[:-1, column] > _TOLERANCE)
        row = rows[(table[rows, -1] / table[rows, column]).argmin()]
        pivot = table[row] / table[row, column]
        table -= np.outer(table[:, column], pivot)
        table[row], basis[row] = pivot, column
    rates = np.zeros(cycles + links)
    rates[basis] = table[:-1, cycles:-1] @ lanes  # the same corner, at the true capacities
    return np.maximum(rates[:cycles], 0)


def _least_bad_order(paths: UnitPaths, members: tuple[int, ...]) -> tuple[int, ...]:
    """With no cycle of NVLinks, the order that spends the least time on other links."""
    if len(members) > _MAX_EXHAUSTIVE_ORDER:
        return members
    rates, relays = paths.unit.healthy_bytes_per_s, ring_relays(paths, members)

    def s_per_byte(source: int, target: int) -> float:
        path, *_ = paths.relayed_paths(source, target, relays) or [paths.path(source, target) or ()]
        return (1 / rates[list(path)]).sum()

    slowness = np.array([[s_per_byte(source, target) for target in members] for source in members])
    orders = np.array([(0, *rest) for rest in permutations(range(1, len(members)))])
    totals = slowness[orders, np.roll(orders, -1, axis=1)].sum(axis=1)
    return tuple(members[i] for i in orders[int(np.argmax(totals <= totals.min() * (1 + _TOLERANCE)))])
