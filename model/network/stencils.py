"""What one exchange puts on the channels of a unit, in that unit's own numbering.

A cluster has thousands of groups but only a few distinct patterns, so each pattern is routed once, here, in plain
Python, and `stamping` lays it over the cluster.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.caching import cached_on_owner
from .exits import Exits
from .fabric import SAME_LEAF, VIA_CORE, VIA_SPINE, Fabric
from .paths import Path, reversed_path
from .rings import ring_hops, ring_relays, rings_of
from .unit import Unit
from .wiring import CORE_DOWN, CORE_UP, FABRIC_CHANNELS_PER_RAIL, LEAF_DOWN, LEAF_UP

_NEGLIGIBLE = 1e-12


class Traits(NamedTuple):
    devices: int  # distinct ones
    leaves_nvlink: bool
    is_on_one_board: bool  # of NVSwitches
    has_no_route: bool


class Stencil(NamedTuple):
    shares: dict[int, float]  # by twice the channel, and one more where it belongs to the receiving unit
    traits: Traits


class Side:
    """The members of a group that stand in one domain."""

    def __init__(self, exits: Exits, endpoints: tuple[int, ...]) -> None:
        self.exits = exits
        self.paths = exits.paths
        self.endpoints = endpoints
        count = exits.unit.gpus
        self.gpus = endpoints if max(endpoints) < count else tuple(endpoint % count for endpoint in endpoints)

    @property
    def board(self) -> int | None:
        """The NVSwitches that all of them are on, if any."""
        boards = set(map(self.paths.board_of.__getitem__, self.gpus))
        return boards.pop() if len(boards) == 1 else None


class Stripe(NamedTuple):
    gpu: int
    nic: int
    share: float


def _fabric_path(unit: Unit, fabric: Fabric, rail: int, channel: int) -> Path:
    """One of a rail's fabric channels as a path, which is empty where the fabric has no such tier."""
    exists = fabric.cores if channel in (CORE_UP, CORE_DOWN) else fabric.spines
    return (unit.channels + FABRIC_CHANNELS_PER_RAIL * rail + channel,) if exists else ()


class _Loads:
    def __init__(self, side: Side, fabric: Fabric) -> None:
        self.side = side
        self.fabric = fabric
        self.shares: dict[int, float] = defaultdict(float)
        self.leaves_nvlink = False
        self.has_no_route = False

    def add(self, path: Path | None, share: float, in_next_unit: int = 0) -> None:
        if path is None:
            self.has_no_route = True
            return
        shares = self.shares
        for channel in path:
            shares[2 * channel + in_next_unit] += share

    def add_ports(self, gpu: int, board: int, share: float) -> None:
        """Loads a GPU's links to the NVSwitches, in both directions."""
        port = self.side.exits.unit.channel_between[gpu, board]
        self.shares[2 * port] += share
        self.shares[2 * (port ^ 1)] += share

    def add_inside(self, source: int, target: int, share: float, relays: Iterable[int] = ()) -> None:
        paths = self.side.paths
        path = paths.path(source, target)
        if not path or paths.uses_nvlink(path):
            self.add(path, share)
        elif relayed := paths.relayed_paths(source, target, relays):
            for each in relayed:
                self.add(each, share / len(relayed))
        else:
            self.leaves_nvlink = True
            if stripes := stripes_around(self.side.exits, source, target, self.fabric):
                self.add_stripes([stripes[0]._replace(share=share)], self.side, [stripes[1]._replace(share=share)], 0)
            else:
                self.add(path, share)

    def add_stripes(self, outbound: list[Stripe], receiver: Side, inbound: list[Stripe], distance: int) -> None:
        """Loads the way out through some NICs, over the fabric, and in through others.

        At no `distance` they are this unit's own.
        """
        sender, in_next_unit = self.side, int(distance > 0)
        sent, received = _by_rail(sender, outbound), _by_rail(receiver, inbound)
        for gpu, nic, share in outbound:
            self.add(sender.exits.nic_path(gpu, nic), share)
        self._add_climbs(sender, sent, received, distance, (LEAF_UP, CORE_UP), 0)
        self._add_climbs(receiver, received, sent, distance, (LEAF_DOWN, CORE_DOWN), in_next_unit)
        for gpu, nic, share in inbound:
            self.add(receiver.exits.path_from_nic(gpu, nic), share, in_next_unit)

    def _add_climbs(
        self,
        side: Side,
        own_rails: dict[int, float],
        far_rails: dict[int, float],
        distance: int,
        channels: tuple[int, int],
        in_next_unit: int,
    ) -> None:
        """Loads one end's way to the spines and to the core. What changes rail climbs to the top, however near."""
        for rail, share in own_rails.items():
            changing_rail = max(share - far_rails.get(rail, 0.0), 0.0)
            self.has_no_route |= changing_rail > _NEGLIGIBLE and not self.fabric.rails_joined
            over_spines = share if distance >= VIA_SPINE else changing_rail
            over_cores = share if distance == VIA_CORE else changing_rail
            for channel, climbing in (channels[0], over_spines), (channels[1], over_cores):
                if climbing > _NEGLIGIBLE:
                    self.add(_fabric_path(side.exits.unit, self.fabric, rail, channel), climbing, in_next_unit)

    def stencil(self) -> Stencil:
        devices, is_on_one_board = len(set(self.side.endpoints)), self.side.board is not None
        return Stencil(self.shares, Traits(devices, self.leaves_nvlink, is_on_one_board, self.has_no_route))


