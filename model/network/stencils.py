"""What one exchange puts on the channels of a unit, in that unit's own numbering.

A cluster has thousands of groups but only a few distinct patterns, so each pattern is routed once, here, in plain
Python, and `flows` stamps it over the cluster.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from .fabric import SAME_LEAF, VIA_CORE, VIA_SPINE, Fabric
from .paths import Path, UnitPaths, reversed_path
from .rings import ring_hops, rings_of
from .unit import Unit
from .wiring import CORE_DOWN, CORE_UP, FABRIC_CHANNELS_PER_RAIL, LEAF_DOWN, LEAF_UP

_NEGLIGIBLE = 1e-12


class Stencil(NamedTuple):
    channel: Ints
    share: Floats
    in_next_unit: Ints  # 1 where the channel belongs to the receiving unit
    traits: tuple[int, bool, bool, bool]  # distinct devices, leaves NVLink, all on one NVSwitch board, has no route


class Side(NamedTuple):
    """The members of a group that stand in one domain."""

    paths: UnitPaths
    endpoints: tuple[int, ...]

    @property
    def gpus(self) -> list[int]:
        return [endpoint % self.paths.unit.gpus for endpoint in self.endpoints]


class Stripe(NamedTuple):
    gpu: int
    nic: int
    share: float


def _fabric_path(unit: Unit, fabric: Fabric, rail: int, channel: int) -> Path:
    """Empty where the fabric has no such tier."""
    exists = fabric.cores if channel in (CORE_UP, CORE_DOWN) else fabric.spines
    return (unit.channels + FABRIC_CHANNELS_PER_RAIL * rail + channel,) if exists else ()


class _Loads:
    def __init__(self, side: Side, fabric: Fabric) -> None:
        self.side = side
        self.fabric = fabric
        self.shares: dict[int, float] = defaultdict(float)  # by twice the channel, and one more in the next unit
        self.leaves_nvlink = False
        self.has_no_route = False

    def add(self, path: Path | None, share: float, in_next_unit: int = 0) -> None:
        self.has_no_route |= path is None
        for channel in path or ():
            self.shares[2 * channel + in_next_unit] += share

    def add_inside(self, source: int, target: int, share: float) -> None:
        path = self.side.paths.path(source, target)
        self.leaves_nvlink |= bool(path) and not self.side.paths.uses_nvlink(path)
        self.add(path, share)

    def add_fabric(self, side: Side, rail: int, channel: int, share: float, in_next_unit: int = 0) -> None:
        if share > _NEGLIGIBLE:
            self.add(_fabric_path(side.paths.unit, self.fabric, rail, channel), share, in_next_unit)

    def stencil(self) -> Stencil:
        boards = {self.side.paths.board_of[gpu] for gpu in self.side.gpus}
        channel, in_next_unit = np.divmod(np.fromiter(self.shares, np.intp, len(self.shares)), 2)
        on_one_board = len(boards) == 1 and None not in boards
        traits = len(set(self.side.endpoints)), self.leaves_nvlink, on_one_board, self.has_no_route
        return Stencil(channel, np.array(list(self.shares.values())), in_next_unit, traits)


@lru_cache(maxsize=64)
def _own_stripes(side: Side, rails: frozenset[int] | None) -> list[Stripe]:
    """Traffic spread evenly over the members' NICs, or over those they can reach on the given rails."""
    paths, users = side.paths, defaultdict[int, list[int]](list)
    for gpu in dict.fromkeys(side.gpus):
        nics = [nic for nic in paths.nics_of[gpu] if rails is None or paths.unit.rail_of(nic) in rails]
        if not nics and rails:
            nics = [nic for rail in sorted(rails) if (nic := paths.nic_on_rail(gpu, rail)) is not None][:1]
        for nic in nics:
            users[nic].append(gpu)
    return [Stripe(gpu, nic, 1 / len(users) / len(gpus)) for nic, gpus in users.items() for gpu in gpus]


