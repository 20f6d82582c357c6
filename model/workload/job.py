"""The [job] and [placement] tables of a scenario, and a job with its defaults filled in."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from msgspec import Meta

from ..core.errors import ShardscopeError, quoted
from ..core.records import Count, Index, Record, Share
from ..core.terms import Num, minimum, where
from ..hardware.constants import Module

Precision = Literal["fp32", "tf32", "fp16", "bf16", "fp8", "fp4", "int8", "int4"]
KvPrecision = Literal["fp32", "fp16", "bf16", "fp8", "fp4", "int8", "int4"]
ScheduleName = Literal["1f1b", "gpipe", "zb-1p", "zb-2p", "zb-v", "dualpipe"]
FrameworkName = Literal["megatron", "deepspeed", "torchtitan", "fsdp", "transformers", "nanotron"]
EngineName = Literal["vllm", "sglang", "tensorrt-llm"]
Feature = Literal[
    "fused_loss",
    "chunked_loss",
    "compiled",
    "unfused_norm",
    "tp_overlap",
    "ep_overlap",
    "part_graph",
    "full_graph",
    "fused_experts",
    "fp8_attention",
    "mxfp8",
    "balanced",
    "mtp",
    "step_in_backward",
]
Finetune = Literal["full", "lora", "qlora"]
LoraTarget = Literal["q", "k", "v", "o", "gate", "up", "down"]
OptimizerName = Literal["adam", "adam-bf16", "adam-8bit", "muon"]
Offloaded = Literal["weights", "optimizer", "activations"]
Role = Literal["whole", "prefill", "decode"]  # of a pool: a job without two does the whole of its work in one
AXES = ("tp", "cp", "ep", "dp", "pp")
MEGATRON_ORDER = "-".join(AXES)


class Pool(Record, frozen=True):
    """The layout of a serving job's prefill pool."""

    tp: Count = 1
    pp: Count = 1
    dp: Count = 1
    ep: Count = 1
    expert_tp: Count | None = None

    @property
    def ranks(self) -> int:
        return self.tp * self.pp * self.dp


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
    recompute_modules: tuple[Module, ...] = ()  # under selective recomputation; by default the framework's
    sequence_parallel: bool | None = None
    flash_attention: bool | None = None
    stack: Literal["classic", "standard", "tuned"] = "standard"
    framework: Literal[FrameworkName, EngineName] | None = None
    features: tuple[Feature, ...] = ()
    finetune: Finetune = "full"
    lora_rank: Annotated[int, Meta(ge=1, le=4096)] = 16
    lora_targets: Annotated[tuple[LoraTarget, ...], Meta(min_length=1)] = get_args(LoraTarget)
    optimizer: OptimizerName = "adam"
    offload: tuple[Offloaded, ...] = ()
    dispatcher: Literal["alltoall", "deepep", "hybridep"] = "alltoall"
    schedule: ScheduleName = "1f1b"
    layers_per_stage: tuple[Index, ...] = ()
    rank_order: str = MEGATRON_ORDER
    expert_imbalance: Annotated[float, Meta(ge=1, le=1000)] = 1.0
    kv_precision: KvPrecision | None = None
    batch: Count = 32
    input_len: Count = 1024
    output_len: Count = 256
    batching: Literal["static", "continuous"] = "continuous"
    sparsity: bool = False
    # The load. With none of these three, `batch` requests are in flight on each group.
    concurrency: Count | None = None
    request_rate: Annotated[float, Meta(ge=1e-6, le=1e9)] | None = None
    requests: Count | None = None
    max_requests: Count | None = None
    max_step_tokens: Count | None = None
    memory_fraction: Annotated[float, Meta(ge=0.01, le=1)] | None = None
    cached_len: Index = 0
    speculative_tokens: Annotated[int, Meta(ge=0, le=64)] = 0
    accepted_length: Annotated[float, Meta(ge=1, le=65)] | None = None
    redundant_experts: Annotated[int, Meta(ge=0, le=65536)] | None = None
    prefill: Pool | None = None

    @property
    def is_serving(self) -> bool:
        return self.kind == "serving"

    @property
    def training_framework(self) -> FrameworkName | None:
        return next((name for name in get_args(FrameworkName) if name == self.framework and not self.is_serving), None)

    @property
    def engine(self) -> EngineName | None:
        return next((name for name in get_args(EngineName) if name == self.framework and self.is_serving), None)

    @property
    def has_load(self) -> bool:
        """Whether traffic decides the batch."""
        return self.is_serving and bool(self.concurrency or self.request_rate or self.requests)

    @property
    def prefill_pool(self) -> Pool | None:
        return self.prefill if self.is_serving else None

    @property
    def ranks(self) -> int:
        own = self.tp * self.pp * self.dp * (1 if self.is_serving else self.cp)
        return own + (self.prefill_pool.ranks if self.prefill_pool else 0)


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
    """What the formulas read of a job. The defaults leave the model whole.

    The planner fills the numbers with arrays, one entry for each candidate.
    """

    tp: int = 1
    pp: int = 1
    cp: int = 1
    dp: int = 1
    ep: int = 1
    expert_tp: int = 1
    vpp: int = 1
    zero: int = 0
    zero_group: int = 1
    micro_batch: int = 1
    global_batch: int = 1
    seq_len: int = 1
    recomputed_share: float = 0  # of the layers, recomputed whole
    recomputes_selectively: bool = False
    recompute_modules: tuple[Module, ...] = ()
    finetune: Finetune = "full"
    lora_rank: int = 0
    lora_targets: tuple[LoraTarget, ...] = ()
    optimizer: OptimizerName = "adam"
    offload: tuple[Offloaded, ...] = ()
    mtp_layers: int = 0
    sends_tokens_once: bool = False  # to each rank and each box, however many of their experts a token chose
    sequence_parallel: bool = False
    flash_attention: bool = True
    schedule: ScheduleName = "1f1b"
    expert_imbalance: float = 1
    role: Role = "whole"
    batch: float = 1  # on each group. Under a load it is a mean, and below one where some groups are idle
    input_len: int = 1
    output_len: int = 1
    is_continuous: bool = True
    has_load: bool = False
    cached_len: int = 0
    draft_tokens: int = 0
    accepted_length: float = 1
    redundant_experts: int = 0
    overlaps_two_batches: bool = False
    unrouted_share: float = 1  # of a token's weights, those that are not in routed experts

    @property
    def ranks(self) -> int:
        return self.tp * self.cp * self.dp * self.pp

    @property
    def sequence_shards(self) -> int:
        """Into how many parts the tokens are cut between a layer's matrices."""
        return self.tp if self.sequence_parallel else 1

    @property
    def is_frozen(self) -> bool:
        """Whether only adapters are trained."""
        return self.finetune != "full"

    @property
    def sharding(self) -> Num:
        """The ZeRO stage that is in force. A pipeline keeps whole weights and gradients until the step's end, since
        gathering them for every micro-batch would stall it (torch.distributed.pipelining does so with FSDP)."""
        return where(self.pp > 1, minimum(self.zero, 1), self.zero)

    @property
    def usual_ends(self) -> tuple[int, int]:
        """The layers that the first and last stages give up: for each further token predicted, a layer and a head."""
        return 0, 2 * self.mtp_layers

    @property
    def team_size(self) -> int:
        """In serving, how many groups share their experts."""
        return max(self.ep * self.expert_tp // self.tp, 1)

    @property
    def expert_dp(self) -> int:
        return self.tp * self.cp * self.dp // (self.expert_tp * self.ep)

    @property
    def num_microbatches(self) -> int:
        return self.global_batch // (self.dp * self.micro_batch)
