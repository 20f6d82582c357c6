"""What each algorithm does to the GPUs' buffers, round by round. A GPU is known by its place in the collective."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.arrays import Ints
from ...core.units import plural
from ...network.algorithms import Algorithm, Operation
from ...network.collectives import Collective, Hop
from ...network.flows import domains_of

_MAX_PIECES = 8  # into which a buffer is cut where the algorithm does not say

Send = tuple[int, int, int, int]  # the sender and its cell, and the receiver and its cell


class Round(NamedTuple):
    """A copy stays with its sender. Anything else leaves it, and is added to what the receiver has."""

    caption: str
    sends: list[Send]
    is_copy: bool = False
    is_in_switch: bool = False

    def columns(self) -> Ints:
        return np.array(self.sends, dtype=np.intp).reshape(-1, 4).T

    def left(self, buffers: Ints) -> Ints:
        """The buffers while the data is on its way."""
        source, cell, _, _ = self.columns()
        buffers = buffers.copy()
        if not self.is_copy:
            buffers[source, cell] = 0
        return buffers

    def arrived(self, buffers: Ints) -> Ints:
        source, cell, target, target_cell = self.columns()
        after = self.left(buffers)
        np.add.at(after, (target, target_cell), buffers[source, cell])
        return after


class Script(NamedTuple):
    start: Ints  # [GPU, cell]: 1 where there is data
    rounds: list[Round]
    opening: str
    ending: str


def _ring_rounds(order: list[int], names: list[int], operation: Operation) -> Iterator[Round]:
    count = len(order)

    def passing(behind: int) -> list[Send]:
        """Each GPU passes on the slice of the GPU that is so many places before it."""
        return [(gpu, order[i - behind], order[(i + 1) % count], order[i - behind]) for i, gpu in enumerate(order)]

    first, second = names[order[0]], names[order[1]]
    if operation != "all_gather":
        for hop in range(1, count):
            total = "the whole sum" if hop == count - 1 else f"{hop + 1} of the {count} parts"
            yield Round(
                f"Reduce-scatter, hop {hop} of {count - 1}. Each GPU passes one slice to the next, which adds its own: "
                f"GPU {first} sends slice {order[-hop] + 1}, and GPU {second} then has {total} of it.",
                passing(hop),
            )
    if operation != "reduce_scatter":
        for hop in range(1, count):
            yield Round(
                f"All-gather, hop {hop} of {count - 1}. Each GPU copies one finished slice to the next: GPU {first} "
                f"sends slice {order[1 - hop] + 1}, and every GPU then has {hop + 1} of the {count} slices.",
                passing(hop - 1),
                is_copy=True,
            )


def _broadcast_rounds(order: list[int], cells: int) -> Iterator[Round]:
    order = order[order.index(0) :] + order[: order.index(0)]
    hops = cells + len(order) - 2
    for hop in range(hops):
        sends = [(gpu, hop - i, order[i + 1], hop - i) for i, gpu in enumerate(order[:-1]) if 0 <= hop - i < cells]
        yield Round(
            f"Hop {hop + 1} of {hops}. A GPU passes each slice on as soon as it has it, "
            f"so {len(sends)} of the {len(order) - 1} hops of the chain are at work.",
            sends,
            is_copy=True,
        )


def _tree_rounds(hops: list[Hop], cells_of: dict[int, list[int]]) -> Iterator[Round]:
    """`hops` go from child to parent, and each child sends those of its cells."""
    parent = dict(hops)

    def depth(gpu: int) -> int:
        return 1 + depth(parent[gpu]) if gpu in parent else 0

    depths = {child: depth(child) for child in parent}
    levels = max(depths.values(), default=0)

    def upwards(level: int) -> list[Send]:
        return [(child, cell, up, cell) for child, up in hops if depths[child] == level for cell in cells_of[child]]

    for done, level in enumerate(range(levels, 0, -1), 1):
        root = " The root then has the whole sum." if level == 1 else ""
        caption = (
            f"Up the tree, level {done} of {levels}. A GPU sends its sum so far to its parent, which adds its own."
        )
        yield Round(caption + root, upwards(level))
    for level in range(1, levels + 1):
        caption = f"Down the tree, level {level} of {levels}. A GPU that has the sum copies it to its children."
        yield Round(caption, [(up, cell, child, cell) for child, cell, up, _ in upwards(level)], is_copy=True)


def _switch_rounds(domains: list[list[int]], names: list[int], operation: Operation) -> Iterator[Round]:
    """The k-th GPU of a domain looks after slice k. The first slice goes alone, so that it can be followed."""
    count, first = len(domains[0]), names[domains[0][0]]
    others = (
        f"The other {plural(count - 1, 'slice')} {'does' if count == 2 else 'do'} the same, in truth at the same time"
    )

    def inwards(slices: range) -> list[Send]:
        return [(gpu, k, domain[k], k) for domain in domains for k in slices for gpu in domain]

    def outwards(slices: range) -> list[Send]:
        return [(owner, k, gpu, k) for gpu, k, owner, _ in inwards(slices) if gpu != owner]

    if operation != "all_gather":
        caption = f"Every GPU sends its slice 1 to a switch, which adds them up and hands one sum to GPU {first}."
        yield Round(caption, inwards(range(1)), is_in_switch=True)
        yield Round(f"{others}. Each GPU receives one sum.", inwards(range(1, count)), is_in_switch=True)
    hops = [(gpu, domains[(i - 1) // 2][k]) for i, domain in enumerate(domains) if i for k, gpu in enumerate(domain)]
    yield from _tree_rounds(hops, {gpu: [k] for domain in domains for k, gpu in enumerate(domain)})
    if operation != "reduce_scatter":
        caption = f"GPU {first} sends slice 1 just once, and the switch copies it to every other GPU."
        yield Round(caption, outwards(range(1)), is_copy=True, is_in_switch=True)
        yield Round(f"{others}.", outwards(range(1, count)), is_copy=True, is_in_switch=True)


def _pat_rounds(count: int, operation: Operation) -> Iterator[Round]:
    """A binomial tree for each slice. A reduce-scatter runs it backwards."""
    shifts, gathers = [2**power for power in range((count - 1).bit_length())], operation == "all_gather"
    for done, shift in enumerate(reversed(shifts) if gathers else shifts, 1):
        distances = range(0, count - shift, 2 * shift)
        slices = [(gpu, (gpu - distance) % count) for gpu in range(count) for distance in distances]
        sends = [(gpu, cell, (gpu + shift) % count, cell) for gpu, cell in slices]
        yield Round(
            f"Round {done} of {len(shifts)}. Each GPU sends {plural(len(distances), 'slice')} to the GPU "
            f"{plural(shift, 'place')} {'on' if gathers else 'back, which adds its own'}.",
            sends if gathers else [(target, cell, source, cell) for source, cell, target, _ in sends],
            is_copy=gathers,
        )


def _direct_script(count: int, operation: Operation) -> Script:
    """The first half of the cells is what a GPU sends, and the second what it receives."""
    if operation == "send_recv":
        sends = [(i, 0, (i + 1) % count, 1) for i in range(count)]
        return Script(
            np.tile([1, 0], (count, 1)),
            [Round("Each GPU sends its message to the next.", sends)],
            "Each GPU has one message to send, in its own colour.",
            "Each GPU has the message of the one before it",
        )
    rounds = [
        Round(
            f"Each GPU sends to the GPU {plural(shift, 'place')} on, and then has {shift + 1} of its {count} pieces."
            if shift
            else "Each GPU keeps the piece that is meant for itself.",
            [(i, (i + shift) % count, (i + shift) % count, count + i) for i in range(count)],
        )
        for shift in range(count)
    ]
    return Script(
        np.tile(np.repeat([1, 0], count), (count, 1)),
        rounds,
        f"Each of {count} GPUs has a different piece for every GPU, in its own colour. Nothing is added up.",
        "Each GPU has one piece from every GPU",
    )


def script_of(collective: Collective, algorithm: Algorithm, ring: int = 0) -> Script:
    names, operation = collective.devices.tolist(), collective.operation
    count, place = len(names), {device: i for i, device in enumerate(names)}
    if algorithm == "direct":
        return _direct_script(count, operation)
    cells = min(count, _MAX_PIECES) if algorithm == "tree" or operation == "broadcast" else count
    if algorithm == "tree":
        hops = [(place[child], place[parent]) for child, parent in collective.tree()]
        rounds = _tree_rounds(hops, {gpu: list(range(cells)) for gpu in range(count)})
    elif algorithm == "nvls":
        domains = [sorted(map(place.__getitem__, each)) for each in domains_of(collective.cluster, collective.devices)]
        cells, rounds = len(domains[0]), _switch_rounds(domains, names, operation)
    elif algorithm == "pat":
        rounds = _pat_rounds(count, operation)
    else:
        order = [place[source] for source, _ in collective.rings()[ring]]
        rounds = _broadcast_rounds(order, cells) if operation == "broadcast" else _ring_rounds(order, names, operation)
    start = np.ones((count, cells), dtype=np.intp)
    opening = (
        f"Each of {count} GPUs has numbers of its own, cut into {cells} slices. A cell fills as they are added up."
    )
    if operation == "all_gather":
        start, opening = np.eye(count, dtype=np.intp), f"Each of {count} GPUs has one slice, and needs them all."
    elif operation == "broadcast":
        start[1:], opening = 0, f"GPU {names[0]} has the data, cut into {cells} slices, and every GPU needs it."
    endings = {"all_reduce": "Every GPU has the whole sum", "reduce_scatter": "Each GPU has the sum of its own slice"}
    return Script(start, list(rounds), opening, endings.get(operation, "Every GPU has every slice"))
