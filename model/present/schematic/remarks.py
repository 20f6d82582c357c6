"""Differences in words: a few by name, and more by their number."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ...core.arrays import Flags, Ints
from ...core.units import plural, share_text
from ...network.channels import element_place, element_title
from ...network.cluster import Cluster
from ...network.parts import Element
from ..diagram.names import counted
from .differences import Topic

_MAX_NAMED = 3


class Remark(NamedTuple):
    kind: str
    phrases: tuple[str, ...]
    elements: Sequence[Element] = ()


def listed(phrases: Sequence[str], separator: str = ",") -> list[str]:
    return [*(phrase + separator for phrase in phrases[:-1]), *phrases[-1:]]


def _speeds_text(cluster: Cluster, elements: Sequence[Element]) -> str:
    speeds = [cluster.health.of_element[element] for element in elements]
    low, high = share_text(min(speeds)), share_text(max(speeds))
    return low if low == high else f"{low[:-1]}–{high}"


def _on_moves(cluster: Cluster, found: list[tuple[Topic, Ints]]) -> Iterator[Remark]:
    if max(len(chosen) for _, chosen in found) > 2:
        counts = [(len(chosen), "in" if topic.detail == "to" else "out") for topic, chosen in found]
        ways = [f"moved {counts[0][1]}", *(f"{count:,} {way}" for count, way in counts[1:])]
        yield Remark("moved", (plural(counts[0][0], "shard"), *listed(ways)))
        return
    for topic, chosen in found:
        names = list(dict.fromkeys(cluster.device_name(device).split()[1] for device in topic.devices[chosen].tolist()))
        place = f"{'GPUs' if len(names) > 1 else 'GPU'} {' and '.join(names)}"
        yield Remark("moved", (f"{'Shards' if len(chosen) > 1 else 'Shard'} moved {topic.detail}", place))


def _on_elements(cluster: Cluster, topic: Topic, subject: list[str], elements: Sequence[Element]) -> Remark:
    match topic.kind:
        case "failed":
            phrases = *subject, "failed"
        case "slowed":
            phrases = *subject, f"slowed to {_speeds_text(cluster, elements)}"
        case "bottleneck":
            phrases = "Bottleneck:", *subject, f"({topic.detail})"
        case "note":
            phrases = "Notes on" if len(elements) > 1 else "Note on", *subject
        case "split":
            phrases = *subject, "split by MIG"
        case _:
            phrases = tuple(subject)
    return Remark(topic.kind, phrases, elements)


def remarks_on(cluster: Cluster, topics: Sequence[Topic], is_here: Flags, is_one_unit: bool) -> Iterator[Remark]:
    """On the differences at some sites. Within one unit, a part's name need not say which unit that is."""
    name = element_title if is_one_unit else element_place
    here = [(topic, chosen) for topic in topics if len(chosen := is_here[topic.sites].nonzero()[0])]
    for kind, alike in groupby(here, key=lambda pair: pair[0].kind):
        found = list(alike)
        if kind == "moved":
            yield from _on_moves(cluster, found)
            continue
        elements = [topic.elements[i] for topic, chosen in found for i in chosen.tolist()]
        if len(elements) > _MAX_NAMED:
            subject = listed([counted(len(chosen), topic.noun) for topic, chosen in found])
            yield _on_elements(cluster, found[0][0], subject, elements)
        else:
            for element in elements:
                subject = name(cluster.wiring, element).replace(" – ", " –\n").replace(" of ", "\nof ").split("\n")
                yield _on_elements(cluster, found[0][0], subject, [element])
