"""The fields of a job, for the setup panel and for lessons."""

from typing import Any, get_args

from ....model import Scenario
from ....model.analysis.adapt import Adapted, with_kind
from ....model.analysis.serving_load import with_load_key
from ....model.core.records import nested
from ....model.cost.optimizer import OPTIMIZERS
from ....model.scenario.pools import with_prefill_pool
from ....model.workload.frameworks import FRAMEWORK_NAMES, engine_name, framework
from ....model.workload.job import MEGATRON_ORDER, EngineName, Feature, LoraTarget, Offloaded
from ....model.workload.operations import Module
from ....model.workload.schedules import SCHEDULES
from .fields import Field, named

RANK_ORDERS = (MEGATRON_ORDER, "tp-cp-ep-pp-dp", "dp-tp-cp-ep-pp", "pp-tp-cp-ep-dp", "cp-tp-ep-dp-pp")
_LOADS = [("batch", "a fixed batch"), ("concurrency", "clients"), ("request_rate", "arrivals"), ("requests", "a queue")]
MAIN_FIELDS = [
    Field("kind", "Kind", [("training", "Training"), ("serving", "Serving")]),
    Field("tp", "Tensor (TP)", maximum=1024, doubles=True),
    Field("pp", "Pipeline (PP)", maximum=4096),
    Field("dp", "Data (DP)", maximum=131072),
    Field("ep", "Experts (EP)", maximum=4096, doubles=True),
    Field("pools", "A separate pool for prefill", is_tick_box=True),
    Field("prefill.tp", "Prefill TP", maximum=1024, doubles=True),
    Field("prefill.dp", "Prefill DP", maximum=131072),
    Field("prefill.ep", "Prefill EP", maximum=4096, doubles=True),
    Field("load", "Load", _LOADS),
    Field("batch", "Batch", doubles=True),
    Field("concurrency", "Clients", doubles=True),
    Field("request_rate", "Requests/s", minimum=1e-6, maximum=1e9, decimals=2),
    Field("requests", "Requests", doubles=True),
    Field("input_len", "Input tokens", doubles=True),
    Field("output_len", "Output tokens", doubles=True),
]
FOLDED_FIELDS = {
    "Batch": [
        Field("global_batch", "Global batch", doubles=True),
        Field("micro_batch", "Micro-batch", doubles=True),
        Field("seq_len", "Sequence", doubles=True),
        Field("schedule", "Schedule", [(name, schedule.title) for name, schedule in SCHEDULES.items()]),
        Field("vpp", "Interleaving", maximum=4096),
        Field("batching", "Batching", named("continuous", "static")),
        Field("run_length", "Run length", minimum=0, doubles=True),
        Field("max_requests", "Most requests", doubles=True),
        Field("max_step_tokens", "Tokens a step", doubles=True),
        Field("cached_len", "Cached prefix", minimum=0, doubles=True),
    ],
    "Memory": [
        Field("precision", "Precision", named("fp32", "tf32", "fp16", "bf16", "fp8", "fp4", "int8", "int4")),
        Field("kv_precision", "KV cache", named("fp32", "fp16", "bf16", "fp8", "fp4", "int8", "int4")),
        Field("memory_fraction", "Memory share", minimum=0.01, maximum=1, decimals=2),
        Field("zero", "ZeRO", [(0, "0: off"), (1, "1: optimizer"), (2, "2: gradients"), (3, "3: FSDP")]),
        Field("zero_group", "ZeRO group", maximum=131072, doubles=True),
        Field("recompute", "Recompute", named("none", "selective", "full")),
        Field("recompute_share", "Share of layers", minimum=0, maximum=1, decimals=2),
        Field("recompute_modules", "Modules", named(*get_args(Module)), unticked="default"),
        Field("finetune", "Fine-tuning", [("full", "none: all weights"), ("lora", "LoRA"), ("qlora", "QLoRA")]),
        Field("lora_rank", "LoRA rank", maximum=4096, doubles=True),
        Field("lora_targets", "Adapted", named(*get_args(LoraTarget)), unticked="none"),
        Field("optimizer", "Optimizer", [(name, optimizer.title) for name, optimizer in OPTIMIZERS.items()]),
        Field("offload", "Offload", named(*get_args(Offloaded)), unticked="nothing"),
    ],
    "More settings": [
        Field("engine", "Engine", [(None, "any"), *((name, engine_name(name)) for name in get_args(EngineName))]),
        Field("speculative_tokens", "Draft tokens", minimum=0, maximum=64),
        Field("accepted_length", "Gained a step", maximum=65, decimals=2),
        Field("redundant_experts", "Expert copies", minimum=0, maximum=65536),
        Field("prefill.pp", "Prefill PP", maximum=4096),
        Field("prefill.expert_tp", "Prefill expert TP", maximum=1024, doubles=True),
        Field("framework", "Framework", [(None, "any"), *((name, framework(name).name) for name in FRAMEWORK_NAMES)]),
        Field("stack", "Stack", named("classic", "standard", "tuned")),
        Field("features", "Features", named(*get_args(Feature)), unticked="none"),
        Field("cp", "Context (CP)", maximum=4096, doubles=True),
        Field("expert_tp", "Expert TP", maximum=1024, doubles=True),
        Field("dispatcher", "Dispatcher", [("alltoall", "all-to-all"), ("deepep", "DeepEP"), ("hybridep", "HybridEP")]),
        Field("expert_imbalance", "Imbalance", maximum=1000, decimals=2, suffix=" ×"),
        Field("rank_order", "Rank order", named(*RANK_ORDERS)),
        Field("gpus_per_unit", "GPUs per unit", maximum=4096),
        Field("sequence_parallel", "Sequence parallelism", is_tick_box=True),
        Field("flash_attention", "Flash attention", is_tick_box=True),
        Field("two_batches", "Two-batch overlap", is_tick_box=True),
        Field("sparsity", "2:4 sparsity", is_tick_box=True),
    ],
}
JOB_FIELDS = {field.key: field for fields in (MAIN_FIELDS, *FOLDED_FIELDS.values()) for field in fields}


def with_job_setting(key: str, value: Any, scenario: Scenario) -> Scenario | Adapted:
    """Most fields are keys of [job]."""
    match key:
        case "kind":
            return with_kind(scenario, value)
        case "load":
            return with_load_key(scenario, value)
        case "pools":
            return with_prefill_pool(scenario, value)
        case "gpus_per_unit":
            return scenario.changed({"placement": {key: value, "moves": None}})
        case "engine":
            key = "framework"
        case "run_length":
            key, value = "requests", value or None
        case "two_batches":
            others = [feature for feature in scenario.job.features if feature != "ep_overlap"]
            key, value = "features", [*others, "ep_overlap"] if value else others
    return scenario.changed({"job": nested(key.split("."), value)})
