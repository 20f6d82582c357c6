"""The fields of a job, for the setup panel and for lessons."""

from typing import Any, get_args

from ....model import Scenario
from ....model.analysis.adapt import Adapted, with_kind
from ....model.cost.optimizer import OPTIMIZERS
from ....model.workload.frameworks import FRAMEWORK_NAMES, framework
from ....model.workload.job import MEGATRON_ORDER, Feature, LoraTarget, Offloaded
from ....model.workload.operations import Module
from ....model.workload.schedules import SCHEDULES
from .fields import Field, named

RANK_ORDERS = (MEGATRON_ORDER, "tp-cp-ep-pp-dp", "dp-tp-cp-ep-pp", "pp-tp-cp-ep-dp", "cp-tp-ep-dp-pp")
JOB_FIELDS = [
    Field("kind", "Kind", [("training", "Training"), ("serving", "Serving")]),
    Field("tp", "Tensor (TP)", most=1024, doubles=True),
    Field("pp", "Pipeline (PP)", most=4096),
    Field("dp", "Data (DP)", most=131072),
    Field("ep", "Experts (EP)", most=4096, doubles=True),
    Field("schedule", "Schedule", [(name, schedule.title) for name, schedule in SCHEDULES.items()]),
    Field("precision", "Precision", named("fp32", "tf32", "fp16", "bf16", "fp8", "fp4", "int8", "int4")),
    Field("global_batch", "Global batch", doubles=True),
    Field("micro_batch", "Micro-batch", doubles=True),
    Field("seq_len", "Sequence", doubles=True),
    Field("zero", "ZeRO", [(0, "0: off"), (1, "1: optimizer"), (2, "2: gradients"), (3, "3: FSDP")]),
    Field("recompute", "Recompute", named("none", "selective", "full")),
    Field("recompute_share", "Share of layers", least=0, most=1, decimals=2),
    Field("recompute_modules", "Modules", named(*get_args(Module)), unticked="default"),
    Field("batch", "Batch", doubles=True),
    Field("input_len", "Input tokens", doubles=True),
    Field("output_len", "Output tokens", doubles=True),
    Field("batching", "Batching", named("continuous", "static")),
]
MORE_FIELDS = [
    Field("finetune", "Fine-tuning", [("full", "none: all weights"), ("lora", "LoRA"), ("qlora", "QLoRA")]),
    Field("lora_rank", "LoRA rank", most=4096, doubles=True),
    Field("lora_targets", "Adapted", named(*get_args(LoraTarget)), unticked="none"),
    Field("optimizer", "Optimizer", [(name, optimizer.title) for name, optimizer in OPTIMIZERS.items()]),
    Field("offload", "Offload", named(*get_args(Offloaded)), unticked="nothing"),
    Field("framework", "Framework", [(None, "any"), *((name, framework(name).name) for name in FRAMEWORK_NAMES)]),
    Field("stack", "Stack", named("classic", "standard", "tuned")),
    Field("features", "Features", named(*get_args(Feature)), unticked="none"),
    Field("cp", "Context (CP)", most=4096, doubles=True),
    Field("vpp", "Interleaving", most=4096),
    Field("zero_group", "ZeRO group", most=131072, doubles=True),
    Field("expert_tp", "Expert TP", most=1024, doubles=True),
    Field("dispatcher", "Dispatcher", [("alltoall", "all-to-all"), ("deepep", "DeepEP"), ("hybridep", "HybridEP")]),
    Field("expert_imbalance", "Imbalance", most=1000, decimals=2, suffix=" ×"),
    Field("kv_precision", "KV cache", named("fp32", "fp16", "bf16", "fp8", "fp4", "int8", "int4")),
    Field("rank_order", "Rank order", named(*RANK_ORDERS)),
    Field("gpus_per_unit", "GPUs per unit", most=4096),
    Field("sequence_parallel", "Sequence parallelism", most=True),
    Field("flash_attention", "Flash attention", most=True),
    Field("sparsity", "2:4 sparsity", most=True),
]


def with_job_setting(key: str, value: Any, scenario: Scenario) -> Scenario | Adapted:
    if key == "kind":
        return with_kind(scenario, value)
    if key == "gpus_per_unit":
        return scenario.changed({"placement": {key: value, "moves": None}})
    return scenario.changed({"job": {key: value}})
