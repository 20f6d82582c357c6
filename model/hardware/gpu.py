"""One kind of GPU, as its maker specifies it."""

from functools import cache
from typing import Annotated, Any

from msgspec.structs import replace

from ..core.catalog import blamed_on_own_file, own_table, readable, resource_table, with_base, with_own_ids
from ..core.errors import ShardscopeError, quoted
from ..core.records import AS_TABLE, Amount, Count, Index, Positive, Record, choose, read_record
from ..core.units import MIB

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

    def at(self, GBps: float) -> "PeerLink":
        """The same link at another rate, of which the same share is usable."""
        return self if GBps == self.GBps else replace(self, GBps=GBps, usable_GBps=self.usable_GBps * GBps / self.GBps)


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


def check_gpu(gpu: Gpu) -> Gpu:
    if not gpu.tflops.fp32 or (gpu.mig and not gpu.sms):
        raise ShardscopeError(f"The GPU {quoted(gpu.name)} needs tflops.fp32" + (" and sms." if gpu.mig else "."))
    return replace(
        gpu, architecture=choose(gpu.architecture, resource_table("constants.toml")["architectures"], "architecture")
    )


def every_gpu_id() -> list[str]:
    return with_own_ids(list(resource_table("gpus.toml")), "gpus")


def gpu_ids() -> list[str]:
    return readable(every_gpu_id(), find_gpu)


def packaged_gpu_id(name: str) -> str | None:
    gpu_id = choose(name, every_gpu_id(), "GPU")
    return gpu_id if gpu_id in resource_table("gpus.toml") else None


def _entry(name: str) -> dict[str, Any]:
    gpu_id = choose(name, every_gpu_id(), "GPU")
    return resource_table("gpus.toml").get(gpu_id) or own_table("gpus", gpu_id)


def _read_gpu(name: str) -> Gpu:
    gpu_id = choose(name, every_gpu_id(), "GPU")
    with blamed_on_own_file("gpus", gpu_id, is_packaged=gpu_id in resource_table("gpus.toml")):
        return check_gpu(read_record(Gpu, with_base(gpu_id, _entry)))


_packaged_gpu = cache(_read_gpu)


def find_gpu(name: str) -> Gpu:
    return _packaged_gpu(name) if name in resource_table("gpus.toml") else _read_gpu(name)
