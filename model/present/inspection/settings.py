"""A scenario's settings with their defaults filled in, leaving out those that have no effect on it."""

from typing import Any

from msgspec.structs import asdict

from ...analysis.serving_load import LOAD_KEYS, load_key
from ...engine.report import Report
from ...hardware.constants import Engine
from ...workload.job import Job, Pool
from ...workload.job_keys import SERVING_ONLY, TRAINING_ONLY
from ...workload.shards import Shards

_FOR_SERVING = {*SERVING_ONLY, "sparsity"}
_FOR_TRAINING = {*TRAINING_ONLY, "sequence_parallel", "framework", "features"}
_EXPERTS_ONLY = {
    "ep",
    "expert_tp",
    "expert_imbalance",
    "dispatcher",
    "redundant_experts",
    "prefill.ep",
    "prefill.expert_tp",
}
_RESOLVED = ("expert_tp", "zero_group", "global_batch", "seq_len", "sequence_parallel", "flash_attention")


def _conditions(shards: Shards) -> dict[str, bool]:
    """Whether each of the settings that depend on others has any effect."""
    job, replicas = shards.job, shards.layout.dp * shards.layout.cp
    return {
        "recompute_share": job.recompute == "full",
        "recompute_modules": job.recompute == "selective",
        "lora_rank": job.finetune != "full",
        "lora_targets": job.finetune != "full",
        "dispatcher": job.ep > 1,
        "schedule": job.pp > 1,
        "vpp": job.pp > 1 and not shards.schedule.fixed_vpp,
        "zero": replicas > 1,
        "zero_group": replicas > 1 and job.zero > 0,
        "sequence_parallel": job.tp > 1,
        "batching": not job.has_load,
        "max_requests": job.has_load,
        "accepted_length": job.speculative_tokens > 0,
        "redundant_experts": job.ep > 1,
    }


def _is_default(job: Job, key: str) -> bool:
    """A setting that has been changed stays on show even if it has no effect, since it may cause a warning."""
    return getattr(job, key) == getattr(Job(), key)


def _serving_settings(shards: Shards, engine: Engine) -> dict[str, Any]:
    """Some names are the panel's own: `load` says which key holds the load, and `pools` whether there are two."""
    job, layout, load = shards.job, shards.layout, load_key(shards.job)
    values = {"engine": job.engine, "load": load, load: getattr(job, load), "pools": job.prefill is not None}
    values |= {key: getattr(engine, key) for key in ("memory_fraction", "max_step_tokens", "max_requests")}
    values |= {key: getattr(layout, key) for key in ("accepted_length", "redundant_experts")}
    if load in ("concurrency", "request_rate"):
        values["run_length"] = job.requests or 0
    if layout.ep > 1 or layout.overlaps_two_batches:
        values["two_batches"] = layout.overlaps_two_batches
    if shards.prefill:
        values |= {f"prefill.{key}": getattr(shards.prefill.layout, key) for key in Pool.__struct_fields__}
    return values


def job_settings(report: Report) -> dict[str, Any]:
    shards, program = report.shards, report.program
    if shards is None or program is None:
        return {}
    values = {key: value for key, value in asdict(shards.job).items() if key not in (*LOAD_KEYS, "prefill")}
    values |= {key: getattr(shards.layout, key) for key in _RESOLVED}
    values |= {"precision": program.formats[0].weights, "kv_precision": program.formats[0].kv_cache}
    if shards.job.is_serving:
        values |= _serving_settings(shards, program.inputs[0].engine)
    keys = set(values) - (_FOR_TRAINING if shards.job.is_serving else _FOR_SERVING)
    if not shards.model.experts:
        keys -= _EXPERTS_ONLY
    keys -= {key for key, applies in _conditions(shards).items() if not applies and _is_default(shards.job, key)}
    used = report.scenario.placement.gpus_per_unit or int(report.cluster.wiring.gpus_of_unit.max())
    return {key: values[key] for key in values if key in keys} | {"gpus_per_unit": used}


def fabric_settings(report: Report) -> dict[str, Any]:
    fabric, unit = report.cluster.fabric, report.cluster.wiring.kinds[0]
    return {
        "kind": fabric.kind,
        "nic_gbps": unit.nic_gbps,
        "nics": unit.rails,
        "oversubscription": fabric.oversubscription,
    }
