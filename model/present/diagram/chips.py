"""Every job's shards as chips: where they stand inside a GPU, and what is written on them."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.caching import cached_on_owner
from ...workload.shards import Shards

Forms = tuple[tuple[str, ...], ...]  # ways to say one thing, the fullest first; each is one or more lines

_MIN_TALL_GPU_PX = 30, 36  # width and height
_MIN_WIDE_GPU_PX = 54
_NOUNS = {"L": "layer", "S": "stage", "T": "tensor slice", "C": "context slice", "D": "replica", "E": "expert"}


class Chips(NamedTuple):
    """A row for each shard, by job and then by rank."""

    job: Ints
    rank: Ints
    device: Ints
    slot: Ints  # among the chips on its device


class Interior(NamedTuple):
    """The inside of each device, in pixels. Whatever is not chip is free space."""

    header: Floats  # over the chips of a tall device, and beside those of a wide one; a small one has none
    chips: Floats
    gauge: Floats


def chips_of(placements: list[Ints], count_on: Ints) -> Chips:
    device = np.concatenate(placements)
    slot = np.zeros(len(device), dtype=np.intp)
    sharing = np.flatnonzero(count_on[device] > 1)
    order = sharing[np.argsort(device[sharing], kind="stable")]
    slot[order] = np.arange(len(order)) - np.searchsorted(device[order], device[order])
    sizes = [len(placement) for placement in placements]
    return Chips(np.repeat(np.arange(len(sizes)), sizes), np.concatenate([np.arange(n) for n in sizes]), device, slot)


def interior_of(rects_px: Floats) -> Interior:
    x, y, width, height = rects_px.T
    pad = np.clip(np.minimum(width, height) * 0.06, 1.5, 12)
    is_tall = (height >= _MIN_TALL_GPU_PX[1]) & (width >= _MIN_TALL_GPU_PX[0])
    side = np.where(~is_tall & (width >= _MIN_WIDE_GPU_PX), width * 0.27, 0)
    above, gauge = np.where(is_tall, np.maximum(height * 0.25, 10.5), pad), np.clip(height * 0.075, 2, 18)
    chip_height = height - above - gauge - 1.6 * pad
    header = np.where(
        is_tall[:, None],
        np.column_stack([x + pad, y + 1, width - 2 * pad, above - 1]),
        np.column_stack([x + 1, y, side, height * (side > 0)]),
    )
    left, inner = x + pad + side, width - 2 * pad - side
    return Interior(
        header,
        np.column_stack([left, y + above, inner, chip_height]),
        np.column_stack([left, y + height - pad - gauge, inner, gauge]),
    )


def chip_rects(areas: Floats, slot: Ints, count: Ints) -> Floats:
    """Shards that share a device stand side by side in its chip area."""
    rects = areas.copy()
    rects[:, 2] = (areas[:, 2] + 1) / count - 1
    rects[:, 0] += slot * (rects[:, 2] + 1)
    return rects


@cached_on_owner(max_size=2048)
def chip_texts(shards: Shards, rank: int) -> Forms:
    """The lines of a chip's label, from the fullest form to the briefest."""
    layers, slices = shards.layers_label(shards.stage_of[rank]), shards.slice_labels(rank)
    short = layers[:3] if shards.prefill else layers.replace("Stage ", "S")
    if not slices:
        return (layers,), (short,), (short.split("-")[0],)
    brief = [label.split("/")[0] for label in slices]
    forms = (layers, " ".join(slices)), (layers, " ".join(brief)), (layers, slices[0]), (f"{layers} {slices[0]}",)
    return (
        *forms,
        (layers, brief[0]),
        (short, brief[0]),
        (f"{short} {brief[0]}",),
        (brief[0],),
        (brief[0].split("-")[0],),
    )


@cached_on_owner(max_size=1)
def longest_chip_texts(shards: Shards) -> tuple[Forms, ...]:
    """A form that fits these fits every chip.

    Each stage's last rank has its highest numbers. If it holds only copies of experts, the last one with experts of the
    model's own has the longer label.
    """
    last_ranks = np.zeros(shards.stage_of.max() + 1, dtype=np.intp)
    last_ranks[shards.stage_of] = np.arange(shards.ranks)
    ranks = last_ranks.tolist()
    for last in last_ranks.tolist():
        pool, own = shards.pool_of(last)
        if pool.copies_held(own):
            ranks.append(last - own + next(rank for rank in range(own, -1, -1) if pool.experts_held(rank)))
    return tuple(chip_texts(shards, rank) for rank in ranks)


def _marks(lines: tuple[str, ...]) -> list[str]:
    """The words of a label that need a key, which plain words such as a pool's name do not."""
    return [word for word in " ".join(lines).replace("Stage ", "S").split() if not word.isalpha()]


def chip_meanings(forms: Forms, form: int) -> list[tuple[str, str]]:
    """Each word of one form of a chip's label with what it says, as ("T1/4", "tensor slice 1 of 4")."""
    whole, meanings = {word[0]: word[1:] for word in _marks(forms[0])}, []
    for word in _marks(forms[form]):
        letter, numbers = word[0], whole[word[0]]
        noun = _NOUNS[letter]
        if letter in "LE" and not numbers.isdigit():
            noun += "s + copies" if "+" in numbers and word[1:] == numbers else "s"
        shows_all = letter in "LE" and word[1:] == numbers  # then the key need not repeat the numbers
        meanings.append((word, noun if shows_all else f"{noun} {numbers.replace('/', ' of ')}"))
    return meanings
