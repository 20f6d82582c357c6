"""A serving job as the command of vLLM or SGLang."""

import json
import math
import shlex
from collections.abc import Callable
from typing import Any

from ...core.phrases import applying
from ...cost.precision import Formats
from ...engine.report import Report
from ...workload.hub_names import names_for
from ...workload.job import Job, axis_order
from ...workload.shards import Shards
from .export import Export, flag_lines

_VLLM_CACHES = {"fp8": "fp8", "fp4": "nvfp4", "int8": "int8_per_token_head", "int4": "int4_per_token_head"}


def _formats(report: Report) -> Formats:
    assert report.program
    return report.program.formats[0]


def _hub_id(shards: Shards) -> str:
    return names_for("hub").get(shards.model.preset, ["MODEL"])[0]


def _dtype(formats: Formats) -> str:
    return {"bf16": "bfloat16", "fp16": "float16"}.get(formats.unquantized, "float32")


def _quantizes(shards: Shards, formats: Formats) -> bool:
    """Whether a 16-bit checkpoint is narrowed as it loads."""
    return formats.weights == "fp8" and not shards.model.weights_precision


def _partition(variable: str, shards: Shards) -> str:
    """The engines deal spare layers out in their own way."""
    stages = shards.layers_per_stage
    return f"{variable}={','.join(map(str, stages))} " if len(set(stages)) > 1 else ""


def _requests(job: Job, shards: Shards) -> Any:
    return job.max_requests or (None if job.has_load else shards.layout.batch)


def _limits(job: Job, shards: Shards, formats: Formats) -> list[str]:
    """Of both engines."""
    layout, published, order = shards.layout, shards.model.weights_precision, axis_order(job.rank_order)
    is_narrow = formats.weights in ("fp8", "fp4", "int8", "int4")
    needs_checkpoint = formats.weights != published and (published or is_narrow) and not _quantizes(shards, formats)
    lacks_drafts = layout.draft_tokens and not shards.model.mtp_layers
    nests_otherwise = layout.pp > 1 and layout.dp > 1 and order.index("dp") < order.index("pp")
    limits = {
        "Static batching: it always batches continuously.": not layout.is_continuous,
        f"{formats.weights} weights as a flag: they come from a checkpoint in that format.": needs_checkpoint,
        "2:4 sparsity as a flag: it comes from a pruned checkpoint.": job.sparsity,
        "Drafts without a draft model: this one has no MTP layers.": lacks_drafts,
        "This rank order: it nests TP, then PP, then DP, as job.rank_order = tp-pp-dp does.": nests_otherwise,
    }
    return applying(limits)


def _vllm_pool(report: Report, shards: Shards) -> Export:
    job, layout, formats = report.scenario.job, shards.layout, _formats(report)
    # Given replicas of a model with experts, vLLM spreads the experts over all of them.
    replicas = layout.team_size if shards.model.experts else layout.dp
    servers, copies = layout.dp // replicas, layout.ep > 1 and layout.redundant_experts
    replica_gpus, on_a_host = layout.tp * layout.pp, report.scenario.system.box.gpus_on_a_host
    local_replicas = on_a_host // replica_gpus
    hosts = math.ceil(replicas / local_replicas) if local_replicas else math.ceil(replica_gpus / on_a_host) * replicas
    head = report.cluster.wiring.host_name(0)
    drafts = {"method": "mtp", "num_speculative_tokens": layout.draft_tokens}
    transfer = {"kv_connector": "NixlConnector", "kv_role": "kv_both"}
    flags = {
        "tensor-parallel-size": layout.tp,
        "pipeline-parallel-size": layout.pp,
        "data-parallel-size": replicas,
        "enable-expert-parallel": layout.ep > 1,
        "enable-eplb": bool(copies),
        "eplb-config": bool(copies) and json.dumps({"num_redundant_experts": copies}),
        "enable-dbo": layout.ep > 1 and layout.overlaps_two_batches,
        "dtype": _dtype(formats),
        "quantization": _quantizes(shards, formats) and "fp8_per_tensor",
        "kv-cache-dtype": _VLLM_CACHES.get(formats.kv_cache, "auto"),
        "max-num-seqs": _requests(job, shards),
        "max-num-batched-tokens": job.max_step_tokens,
        "gpu-memory-utilization": job.memory_fraction,
        "max-model-len": layout.input_len + layout.output_len,
        "speculative-config": layout.draft_tokens > 0 and json.dumps(drafts),
        "kv-transfer-config": layout.role != "whole" and json.dumps(transfer),
    }
    remarks = [f"Start {servers} of these servers, each on its own GPUs."] if servers > 1 else []
    if hosts > 1 and local_replicas:
        flags |= {"data-parallel-size-local": local_replicas, "data-parallel-address": head}
        remarks.append(
            f"It spans {hosts} hosts. Each of the others adds --headless and its --data-parallel-start-rank."
        )
    elif hosts > 1:
        flags |= {"nnodes": hosts, "node-rank": 0, "master-addr": head}
        remarks.append(f"It spans {hosts} hosts. On each of the others, add --headless and give its own --node-rank.")
    team, limits = layout.tp * replicas, []
    if layout.ep not in (1, team):
        limits.append(f"EP {layout.ep}: it spreads experts over all TP × DP = {team} ranks, or not at all.")
    command = f"{_partition('VLLM_PP_LAYER_PARTITION', shards)}vllm serve {shlex.quote(_hub_id(shards))} \\\n"
    return Export(command + flag_lines(flags), limits + _limits(job, shards, formats), remarks)