def _by_rail(side: Side, stripes: Iterable[Stripe]) -> dict[int, float]:
    shares: dict[int, float] = defaultdict(float)
    for stripe in stripes:
        shares[side.paths.unit.rail_of(stripe.nic)] += stripe.share
    return shares


def _nic_for_rail(paths: UnitPaths, gpu: int, rail: int, own_nic: int, fabric: Fabric) -> int:
    """PXN: the sender changes rail over NVLink. Without NVLink it does so only where no switch joins the rails."""
    nic = paths.nic_on_rail(gpu, rail) if paths.unit.rail_of(own_nic) != rail else None
    if nic is None:
        return own_nic
    by_nvlink = paths.uses_nvlink(paths.nic_path(gpu, nic)) and paths.unit.host_of(nic) == paths.unit.host_of(gpu)
    return nic if by_nvlink or nic in paths.nics_of[gpu] or not fabric.rails_joined else own_nic


def _onto_rails(side: Side, stripes: list[Stripe], wanted: dict[int, float], fabric: Fabric) -> list[Stripe]:
    """Stripes stay on their rail as far as the receiver listens there; the rest moves to the rails still wanted."""
    wanted, moved, left_over = dict(wanted), [], []
    for gpu, nic, share in stripes:
        rail = side.paths.unit.rail_of(nic)
        kept = min(share, wanted.get(rail, 0.0))
        wanted[rail] = wanted.get(rail, 0.0) - kept
        moved.append(Stripe(gpu, nic, kept))
        left_over.append(Stripe(gpu, nic, share - kept))
    for gpu, nic, share in left_over:
        for rail in sorted(wanted):
            taken = min(share, wanted[rail])
            if taken > _NEGLIGIBLE:
                moved.append(Stripe(gpu, _nic_for_rail(side.paths, gpu, rail, nic, fabric), taken))
                share, wanted[rail] = share - taken, wanted[rail] - taken
    return [stripe for stripe in moved if stripe.share > _NEGLIGIBLE]


def hop_stripes(sender: Side, receiver: Side, fabric: Fabric) -> tuple[list[Stripe], list[Stripe]]:
    """The NICs by which traffic leaves one domain and enters the next."""
    rails = None if fabric.rails_joined else frozenset(map(sender.paths.unit.rail_of, sender.paths.live_nics))
    inbound = _own_stripes(receiver, rails)
    outbound = _own_stripes(sender, None)
    equally_wide = len({stripe.nic for stripe in inbound}) == len({stripe.nic for stripe in outbound})
    if equally_wide or not fabric.rails_joined:
        outbound = _onto_rails(sender, outbound, _by_rail(receiver, inbound), fabric)
    return outbound, inbound


def _add_hop(loads: _Loads, receiver: Side, distance: int) -> None:
    sender, fabric = loads.side, loads.fabric
    outbound, inbound = hop_stripes(sender, receiver, fabric)
    if not (fabric.exists and outbound and inbound):
        loads.has_no_route = True
        return
    sent, received = _by_rail(sender, outbound), _by_rail(receiver, inbound)

    def climb(side: Side, rails: dict[int, float], others: dict[int, float], inward: int) -> None:
        for rail, share in rails.items():
            changing_rail = max(share - others.get(rail, 0.0), 0.0)
            loads.add_fabric(side, rail, LEAF_UP + inward, share if distance >= VIA_SPINE else changing_rail, inward)
            loads.add_fabric(side, rail, CORE_UP + inward, share if distance == VIA_CORE else changing_rail, inward)

    for gpu, nic, share in outbound:
        loads.add(sender.paths.nic_path(gpu, nic), share)
    climb(sender, sent, received, inward=0)
    climb(receiver, received, sent, inward=1)
    for gpu, nic, share in inbound:
        loads.add(reversed_path(receiver.paths.nic_path(gpu, nic) or ()), share, in_next_unit=1)