def stripes_around(exits: Exits, source: int, target: int, fabric: Fabric) -> tuple[Stripe, Stripe] | None:
    """Where two GPUs of one unit do better to meet over the network than through their host."""
    gpu, other = source % exits.unit.gpus, target % exits.unit.gpus
    if fabric.leaves and fabric.spines and fabric.rails_joined and (nics := exits.nics_around(gpu, other)):
        return Stripe(gpu, nics[0], 1.0), Stripe(other, nics[1], 1.0)
    return None


@cached_on_owner(max_size=256)
def _own_stripes(exits: Exits, gpus: tuple[int, ...], rails: frozenset[int] | None) -> list[Stripe]:
    """Traffic spread evenly over the members' NICs, or over those they can reach on the given rails."""
    users = defaultdict[int, list[int]](list)
    for gpu in dict.fromkeys(gpus):
        nics = [nic for nic in exits.nics_of(gpu) if rails is None or exits.unit.rail_of(nic) in rails]
        if not nics and rails:
            nics = [nic for rail in sorted(rails) if (nic := exits.nic_on_rail(gpu, rail)) is not None][:1]
        for nic in nics:
            users[nic].append(gpu)
    return [Stripe(gpu, nic, 1 / len(users) / len(sharers)) for nic, sharers in users.items() for gpu in sharers]


def _by_rail(side: Side, stripes: Iterable[Stripe]) -> dict[int, float]:
    shares: dict[int, float] = defaultdict(float)
    rail_of_part = side.exits.unit.rail_of_part
    for _, nic, share in stripes:
        shares[rail_of_part[nic]] += share
    return shares


def _nic_for_rail(exits: Exits, gpu: int, rail: int, own_nic: int, fabric: Fabric) -> int:
    """PXN: the sender changes rail over NVLink. Without NVLink it does so only where no switch joins the rails."""
    nic = exits.nic_on_rail(gpu, rail) if exits.unit.rail_of(own_nic) != rail else None
    if nic is None:
        return own_nic
    by_nvlink = exits.paths.uses_nvlink(exits.nic_path(gpu, nic))
    return nic if by_nvlink or nic in exits.nics_of(gpu) or not fabric.rails_joined else own_nic


def _onto_rails(side: Side, stripes: list[Stripe], wanted: dict[int, float], fabric: Fabric) -> list[Stripe]:
    """Stripes stay on their rail as far as the receiver listens there; the rest moves to the rails still wanted."""
    sent = _by_rail(side, stripes)
    if all(abs(sent.get(rail, 0.0) - share) < _NEGLIGIBLE for rail, share in wanted.items()):
        return stripes
    wanted, moved, left_over, rail_of_part = dict(wanted), [], [], side.exits.unit.rail_of_part
    for gpu, nic, share in stripes:
        rail = rail_of_part[nic]
        kept = min(share, wanted.get(rail, 0.0))
        wanted[rail] = wanted.get(rail, 0.0) - kept
        moved.append(Stripe(gpu, nic, kept))
        if share - kept > _NEGLIGIBLE:
            left_over.append(Stripe(gpu, nic, share - kept))
    for gpu, nic, share in left_over:
        for rail in sorted(wanted):
            taken = min(share, wanted[rail])
            if taken > _NEGLIGIBLE:
                moved.append(Stripe(gpu, _nic_for_rail(side.exits, gpu, rail, nic, fabric), taken))
                share, wanted[rail] = share - taken, wanted[rail] - taken
    return [stripe for stripe in moved if stripe.share > _NEGLIGIBLE]