def _sglang_pool(report: Report, shards: Shards) -> Export:
    job, layout, formats = report.scenario.job, shards.layout, _formats(report)
    groups = layout.team_size if shards.model.experts else 1  # its TP spans all the groups that share their experts
    server_gpus, on_a_host = layout.tp * groups * layout.pp, report.scenario.system.box.gpus_on_a_host
    hosts, requests = math.ceil(server_gpus / on_a_host), _requests(job, shards)
    replicas = layout.dp if layout.ranks <= on_a_host and groups == layout.pp == 1 else 1  # its own need one host
    servers, drafts = layout.dp // (groups * replicas), layout.draft_tokens
    flags = {
        "model-path": _hub_id(shards),
        "tp-size": layout.tp * groups,
        "pp-size": layout.pp,
        "dp-size": replicas,
        "attn-dp-size": groups > 1 and groups,
        "ep-size": layout.ep > 1 and layout.ep,
        "moe-a2a-backend": layout.ep > 1 and job.dispatcher != "alltoall" and "deepep",
        "ep-num-redundant-experts": (layout.ep > 1 and layout.redundant_experts) or None,
        "enable-two-batch-overlap": layout.ep > 1 and layout.overlaps_two_batches,
        "dtype": _dtype(formats),
        "quantization": _quantizes(shards, formats) and "fp8",
        "kv-cache-dtype": "fp8_e4m3" if formats.kv_cache == "fp8" else "auto",
        "max-running-requests": requests and requests * groups,
        "chunked-prefill-size": job.max_step_tokens,
        "mem-fraction-static": job.memory_fraction,
        "context-length": layout.input_len + layout.output_len,
        "disaggregation-mode": layout.role != "whole" and layout.role,
    }
    if drafts:
        flags |= {"speculative-algorithm": "EAGLE", "speculative-num-steps": drafts}
        flags |= {"speculative-eagle-topk": 1, "speculative-num-draft-tokens": drafts + 1}
    if hosts > 1:
        flags |= {"nnodes": hosts, "node-rank": 0, "dist-init-addr": f"{report.cluster.wiring.host_name(0)}:20000"}
    remarks = {
        f"Start {servers} of these servers, each on its own GPUs.": servers > 1,
        f"It spans {hosts} hosts. On each of the others, give its own --node-rank.": hosts > 1,
    }
    limits = [f"A KV cache in {formats.kv_cache}."] if formats.kv_cache in ("fp4", "int8", "int4") else []
    command = f"{_partition('SGLANG_PP_LAYER_PARTITION', shards)}python -m sglang.launch_server \\\n"
    return Export(command + flag_lines(flags), limits + _limits(job, shards, formats), applying(remarks))


def _deployment(report: Report, shards: Shards, command: Callable[[Report, Shards], Export]) -> Export:
    pools = {pool.layout.role: command(report, pool) for pool, _ in shards.pools}
    remarks = ["Replace MODEL with the model's hub id or folder."] if _hub_id(shards) == "MODEL" else []
    if "whole" in pools:
        return pools["whole"]._replace(remarks=remarks + pools["whole"].remarks)
    bodies = (" ".join([f"# The {role} pool.", *pools[role].remarks]) + f"\n{pools[role].body}" for role in pools)
    limits = dict.fromkeys(limit for pool in pools.values() for limit in pool.limits)
    return Export(
        "\n\n".join(bodies), list(limits), [*remarks, "A proxy must send each request to both pools, prefill first."]
    )


def vllm(report: Report, shards: Shards) -> Export:
    return _deployment(report, shards, _vllm_pool)


def sglang(report: Report, shards: Shards) -> Export:
    return _deployment(report, shards, _sglang_pool)
