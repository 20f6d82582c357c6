"""What the configuration of a training tool says, whichever tool it is for, and the job that follows."""

from dataclasses import dataclass, field
from typing import Any

from ....analysis.adapt import Adapted
from ....core.errors import ShardscopeError
from ....core.units import plural
from ....scenario.records import Scenario
from ....workload.hub_names import model_name
from ....workload.model_config import ModelConfig
from ....workload.model_table import read_shape
from ..found_job import degrees_text, model_assumptions, model_questions, model_table, with_job
from ..reading import Answers, ImportResult, Question, rows_of, stated
from ..settings import Settings

_TITLES = {
    "deepspeed": "A DeepSpeed",
    "llama-factory": "A LLaMA-Factory",
    "axolotl": "An Axolotl",
    "accelerate": "An Accelerate",
    "torchtitan": "A torchtitan",
    "megatron-bridge": "A Megatron-Bridge",
}
_ZERO_CHOICES = ((0, "None: plain replicas"), *((stage, f"ZeRO-{stage}") for stage in (1, 2, 3)))
_LAUNCHERS = ("deepspeed", "fsdp")


@dataclass
class TrainingConfig:
    """None is what the file does not say."""

    tool: str
    job: dict[str, Any]  # keys of [job]
    model: str | None = None
    is_whole: bool = True  # a launcher's or DeepSpeed's file only adds to a job
    world_size: int | None = None
    grad_accum: int | None = None
    dp_shard: int | None = None
    dp_replicate: int | None = None
    layers_per_chunk: int | None = None
    assumptions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def facts(self) -> dict[str, Any]:
        job, offloaded = self.job, {"optimizer": "optimizer", "weights": "parameters"}
        return {
            "tool": self.tool,
            "model": self.model and model_name(self.model),
            "adapter": job.get("finetune") if job.get("finetune") != "full" else None,
            "offload": [name for key, name in offloaded.items() if key in (job.get("offload") or ())],
            "seq_length": job.get("seq_len"),
            **{key: job.get(key) or 1 for key in ("tp", "pp", "cp", "ep")},
            **{key: job.get(key) for key in ("zero", "micro_batch", "global_batch", "precision", "recompute")},
            **{key: getattr(self, key) for key in ("dp_shard", "dp_replicate", "world_size", "grad_accum")},
        }


def wide_format(keys: Settings, bf16: str, fp16: str) -> str | None:
    formats = {"bf16": keys.is_on(bf16), "fp16": keys.is_on(fp16)}
    return next((name for name, is_on in formats.items() if is_on), None)


def _replica_gpus(job: dict[str, Any]) -> int:
    return job.get("tp", 1) * job.get("pp", 1) * job.get("cp", 1)


def _is_open_job(scenario: Scenario, config: TrainingConfig) -> bool:
    """Whether the open job is what this file adds to, or is what a launcher's file has just set up for it."""
    job = scenario.job
    if not scenario.model or job.is_serving:
        return False
    return not config.is_whole or (job.framework in _LAUNCHERS and config.job.get("zero") is None)


def _usual_gpus(scenario: Scenario, config: TrainingConfig) -> int:
    if _is_open_job(scenario, config) and scenario.job.ranks > 1:
        return scenario.job.ranks
    replica = _replica_gpus(stated(config.job)) * (config.dp_replicate or 1)
    return max(scenario.cluster.wiring.gpus // replica, 1) * replica


def _started_job(scenario: Scenario, config: TrainingConfig, answers: Answers) -> dict[str, Any]:
    job = stated(config.job | {"zero": answers.get("zero", config.job.get("zero"))})
    if not _is_open_job(scenario, config):
        return job
    before = scenario.own_tables().get("job", {})
    if config.is_whole:
        offload = before.get("offload") if job.get("zero") else None
        return stated({"offload": offload, "precision": before.get("precision")}) | job
    kept = {key: value for key, value in before.items() if key not in ("global_batch", "zero_group")}
    return kept | job | ({"framework": "transformers"} if kept.get("framework") == "transformers" else {})


def _sized_job(scenario: Scenario, config: TrainingConfig, answers: Answers, shape: ModelConfig) -> dict[str, Any]:
    job, gpus = _started_job(scenario, config, answers), answers.get("world_size", config.world_size)
    replica = _replica_gpus(job) * (config.dp_replicate or 1)
    if gpus % replica:
        raise ShardscopeError(f"The layout needs a multiple of {plural(replica, 'GPU')}, not {gpus:,}.")
    dp, accumulated = gpus // _replica_gpus(job), config.grad_accum
    if not config.is_whole and not accumulated and _is_open_job(scenario, config) and scenario.job.global_batch:
        accumulated = max(scenario.job.global_batch // (scenario.job.dp * scenario.job.micro_batch), 1)
    if (config.dp_replicate or 1) > 1 and job.get("zero"):
        job["zero_group"] = dp // (config.dp_replicate or 1) * job.get("cp", 1)
    if config.layers_per_chunk:
        job["vpp"] = max(-(-shape.layers // config.layers_per_chunk) // job["pp"], 1)
    if not shape.experts:
        job |= {"ep": 1, "expert_tp": None}
    return {"global_batch": job.get("micro_batch", 1) * (accumulated or 1) * dp} | job | {"dp": dp}


def reading_of(config: TrainingConfig, keys: Settings, harmless: str) -> ImportResult:
    def apply(scenario: Scenario, answers: Answers) -> Adapted:
        model = model_table(scenario, config.model, answers)
        return with_job(scenario, model, _sized_job(scenario, config, answers, read_shape(model)))

    def open_zero(scenario: Scenario) -> int:
        return scenario.job.zero if _is_open_job(scenario, config) else 0

    job, questions = config.job, model_questions(config.model)
    if config.world_size is None:
        questions.append(Question("world_size", "GPUs in the job", lambda scenario: _usual_gpus(scenario, config)))
    if job.get("zero") is None:
        questions.append(Question("zero", "Sharding, which the launcher may add", open_zero, _ZERO_CHOICES))
    rows = {
        "Model": config.model,
        "Trains": {"lora": "LoRA adapters", "qlora": "LoRA adapters on 4-bit weights"}.get(job.get("finetune", "")),
        "Layout": degrees_text(job) if _replica_gpus(stated(job)) > 1 else None,
        "GPUs": config.world_size,
        "ZeRO stage": job.get("zero"),
        "Offloads": " and ".join(job.get("offload") or ()) or None,
        "Micro-batch": job.get("micro_batch"),
        "Micro-batches in a step": config.grad_accum,
        "Sequence": job.get("seq_len"),
        "Precision": job.get("precision"),
        "Recomputation": job.get("recompute"),
    }
    assumptions = [*model_assumptions(config.model), *config.assumptions]
    if not config.is_whole:
        assumptions.append("What it does not say stays as in the open job.")
    summary, warnings = f"{_TITLES[config.tool]} configuration", [*config.warnings, *keys.warnings(harmless)]
    return ImportResult(
        "training-config", summary, config.facts(), apply, rows_of(rows), assumptions, warnings, questions
    )