def hop_stripes(sender: Side, receiver: Side, fabric: Fabric) -> tuple[list[Stripe], list[Stripe]]:
    """The NICs by which traffic leaves one domain and enters the next."""
    rails, senders = None, sender.gpus
    if not fabric.rails_joined:
        rails = frozenset(r for r in range(fabric.rails) if any(sender.exits.nic_on_rail(gpu, r) for gpu in senders))
    inbound = _own_stripes(receiver.exits, receiver.gpus, rails)
    outbound = _own_stripes(sender.exits, senders, None)
    equally_wide = len({stripe.nic for stripe in inbound}) == len({stripe.nic for stripe in outbound})
    if equally_wide or not fabric.rails_joined:
        outbound = _onto_rails(sender, outbound, _by_rail(receiver, inbound), fabric)
    return outbound, inbound


def _add_hop(loads: _Loads, receiver: Side, distance: int) -> None:
    outbound, inbound = hop_stripes(loads.side, receiver, loads.fabric)
    if loads.fabric.exists and outbound and inbound:
        loads.add_stripes(outbound, receiver, inbound, distance)
    else:
        loads.has_no_route = True


def ring_stencil(side: Side, following: Side | None, distance: int, fabric: Fabric) -> Stencil:
    """The load of each byte that goes round a ring. `following` is the ring's next domain, if it has several."""
    loads = _Loads(side, fabric)
    members = tuple(dict.fromkeys(side.endpoints))
    # Each of q stripes enters the domain at a different member, and so leaves out a different hop.
    inside = 1.0 if following is None else 1 - 1 / len(members)
    if (board := side.board) is not None and not side.paths.direct_lanes:  # any order loads the switches alike
        if len(members) > 1:
            for gpu in members:
                loads.add_ports(gpu, board, inside)
    elif len(members) > 1:
        relays = ring_relays(side.paths, members)
        for order, share in rings_of(side.paths, members):
            for source, target in ring_hops(order):
                loads.add_inside(source, target, share * inside, relays)
    if following is not None:
        _add_hop(loads, following, distance)
    return loads.stencil()


def send_stencil(sender: Side, receiver: Side, distance: int, fabric: Fabric) -> Stencil:
    """The load of each byte sent from one device to another. `distance` is 0 inside a domain."""
    loads = _Loads(sender, fabric)
    if distance:
        _add_hop(loads, receiver, distance)
    else:
        loads.add_inside(sender.endpoints[0], receiver.endpoints[0], 1.0)
    return loads.stencil()


def host_stencil(side: Side, is_outbound: bool, fabric: Fabric) -> Stencil:
    """The load of each byte copied between a GPU and the memory of its nearest CPU."""
    loads, path = _Loads(side, fabric), side.paths.path_to_memory(side.gpus[0])
    loads.add(path if is_outbound else path and reversed_path(path), 1.0)
    return loads.stencil()


def all_to_all_stencil(side: Side, peers: Ints, fabric: Fabric) -> Stencil:
    """The load of one byte between each two ranks. `peers[distance - 1, rail]` counts the ranks in other domains."""
    loads = _Loads(side, fabric)
    ranks_at = Counter(side.endpoints)
    if (board := side.board) is not None:
        for gpu, ranks in ranks_at.items():
            if ranks < len(side.endpoints):
                loads.add_ports(gpu, board, ranks * (len(side.endpoints) - ranks))
    else:
        for source, target in permutations(ranks_at, 2):
            loads.add_inside(source, target, ranks_at[source] * ranks_at[target], ranks_at)
    if peers.any():
        _add_far_peers(loads, peers)
    return loads.stencil()


def _add_far_peers(loads: _Loads, peers: Ints) -> None:
    exits, gpus = loads.side.exits, loads.side.gpus
    loads.has_no_route |= not all(map(exits.nics_of, gpus))
    routes = [_far_routes(exits, gpu, loads.fabric) for gpu in gpus]
    channel, peer, share = (np.concatenate(column) for column in zip(*routes, strict=True))
    from_each_distance = np.cumsum(peers[::-1], axis=0)[::-1]
    totals = np.bincount(channel, share * from_each_distance.ravel()[peer])
    used = totals.nonzero()[0]
    for each, total in zip(used.tolist(), totals[used].tolist(), strict=True):
        loads.shares[2 * each] += total


@cached_on_owner(max_size=512)
def _far_routes(exits: Exits, gpu: int, fabric: Fabric) -> tuple[Ints, Ints, Floats]:
    """Channel, peers and share: what one rank puts on a channel for each peer on a rail, from some distance on."""
    unit, own_nics, rails = exits.unit, exits.nics_of(gpu), max(fabric.rails, 1)
    entries: list[tuple[int, int]] = []
    for own_nic, rail in product(own_nics, range(rails)):
        nic = own_nic if len(own_nics) > 1 else _nic_for_rail(exits, gpu, rail, own_nic, fabric)
        on_rail = len(own_nics) > 1 or unit.rail_of(nic) == rail
        cables = *(exits.nic_path(gpu, nic) or ()), *exits.path_from_nic(gpu, own_nic)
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
