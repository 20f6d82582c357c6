"""Which hosts are drawn in full, and how the rest are folded into lots of alike ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Flags, Ints
from ...network.wiring import ClusterWiring
from .differences import KINDS, Topic, sites_of
from .sheet import Page

_WORTH_OPENING = ("failed", "slowed", "note", "split", "bottleneck")


class Lot(NamedTuple):
    members: Ints  # units, or hosts
    kind: str = ""  # the gravest way in which they differ; empty if they are ordinary


def hosts_in_full(
    wiring: ClusterWiring, topics: Sequence[Topic], unfolded: frozenset[int], is_used: Flags | None = None
) -> frozenset[int]:
    """Those asked for, and one of every kind of unit that has none among them: the first with the most to show.

    `is_used` says which hosts hold shards.
    """
    sites = sites_of(wiring)
    hosts = {host for host in unfolded if 0 <= host < sites.hosts}
    family_of_host = sites.family_of_unit[sites.unit_of_host]
    marked = [topic.sites for kind in _WORTH_OPENING for topic in topics if topic.kind == kind]
    group_sizes = wiring.fabric.group_sizes[wiring.fabric.group_of_unit[sites.unit_of_host]]
    found = np.concatenate([*marked, np.argsort(-group_sizes, kind="stable")])  # else one under a full leaf
    found = found[found < sites.first_group]
    found = np.where(found < sites.hosts, found, wiring.first_host[sites.unit_of_site[found]])
    found = found if is_used is None else np.concatenate([found[is_used[found]], found])
    for family in set(sites.family_of_unit.tolist()) - {int(family_of_host[host]) for host in hosts}:
        hosts.add(int(found[np.argmax(family_of_host[found] == family)]))
    return frozenset(hosts)


def pair_side_by_side(wiring: ClusterWiring, page: Page) -> frozenset[int]:
    """Both of two boxes, if the page has room: to fold one would save nothing."""
    is_pair = wiring.units == 2 and all(unit.hosts == 1 for unit in wiring.kinds)
    return frozenset((0, 1) if is_pair and page.width_px / page.min_text_px >= 20 + 3.4 * wiring.gpus else ())


def _signatures(counts: Ints, topics: Sequence[Topic]) -> Iterator[Ints]:
    """Ever coarser ways to tell members apart. `counts` is [member, topic], and each member has some difference."""
    kinds = np.array([KINDS.index(topic.kind) for topic in topics])
    yield np.arange(len(counts))  # each alone
    yield counts @ (1021 ** np.arange(len(topics), dtype=np.uint64)).astype(np.int64)  # a hash of the counts
    yield (counts > 0) @ (1 << np.arange(len(topics)) % 62)  # which topics it has, as bits
    yield np.bitwise_or.reduce(np.where(counts > 0, 1 << kinds, 0), axis=1)  # which kinds of difference it has
    yield np.where(counts > 0, kinds, len(KINDS)).min(axis=1)  # its gravest kind


def lots_of(members: Ints, family: Ints, member_of_site: Ints, topics: Sequence[Topic], max_lots: int) -> list[Lot]:
    """Those that differ come first: each alone if they are few, and otherwise with those that differ alike.

    Members of different families never share a lot, and nor does one that differs with one that does not.
    """
    size = int(max(member_of_site.max(), members.max())) + 2  # the first counts the sites that have no member
    counts = np.zeros((len(members), len(topics)), dtype=np.intp)
    for column, topic in enumerate(topics):
        counts[:, column] = np.bincount(member_of_site[topic.sites] + 1, minlength=size)[members + 1]
    differs, lots = counts.any(axis=1), []
    if differs.any():
        odd, keys = np.flatnonzero(differs), family[differs]
        for signature in _signatures(counts[odd], topics):
            keys = np.unique(signature, return_inverse=True)[1] * (family.max() + 1) + family[odd]
            if len(np.unique(keys)) <= max_lots:
                break
        for first in np.sort(np.unique(keys, return_index=True)[1]):
            alike = odd[keys == keys[first]]
            kinds = (topic.kind for topic, count in zip(topics, counts[alike].sum(axis=0), strict=True) if count)
            lots.append(Lot(members[alike], min(kinds, key=KINDS.index)))
    return lots + [Lot(members[~differs & (family == each)]) for each in np.unique(family[~differs])]


def runs_text(numbers: Ints, max_runs: int = 3) -> str:
    """Sorted numbers as in 0–3, 6; empty if they make more runs than that."""
    breaks = (numbers[1:] != numbers[:-1] + 1).nonzero()[0].tolist()
    if len(breaks) >= max_runs:
        return ""
    runs = (
        (numbers[first], numbers[last])
        for first, last in zip([0, *(i + 1 for i in breaks)], [*breaks, -1], strict=True)
    )
    return ", ".join(f"{first}" if first == last else f"{first}–{last}" for first, last in runs)
