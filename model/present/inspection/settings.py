"""A scenario's settings with their defaults filled in, leaving out those that have no effect on it."""

from typing import Any

from msgspec.structs import asdict

from ...engine.report import Report
from ...workload.job import Job
from ...workload.job_keys import SERVING_ONLY, TRAINING_ONLY
from ...workload.shards import Shards

_FOR_SERVING = {*SERVING_ONLY, "sparsity"}
_FOR_TRAINING = {*TRAINING_ONLY, "sequence_parallel", "framework", "features"}
_EXPERTS_ONLY = {"ep", "expert_tp", "expert_imbalance", "dispatcher"}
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
    }


def _is_default(job: Job, key: str) -> bool:
    """One that is not stays on show, since it may be the cause of a warning."""
    return getattr(job, key) == getattr(Job(), key)


def job_settings(report: Report) -> dict[str, Any]:
    shards, program = report.shards, report.program
    if shards is None or program is None:
        return {}
    values = asdict(shards.job) | {key: getattr(shards.layout, key) for key in _RESOLVED}
    values |= {"precision": program.formats[0].weights, "kv_precision": program.formats[0].kv_cache}
    keys = set(values) - (_FOR_TRAINING if shards.job.is_serving else _FOR_SERVING)
    keys -= set() if shards.model.experts else _EXPERTS_ONLY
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