def ring_stencil(side: Side, following: Side | None, distance: int, fabric: Fabric) -> Stencil:
    """For each byte that goes round the ring. `following` is the ring's next domain, if it has several."""
    loads = _Loads(side, fabric)
    members = tuple(dict.fromkeys(side.endpoints))
    # Each of q stripes enters the domain at a different member, and so leaves out a different hop.
    inside = 1.0 if following is None else 1 - 1 / len(members)
    for order, share in rings_of(side.paths, members):
        for source, target in ring_hops(order):
            loads.add_inside(source, target, share * inside)
    if following is not None:
        _add_hop(loads, following, distance)
    return loads.stencil()


def send_stencil(sender: Side, receiver: Side, distance: int, fabric: Fabric) -> Stencil:
    """For each byte sent from one device to another; `distance` is 0 inside a domain."""
    loads = _Loads(sender, fabric)
    if distance:
        _add_hop(loads, receiver, distance)
    else:
        loads.add_inside(sender.endpoints[0], receiver.endpoints[0], 1.0)
    return loads.stencil()


def all_to_all_stencil(side: Side, peers: Ints, fabric: Fabric) -> Stencil:
    """For one byte between each two ranks. `peers[distance - 1, rail]` counts the ranks in other domains."""
    loads = _Loads(side, fabric)
    paths, unit = side.paths, side.paths.unit
    ranks_at = Counter(side.endpoints)
    boards = {paths.board_of[gpu] for gpu in side.gpus}
    if len(boards) == 1 and (board := boards.pop()) is not None:
        for gpu, ranks in ranks_at.items():
            if ranks < len(side.endpoints):
                port = unit.channel_between[gpu, board]
                loads.add((port, port ^ 1), ranks * (len(side.endpoints) - ranks))
    else:
        for source, target in permutations(ranks_at, 2):
            loads.add_inside(source, target, ranks_at[source] * ranks_at[target])
    if peers.any():
        _add_far_peers(loads, peers)
    return loads.stencil()


def _add_far_peers(loads: _Loads, peers: Ints) -> None:
    paths, gpus = loads.side.paths, loads.side.gpus
    loads.has_no_route |= not all(paths.nics_of[gpu] for gpu in gpus)
    routes = [_far_routes(paths, gpu, loads.fabric) for gpu in gpus]
    channel, peer, share = (np.concatenate(column) for column in zip(*routes, strict=True))
    from_each_distance = np.cumsum(peers[::-1], axis=0)[::-1]
    totals = np.bincount(channel, share * from_each_distance.ravel()[peer])
    used = totals.nonzero()[0]
    for each, total in zip(used.tolist(), totals[used].tolist(), strict=True):
        loads.shares[2 * each] += total


@lru_cache(maxsize=2048)
def _far_routes(paths: UnitPaths, gpu: int, fabric: Fabric) -> tuple[Ints, Ints, Floats]:
    """Channel, peers and share: what one rank puts on a channel for each peer on a rail, from some distance on."""
    unit, own_nics, rails = paths.unit, paths.nics_of[gpu], max(fabric.rails, 1)
    entries: list[tuple[int, int]] = []
    for own_nic, rail in product(own_nics, range(rails)):
        nic = own_nic if len(own_nics) > 1 else _nic_for_rail(paths, gpu, rail, own_nic, fabric)
        on_rail = len(own_nics) > 1 or unit.rail_of(nic) == rail
        cables = *(paths.nic_path(gpu, nic) or ()), *reversed_path(paths.nic_path(gpu, own_nic) or ())
        legs = {SAME_LEAF: [*cables], VIA_SPINE: [], VIA_CORE: []}
        for distance, up, down in (VIA_SPINE, LEAF_UP, LEAF_DOWN), (VIA_CORE, CORE_UP, CORE_DOWN):
            # A peer on another rail is reached over the top of the fabric, however near it stands.
            legs[distance if on_rail else SAME_LEAF] += [
                *_fabric_path(unit, fabric, unit.rail_of(nic), up),
                *_fabric_path(unit, fabric, unit.rail_of(own_nic), down),
            ]
        entries += [(channel, (distance - 1) * rails + rail) for distance, leg in legs.items() for channel in leg]
    channel, peer = np.array(entries, dtype=np.intp).reshape(-1, 2).T
    return channel, peer, np.full(len(entries), 1 / max(len(own_nics), 1))
