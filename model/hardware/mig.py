"""Multi-instance GPU: which splits are valid, and what an instance can do."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations_with_replacement

from msgspec.structs import astuple, replace

from ..core.errors import ShardscopeError
from ..core.records import choose
from .gpu import Gpu, MigProfile, Peaks

COMPUTE_SLICES = 7
MEMORY_SLICES = 8


def _can_place(profiles: Sequence[MigProfile], taken: int = 0) -> bool:
    """Each profile may start only at certain memory slices; `taken` has a bit for each slice in use."""
    if not profiles:
        return True
    masks = ((2 ** profiles[0].memory_slices - 1) << start for start in profiles[0].starts)
    return any(not taken & mask and _can_place(profiles[1:], taken | mask) for mask in masks)


def _is_valid(profiles: Sequence[MigProfile]) -> bool:
    return (
        sum(profile.compute_slices for profile in profiles) <= COMPUTE_SLICES
        and sum(profile.memory_slices for profile in profiles) <= MEMORY_SLICES
        and _can_place(profiles)
    )


def split_profiles(gpu: Gpu, names: Sequence[str]) -> tuple[MigProfile, ...]:
    if not gpu.mig:
        raise ShardscopeError(f"The catalog has no MIG profiles for the {gpu.name}.")
    by_name = {profile.name: profile for profile in gpu.mig}
    profiles = tuple(by_name[choose(name, by_name, "MIG profile")] for name in names)
    if not profiles or not _is_valid(profiles):
        raise ShardscopeError(
            f"{' + '.join(names[:9]) or 'An empty list'} is not a valid MIG split: the {gpu.name} has "
            f"{COMPUTE_SLICES} compute and {MEMORY_SLICES} memory slices, and each profile has fixed places."
        )
    return profiles


@cache
def full_splits(gpu: Gpu) -> list[tuple[str, ...]]:
    """Every valid split that has no room for a further instance, fewest instances first."""
    largest_first = gpu.mig[::-1]
    return [
        tuple(profile.name for profile in split)
        for size in range(1, COMPUTE_SLICES + 1)
        for split in combinations_with_replacement(largest_first, size)
        if _is_valid(split) and not any(_is_valid((*split, extra)) for extra in gpu.mig)
    ]


def instance_of(gpu: Gpu, profile: MigProfile) -> Gpu:
    """An instance computes with its SMs, reads with its memory slices, and has no NVLink."""

    def scaled(peaks: Peaks) -> Peaks:
        return Peaks(*(peak * profile.sms / gpu.sms for peak in astuple(peaks)))

    return replace(
        gpu,
        name=f"{gpu.name} MIG {profile.name}",
        sms=profile.sms,
        memory_mib=profile.memory_mib,
        memory_GBps=gpu.memory_GBps * profile.memory_slices / MEMORY_SLICES,
        tflops=scaled(gpu.tflops),
        sparse_tflops=scaled(gpu.sparse_tflops),
        link=None,
        mig=(),
    )
