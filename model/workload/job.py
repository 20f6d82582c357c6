"""The [job] and [placement] tables of a scenario, and a job with its defaults filled in."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from ..core.errors import ShardscopeError, quoted
from ..core.records import Count, Index, Record, Share
from .model_config import ModelConfig

Precision = Literal["fp32", "tf32", "fp16", "bf16", "fp8", "fp4", "int8", "int4"]
KvPrecision = Literal["fp32", "fp16", "bf16", "fp8", "fp4", "int8", "int4"]
AXES = ("tp", "cp", "ep", "dp", "pp")
MEGATRON_ORDER = "-".join(AXES)
_DEFAULT_SEQ_LEN = 4096
_DEFAULT_MICROBATCHES = 16


class Job(Record, frozen=True):
    """None stands for a default that depends on the model, the GPU or the other keys."""

    kind: Literal["training", "serving"] = "training"
    tp: Count = 1
    pp: Count = 1
    cp: Count = 1
    dp: Count = 1
    ep: Count = 1
    expert_tp: Count | None = None
    vpp: Count = 1
    zero: Annotated[int, Meta(ge=0, le=3)] = 1
    zero_group: Count | None = None
    micro_batch: Count = 1
    global_batch: Count | None = None
    seq_len: Count | None = None
    precision: Precision | None = None
    recompute: Literal["none", "selective", "full"] = "none"
    recompute_share: Share = 1.0  # of the layers, under full recomputation
    sequence_parallel: bool | None = None
    flash_attention: bool | None = None
    stack: Literal["classic", "standard", "tuned"] = "standard"
    schedule: Literal["1f1b", "gpipe"] = "1f1b"
    layers_per_stage: tuple[Count, ...] = ()
    rank_order: str = MEGATRON_ORDER
    expert_imbalance: Annotated[float, Meta(ge=1, le=1000)] = 1.0
    kv_precision: KvPrecision | None = None
    batch: Count = 32
    input_len: Count = 1024
    output_len: Count = 256
    batching: Literal["static", "continuous"] = "continuous"
    sparsity: bool = False

    @property
    def is_serving(self) -> bool:
        return self.kind == "serving"

    @property
    def ranks(self) -> int:
        return self.tp * self.pp * self.dp * (1 if self.is_serving else self.cp)


class Placement(Record, frozen=True):
    gpus_per_unit: Count | None = None
    moves: tuple[tuple[Index, Index], ...] = ()
    pinned: tuple[Index, ...] = ()


def axis_order(text: str) -> tuple[str, ...]:
    """The axes, fastest first. Those left out follow in Megatron's order."""
    named = text.lower().split("-")
    if len(set(named)) != len(named) or not set(named) <= set(AXES):
        raise ShardscopeError(f"job.rank_order must name axes once each, like {MEGATRON_ORDER}, not {quoted(text)}.")
    return (*named, *(axis for axis in AXES if axis not in named))


@dataclass(frozen=True)
class ParallelConfig:
    """What the formulas read of a job. For the planner, each field is an array with one entry for each candidate."""

    tp: Any
    pp: Any
    cp: Any
    dp: Any
    ep: Any
    expert_tp: Any
    vpp: Any
    zero: Any
    zero_group: Any
    micro_batch: Any
    global_batch: Any
    seq_len: Any
    recomputes_all: Any  # the share of the layers that are recomputed whole
    recomputes_some: Any
    sequence_parallel: Any
    flash_attention: bool
    is_gpipe: bool
    expert_imbalance: float
    batch: Any
    input_len: int
    output_len: int
    is_continuous: bool

    @property
    def ranks(self) -> Any:
        return self.tp * self.cp * self.dp * self.pp

    @property
    def expert_dp(self) -> Any:
        return self.tp * self.cp * self.dp // (self.expert_tp * self.ep)

    @property
    def num_microbatches(self) -> Any:
        return self.global_batch // (self.dp * self.micro_batch)


def default_expert_tp(tp: Any, ranks_per_stage: Any, ep: Any) -> Any:
    return 1 + (tp - 1) * (ranks_per_stage % (tp * ep) == 0)


def lay_out(job: Job, shape: ModelConfig, has_flash_attention: bool) -> ParallelConfig:
    cp, vpp = (1, 1) if job.is_serving else (job.cp, job.vpp if job.pp > 1 else 1)
    ep = job.ep if shape.experts else 1
    return ParallelConfig(
        tp=job.tp,
        pp=job.pp,
        cp=cp,
        dp=job.dp,
        ep=ep,
        expert_tp=(shape.experts and job.expert_tp) or default_expert_tp(job.tp, job.tp * cp * job.dp, ep),
        vpp=vpp,
        zero=job.zero,
        zero_group=(job.zero and job.zero_group) or job.dp * cp,
        micro_batch=job.micro_batch,
        global_batch=job.global_batch or _DEFAULT_MICROBATCHES * job.dp * job.micro_batch,
        seq_len=job.seq_len or min(_DEFAULT_SEQ_LEN, shape.context or shape.learned_positions or _DEFAULT_SEQ_LEN),
        recomputes_all=job.recompute_share * (job.recompute == "full"),
        recomputes_some=job.recompute == "selective",
        sequence_parallel=job.tp > 1 and job.sequence_parallel is not False,
        flash_attention=has_flash_attention and job.flash_attention is not False,
        is_gpipe=job.schedule == "gpipe",
        expert_imbalance=job.expert_imbalance,
        batch=job.batch,
        input_len=job.input_len,
        output_len=job.output_len,
        is_continuous=job.batching == "continuous",
    )
