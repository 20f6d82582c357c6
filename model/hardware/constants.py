"""The cost model's constants. Each belongs to a GPU architecture, a software stack or a kind of kernel."""

from functools import cache
from typing import Annotated, Any

from msgspec import Meta

from ..core.catalog import resource_table, with_base
from ..core.records import Amount, Positive, Record, Share, read_record, write_record

Factor = Annotated[float, Meta(ge=0.1, le=100)]


class Architecture(Record, frozen=True):
    matmul_efficiency: Share
    attention_efficiency: Share
    portable_attention_efficiency: Share
    attention_half_rate_tokens: Amount
    kernel_us: Amount
    misaligned_slowdown: Factor
    has_flash_attention: bool
    collective_latency_scale: Factor
    in_switch_efficiency: Share


class Stack(Record, frozen=True):
    """A stack as the catalog has it, or a user's changes to one."""

    matmul_speedup: Factor | None = None
    elementwise_passes: Factor | None = None
    launch_ms: Amount | None = None
    vendor_attention: bool | None = None
    tp_hidden: Share | None = None
    cp_hidden: Share | None = None
    ep_hidden: Share | None = None
    pp_hidden: Share | None = None
    dp_hidden: Share | None = None
    fsdp_hidden: Share | None = None
    scatters_pipeline_sends: bool | None = None
    narrow_dispatch: bool | None = None
    dropout: bool | None = None
    gradient_bytes: Factor | None = None
    gradient_traffic_passes: Factor | None = None
    logit_bytes: Amount | None = None
    fsdp_logit_bytes: Amount | None = None
    runtime_gib: Amount | None = None
    pipeline_runtime_gib: Amount | None = None
    fragmentation: Share | None = None
    repeated_kv_reads: Share | None = None


class Kernels(Record, frozen=True):
    memory_efficiency: Share
    operand_passes: Positive
    score_bytes: Positive
    expert_efficiency: Positive
    expert_launches: Positive
    routing_bytes: Positive
    optimizer_bytes: Positive
    narrow_efficiency: Positive
    per_operation_recompute: Share
    replica_spread: Share


class Serving(Record, frozen=True):
    matmul_speedup: Factor
    memory_efficiency: Share
    kernels_per_layer: Positive
    kernels_per_expert_layer: Positive
    prefill_launch_ms: Amount
    collective_latency_share: Positive
    decode_attention_efficiency: Share
    runtime_gib: Amount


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

    def _architecture(self, name: str) -> Architecture:
        return read_record(Architecture, with_base(name, self.table["architectures"].__getitem__))

    def _stack(self, name: str, changes: Stack) -> Stack:
        return read_record(Stack, with_base(name, self.table["stacks"].__getitem__) | write_record(changes))


@cache
def fitted_constants() -> Constants:
    return Constants(resource_table("constants.toml"))
