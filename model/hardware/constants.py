"""The cost model's constants. Each belongs to a GPU architecture, a software stack or a kind of kernel."""

from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, defstruct
from msgspec.structs import fields

from ..core.catalog import resource_table, with_base
from ..core.records import Amount, Positive, Record, Share, read_record, write_record

Factor = Annotated[float, Meta(ge=0.1, le=100)]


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


class Stack(Record, frozen=True):
    """The habits of a software stack. An overlap is the share of that traffic that can run beside compute."""

    matmul_speedup: Factor
    elementwise_passes: Factor
    launch_ms: Amount
    vendor_attention: bool
    tp_overlap: Share
    cp_overlap: Share
    ep_overlap: Share
    pp_overlap: Share
    dp_overlap: Share
    fsdp_overlap: Share
    scatters_pipeline_sends: bool
    fp8_dispatch: bool
    dropout: bool
    gradient_bytes: Factor
    gradient_traffic_passes: Factor
    logit_bytes: Amount
    fsdp_logit_bytes: Amount
    runtime_gib: Amount
    pipeline_runtime_gib: Amount
    fragmentation: Share
    repeated_kv_reads: Share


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
    expert_launches: Positive
    routing_bytes: Positive
    optimizer_bytes: Positive
    low_precision_efficiency: Positive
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

    def _stack(self, name: str, changes: StackChanges) -> Stack:
        return read_record(Stack, with_base(name, self.table["stacks"].__getitem__) | write_record(changes))


@cache
def fitted_constants() -> Constants:
    return Constants(resource_table("constants.toml"))
