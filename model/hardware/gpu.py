"""One kind of GPU, as its maker specifies it."""

from functools import cache
from typing import Annotated

from ..catalog import resource_table, with_base
from ..records import AS_TABLE, Amount, Count, Index, Positive, Record, choose, read_record
from ..units import MIB

Sources = Annotated[tuple[tuple[str, str], ...], AS_TABLE]


class Peaks(Record, frozen=True):
    """TFLOPS by number format; zero where the hardware has no such arithmetic."""

    fp64: Amount = 0.0
    fp64_tensor: Amount = 0.0
    fp32: Amount = 0.0
    tf32: Amount = 0.0
    fp16: Amount = 0.0
    bf16: Amount = 0.0
    fp8: Amount = 0.0
    fp4: Amount = 0.0
    int8: Amount = 0.0


class PeerLink(Record, frozen=True):
    """NVLink or its like. Rates are for one link in one direction."""

    name: str
    count: Count
    GBps: Positive
    usable_GBps: Positive


class MigProfile(Record, frozen=True):
    name: str
    compute_slices: Count
    memory_slices: Count
    memory_mib: Count
    sms: Count
    starts: tuple[Index, ...]


class Gpu(Record, frozen=True):
    name: str
    architecture: str
    memory_mib: Count
    memory_GBps: Positive
    tflops: Peaks
    sparse_tflops: Peaks = Peaks()
    sms: Index = 0
    tdp_w: Amount = 0.0
    link: PeerLink | None = None
    mig: tuple[MigProfile, ...] = ()
    sources: Sources = ()
    unconfirmed: tuple[str, ...] = ()

    @property
    def memory_bytes(self) -> int:
        return self.memory_mib * MIB


def gpu_ids() -> list[str]:
    return list(resource_table("gpus.toml"))


@cache
def find_gpu(name: str) -> Gpu:
    gpu_id = choose(name, gpu_ids(), "GPU")
    return read_record(Gpu, with_base(gpu_id, resource_table("gpus.toml").__getitem__), gpu_id)
