"""The cost model's constants. Each belongs to a GPU architecture, a software stack or a kind of kernel."""

from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, defstruct
from msgspec.structs import fields

from ..core.catalog import resource_table, with_base
from ..core.records import Amount, Count, Positive, Record, Share, read_record, write_record

Factor = Annotated[float, Meta(ge=0.1, le=100)]
# What selective recomputation can repeat, by Megatron-Core's names.
Module = Literal["core_attn", "layernorm", "moe_act", "mla_up_proj", "mlp", "moe"]


class Architecture(Record, frozen=True):
    matmul_efficiency: Share
    attention_efficiency: Share
    flash_attention_efficiency: Share
    attention_half_rate_tokens: Amount
    kernel_us: Amount
    misaligned_slowdown: Factor
    has_flash_attention: bool
    collective_latency_scale: Factor
    in_switch_efficiency: Share
    relays_in_rings: bool
    serving_matmul_efficiency: Share
    fp8_attention_speedup: Factor
    serving_memory_efficiency: Share
    serving_kernel_us: Amount


class Stack(Record, frozen=True):
    """The habits of the software: a stack's, changed by those of the framework and then of the features."""

    # Kernels
    matmul_speedup: Factor
    attention_speedup: Factor
    vendor_attention: bool
    elementwise_passes: Factor
    quantizing_passes: Amount
    adapter_passes: Factor
    fuses_norms: bool
    fuses_activations: bool
    fuses_experts: bool
    repeated_kv_reads: Share
    # The host
    launch_ms: Amount
    expert_launch_ms: Amount
    microbatch_ms: Amount
    graphed_share: Share
    # Traffic. An overlap is the share of it that can run beside compute.
    tp_overlap: Share
    cp_overlap: Share
    ep_overlap: Share
    pp_overlap: Share
    dp_overlap: Share
    fsdp_overlap: Share
    pairs_microbatches: bool
    scatters_pipeline_sends: bool
    fp8_dispatch: bool
    all_reduces_gradients: bool
    gradient_traffic_passes: Factor
    fsdp_gradient_bytes: Factor
    # Memory
    gradient_bytes: Factor
    gradient_copy_bytes: Amount
    keeps_gradients: bool
    updates_in_backward: bool
    update_copies: Amount
    bucket_gib: Amount
    fp8_cache_bytes: Amount
    transformer_engine: bool
    dropout: bool
    copies_attention: bool
    selective: Literal["modules", "operations", "by_zero"]
    recompute_modules: tuple[Module, ...]
    logit_bytes: Amount
    fsdp_logit_bytes: Amount
    loss_chunks: Annotated[int, Meta(ge=1, le=4096)]
    runtime_gib: Amount
    pipeline_runtime_gib: Amount
    fragmentation: Share


if TYPE_CHECKING:

    class StackChanges(Record, frozen=True): ...

else:  # a scenario's [stack] table: any of a stack's keys
    StackChanges = defstruct(
        "StackChanges",
        [(key.name, key.type | None, None) for key in fields(Stack)],
        bases=(Record,),
        module=__name__,
        frozen=True,
    )

STACK_ALIASES = {f"{kind}_hidden": f"{kind}_overlap" for kind in ("tp", "cp", "ep", "pp", "dp", "fsdp")}
STACK_ALIASES["narrow_dispatch"] = "fp8_dispatch"


class Kernels(Record, frozen=True):
    memory_efficiency: Share
    operand_passes: Positive
    score_bytes: Positive
    expert_efficiency: Positive
    launches_per_expert: Amount
    routing_bytes: Positive
    host_update_GBps: Positive
    low_precision_efficiency: Positive
    per_operation_recompute: Share
    replica_spread: Share


class Serving(Record, frozen=True):
    kernels_per_layer: Positive
    kernels_per_expert_layer: Positive
    graphed_launch_ms: Amount
    decode_attention_efficiency: Share
    expert_efficiency: Positive
    routing_bytes: Positive
    widening_slowdown: Factor
    draft_ms: Amount
    collective_latency_share: Positive
    network_reduce_us: Amount
    dispatch_us: Amount
    network_dispatch_us: Amount
    batch_overlap: Share
    waiting_steps: Amount
    handover_ms: Amount
    drain: Amount


class Engine(Record, frozen=True):
    """The habits of a serving engine."""

    name: str
    memory_fraction: Share
    fraction_of: Literal["total", "static", "free"]
    runtime_gib: Amount
    peer_gib: Amount
    sampler_bytes: Amount
    quantizes_cache: bool
    reserves_output: bool
    max_step_tokens: Count
    max_requests: Count
    graphed_tokens: Amount
    prefill_launch_ms: Amount
    step_ms: Amount
    sequence_us: Amount


class Collectives(Record, frozen=True):
    pipelining: Positive
    tree_efficiency: Share
    all_to_all_nvlink_efficiency: Share
    all_to_all_network_efficiency: Share
    send_efficiency: Share


class Constants:
    def __init__(self, table: dict[str, Any]) -> None:
        self.table = table
        self.kernels = read_record(Kernels, table["kernels"])
        self.serving = read_record(Serving, table["serving"])
        self.collectives = read_record(Collectives, table["collectives"])
        self.architecture = cache(self._architecture)
        self.stack = cache(self._stack)
        self.engine = cache(self._engine)

    def _engine(self, name: str | None, is_on_small_gpus: bool) -> Engine:
        habits = with_base(name or "unnamed", self.table["engines"].__getitem__)
        on_small_gpus = habits.pop("small_gpus", {})
        return read_record(Engine, habits | on_small_gpus if is_on_small_gpus else habits)

    def _architecture(self, name: str) -> Architecture:
        return read_record(Architecture, with_base(name, self.table["architectures"].__getitem__))

    def _stack(self, name: str, framework: str | None, features: tuple[str, ...], changes: StackChanges) -> Stack:
        habits = with_base(name, self.table["stacks"].__getitem__)
        overrides = []
        if framework:
            table = self.table["frameworks"][framework]
            overrides += [table["habits"], table.get(name, {})]
        overrides += [override for feature, override in self.table["features"].items() if feature in features]
        for override in overrides:
            habits = habits | override
            if "logit_bytes" in override:  # only a job that names no loss has one that depends on its ZeRO stage
                habits["fsdp_logit_bytes"] = override["logit_bytes"]
        return read_record(Stack, habits | write_record(changes))


def packaged_constants() -> dict[str, Any]:
    return resource_table("constants.toml") | resource_table("frameworks.toml")


@cache
def fitted_constants() -> Constants:
    return Constants(packaged_constants())
