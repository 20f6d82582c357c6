"""A layout as another framework's settings, with comments for what that framework cannot express."""

import json
import math
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import ShardscopeError
from ..core.records import choose
from ..core.toml import toml_text
from ..core.units import ranges_text
from ..cost.precision import Formats
from ..engine.evaluator import evaluate
from ..engine.report import Report
from ..present.inspection.headline import scenario_title
from ..present.inspection.sections import Table
from ..scenario.records import Scenario, placed_shards, placement_of
from ..workload.job import AXES, Job, axis_order
from ..workload.megatron_rules import megatron_objections
from ..workload.shards import Shards
from ..workload.traits import unusual_layers
from .megatron_options import option_flags, options_without_flags
from .tables import plain_line

FRAMEWORK_TITLES = {"megatron": "Megatron-LM", "torchtitan": "torchtitan", "vllm": "vLLM"}
_TORCHTITAN_SCHEDULES = {"gpipe": "GPipe", "zb-v": "ZBVZeroBubble"}
_SWAPPED_ORDER = ("tp", "cp", "ep", "pp", "dp")


class Settings(NamedTuple):
    body: str
    limits: list[str]
    remark: str = ""


def _flag_line(name: str, value: Any) -> str:
    if value is True:
        return f"--{name}"
    return f"--{name} {shlex.join(value if isinstance(value, tuple) else [str(value)])}"


def _flag_lines(flags: dict[str, Any]) -> str:
    """True is a bare flag, and a tuple several values; False and None leave it out."""
    return " \\\n".join(
        _flag_line(name, value) for name, value in flags.items() if value is not None and value is not False
    )


def _recompute(shards: Shards) -> str:
    return "none" if shards.job.recompute == "full" and not shards.job.recompute_share else shards.job.recompute


def _megatron_shape(shards: Shards) -> dict[str, Any]:
    shape = shards.model
    flags = {
        "num-layers": shape.layers,
        "hidden-size": shape.hidden,
        "ffn-hidden-size": shape.ffn,
        "num-attention-heads": shape.heads,
        "kv-channels": shape.head_dim,
        "group-query-attention": shape.kv_heads < shape.heads,
        "num-query-groups": shape.kv_heads < shape.heads and shape.kv_heads,
        "vocab-size": shape.vocab,
        "max-position-embeddings": max(shape.learned_positions or shape.context, shards.layout.seq_len),
        "position-embedding-type": "learned_absolute" if shape.learned_positions else "rope",
        "normalization": "LayerNorm" if shape.has_norm_bias else "RMSNorm",
        "swiglu": shape.gated_mlp,
        "untie-embeddings-and-output-weights": not shape.tied_embeddings,
        "disable-bias-linear": shape.biases != "all",
        "add-qkv-bias": shape.biases in ("qkv", "attention"),
        "qk-layernorm": shape.qk_norm or shape.is_latent,
    }
    if shape.sliding_window:
        flags |= {
            "window-size": f"{shape.sliding_window},0",
            "window-attn-skip-freq": shape.full_attention_every or None,
        }
    if shape.is_latent:
        flags |= {
            "multi-latent-attention": True,
            "q-lora-rank": shape.q_lora_rank or None,
            "kv-lora-rank": shape.kv_lora_rank,
        }
        flags |= {"qk-head-dim": shape.qk_nope, "qk-pos-emb-head-dim": shape.qk_rope, "v-head-dim": shape.v_head_dim}
    if shape.experts:
        flags |= {
            "num-experts": shape.experts,
            "moe-router-topk": shape.experts_per_token,
            "moe-ffn-hidden-size": shape.expert_ffn,
        }
        flags |= {"moe-token-dispatcher-type": "alltoall", "moe-grouped-gemm": True}
        flags["moe-shared-expert-intermediate-size"] = shape.shared_experts * shape.expert_ffn or None
        flags["moe-layer-freq"] = (
            None if shape.moe_layers.all() else str(shape.moe_layers.astype(int).tolist()).replace(" ", "")
        )
    return flags


def _megatron(report: Report, shards: Shards) -> Settings:
    assert report.program
    job, layout, formats, order = (
        shards.job,
        shards.layout,
        report.program.formats[0],
        axis_order(shards.job.rank_order),
    )
    sizes, is_tuned = shards.partition.chunk_sizes, job.stack == "tuned"
    is_even, is_partial = len(set(sizes)) == 1, 0 < layout.recomputed_share < 1
    uses_fsdp, unusual = job.zero > 1 and layout.pp == 1, unusual_layers(shards.model)
    dropout = None if report.program.inputs[0].stack.dropout else 0
    flags = _megatron_shape(shards) | {
        "tensor-model-parallel-size": layout.tp,
        "pipeline-model-parallel-size": layout.pp,
        "context-parallel-size": layout.cp,
        "expert-model-parallel-size": bool(shards.model.experts) and layout.ep,
        "expert-tensor-parallel-size": bool(shards.model.experts) and layout.expert_tp,
        "num-layers-per-virtual-pipeline-stage": is_even and layout.vpp > 1 and sizes[0],
        "pipeline-model-parallel-layout": not is_even
        and "E" + "|".join(f"t*{size}" if size else "" for size in sizes) + ",L",
        "use-tp-pp-dp-mapping": order == _SWAPPED_ORDER,
        "sequence-parallel": layout.sequence_parallel,
        "micro-batch-size": layout.micro_batch,
        "global-batch-size": layout.global_batch,
        "seq-length": layout.seq_len,
        "bf16": formats.unquantized == "bf16",
        "fp16": formats.unquantized == "fp16",
        "fp8-format": formats.linear == "fp8" and "hybrid",
        "fp4-format": formats.linear == "fp4" and "e2m1",
        "use-flash-attn": layout.flash_attention,
        "hidden-dropout": dropout,
        "attention-dropout": dropout,
        "use-distributed-optimizer": job.zero > 0,
        "use-megatron-fsdp": uses_fsdp,
        "data-parallel-sharding-strategy": uses_fsdp and ("optim_grads_params" if job.zero == 3 else "optim_grads"),
        "ckpt-format": uses_fsdp and "fsdp_dtensor",
        "num-distributed-optimizer-instances": layout.dp * layout.cp > layout.zero_group
        and layout.dp * layout.cp // layout.zero_group,
        "recompute-granularity": _recompute(shards) != "none" and job.recompute,
        "recompute-method": layout.recomputed_share > 0 and ("block" if is_partial else "uniform"),
        "recompute-num-layers": layout.recomputed_share > 0
        and (math.ceil(layout.recomputed_share * max(sizes) - 1e-9) if is_partial else 1),
        "overlap-grad-reduce": is_tuned,
        "overlap-param-gather": is_tuned and job.zero > 0,
        "tp-comm-overlap": is_tuned and layout.sequence_parallel,
    }
    flags |= option_flags(job, bool(shards.model.experts), layout.mtp_layers)
    limits = {
        f"These flags give ZeRO-1, which needs more memory than ZeRO-{job.zero}.": job.zero > 1 and not uses_fsdp,
        f"The {shards.schedule.title} schedule: it runs 1F1B.": layout.schedule != "1f1b" and layout.pp > 1,
        f"The rank order {job.rank_order}.": order not in (AXES, _SWAPPED_ORDER),
        "Extra norms, and unwindowed layers that are listed one by one.": shards.model.full_attention_ids
        or shards.model.norms_per_layer != 2,
        f"These parts of the model: {', '.join(unusual)}.": unusual,
    }
    return Settings(
        _flag_lines(flags),
        [text for text, applies in limits.items() if applies]
        + list(options_without_flags(job))
        + list(megatron_objections(shards.model, layout, order, checks_layers=False)),
        "The kinds of position, norm and activation are guessed from the shape: check them against your model.",
    )


def _torchtitan_stages(shards: Shards) -> dict[str, Any]:
    """Left to itself it counts the embedding and the head as a layer each, and so splits the layers differently."""
    chunks = shards.partition.chunk_ranges
    if len(set(map(len, chunks))) == 1:
        ends = {f"pipeline_parallel_{end}_stage_less_layers": 0 for end in ("first", "last")}
        return ends | {"pipeline_parallel_layers_per_stage": len(chunks[0])}
    modules = [[f"layers.{layer}" for layer in chunk] for chunk in chunks]
    modules[0].insert(0, "tok_embeddings")
    modules[-1] += ["norm", "output"]
    return {"module_fqns_per_model_part": modules}


def _torchtitan(report: Report, shards: Shards) -> Settings:
    assert report.program
    job, layout, formats = shards.job, shards.layout, report.program.formats[0]
    sharded = max(layout.zero_group // layout.cp, 1) if job.zero else 1
    parallelism: dict[str, Any] = {
        "data_parallel_replicate_degree": layout.dp // sharded,
        "data_parallel_shard_degree": sharded,
        "fsdp_reshard_after_forward": "always" if job.zero == 3 else "never",
        "tensor_parallel_degree": layout.tp,
        "context_parallel_degree": layout.cp,
        "pipeline_parallel_degree": layout.pp,
    }
    if layout.pp > 1:
        usual = "Interleaved1F1B" if layout.vpp > 1 else "1F1B"
        parallelism["pipeline_parallel_schedule"] = _TORCHTITAN_SCHEDULES.get(layout.schedule, usual)
        parallelism["pipeline_parallel_microbatch_size"] = layout.micro_batch
        parallelism |= _torchtitan_stages(shards)
    if shards.model.experts:
        parallelism |= {"expert_parallel_degree": layout.ep, "expert_tensor_parallel_degree": layout.expert_tp}
    local_batch = layout.global_batch // layout.dp if layout.pp > 1 else layout.micro_batch
    training: dict[str, Any] = {
        "local_batch_size": local_batch,
        "global_batch_size": layout.global_batch,
        "seq_len": layout.seq_len,
    }
    training["mixed_precision_param"] = "float32" if formats.unquantized in ("fp32", "tf32") else "bfloat16"
    training |= {"enable_cpu_offload": True} if job.offload else {}
    others = [each for each in job.features if each not in ("compiled", "balanced")]
    limits = {
        f"Fine-tuning with {job.finetune}: these settings train every weight.": job.finetune != "full",
        f"The optimizer {job.optimizer}: these settings give Adam in FP32.": job.optimizer != "adam",
        "This choice of offload: it moves the weights and the optimizer together, and no activations.": job.offload
        and set(job.offload) != {"weights", "optimizer"},
        f"The {job.dispatcher} dispatcher.": layout.ep > 1 and job.dispatcher != "alltoall",
        f"These features: {', '.join(others)}.": others,
        "ZeRO-1: FSDP also shards the gradients, so this is the nearest, ZeRO-2.": job.zero == 1 and layout.dp > 1,
        f"The {shards.schedule.title} schedule: it runs 1F1B.": layout.schedule not in ("1f1b", *_TORCHTITAN_SCHEDULES),
        "Recomputing only some of the layers.": 0 < layout.recomputed_share < 1,
        f"{formats.linear} in this section: it needs a model converter, or is not offered.": formats.linear
        in ("fp8", "fp4", "fp16"),
        "Tensor parallelism without sequence parallelism.": layout.tp > 1 and not layout.sequence_parallel,
        f"The rank order {job.rank_order}.": axis_order(job.rank_order) != AXES,
    }
    tables = {"parallelism": parallelism, "training": training, "activation_checkpoint": {"mode": _recompute(shards)}}
    tables |= {"compile": {"enable": True}} if "compiled" in job.features else {}
    return Settings(
        toml_text(tables).strip(),
        [text for text, applies in limits.items() if applies],
        "For torchtitan 0.2; later releases are configured in Python.",
    )


def _vllm_command(job: Job, shards: Shards, formats: Formats) -> Settings:
    """For one pool."""
    layout = shards.layout
    # Given replicas of a model with experts, vLLM spreads the experts over all of them.
    replicas = layout.team_size if shards.model.experts else layout.dp
    servers, copies = layout.dp // replicas, layout.ep > 1 and layout.redundant_experts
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
        "dtype": {"bf16": "bfloat16", "fp16": "float16"}.get(formats.unquantized, "float32"),
        "quantization": formats.weights == "fp8" and "fp8",
        "kv-cache-dtype": "fp8" if formats.kv_cache == "fp8" else "auto",
        "max-num-seqs": job.max_requests if job.has_load else layout.batch,
        "max-num-batched-tokens": job.max_step_tokens,
        "gpu-memory-utilization": job.memory_fraction,
        "max-model-len": layout.input_len + layout.output_len,
        "speculative-config": layout.draft_tokens > 0 and json.dumps(drafts),
        "kv-transfer-config": layout.role != "whole" and json.dumps(transfer),
    }
    partition = (
        f"VLLM_PP_LAYER_PARTITION={','.join(map(str, shards.layers_per_stage))} " if shards.job.layers_per_stage else ""
    )
    limits = {
        f"EP {layout.ep}: it spreads experts over all TP × DP = {layout.tp * replicas} ranks, or not at all.": layout.ep
        not in (1, layout.tp * replicas),
        "Static batching: it always batches continuously.": not layout.is_continuous,
        f"{formats.weights} weights as a flag: they come from a quantized checkpoint.": formats.weights
        in ("fp4", "int8", "int4"),
        f"A KV cache in {formats.kv_cache}.": formats.kv_cache in ("fp4", "int8", "int4"),
        "2:4 sparsity as a flag: it comes from a pruned checkpoint.": job.sparsity,
        "Drafts without a draft model: this one has no MTP layers.": layout.draft_tokens
        and not shards.model.mtp_layers,
    }
    command = (
        f"{partition}vllm serve "
        f"{shlex.quote(plain_line(shards.model.preset or shards.model.title).lstrip('-') or 'MODEL')} \\\n"
    )
    remark = f"Start {servers} of these servers, each on its own GPUs." * (servers > 1)
    return Settings(command + _flag_lines(flags), [text for text, applies in limits.items() if applies], remark)


def _vllm(report: Report, shards: Shards) -> Settings:
    assert report.program
    pools = {pool.layout.role: _vllm_command(shards.job, pool, report.program.formats[0]) for pool, _ in shards.pools}
    if "whole" in pools:
        return pools["whole"]
    bodies = (f"# The {role} pool. {pool.remark}".strip() + f"\n{pool.body}" for role, pool in pools.items())
    limits = dict.fromkeys(limit for pool in pools.values() for limit in pool.limits)
    return Settings("\n\n".join(bodies), list(limits), "A proxy must send each request to both pools, prefill first.")


def _comments(report: Report, name: str, settings: Settings) -> Iterator[str]:
    limits = settings.limits
    yield f"{scenario_title(report)}, on {report.gpus:,} ranks"
    yield from filter(None, [settings.remark])
    if (report.placement != np.arange(report.gpus)).any():
        limits = [*limits, "The placement: give the launcher the rank, host and GPU table."]
    if limits:
        yield f"What {name} cannot express, or would refuse:"
        yield from (f"- {limit}" for limit in limits)


def framework_settings(scenario: Scenario, framework: str) -> str:
    """The layout for "megatron", "torchtitan" or "vllm"."""
    framework = choose(framework, FRAMEWORK_TITLES, "framework")
    report, name = evaluate(scenario), FRAMEWORK_TITLES[framework]
    if report.shards is None or not report.runnable:
        raise ShardscopeError(f"Only a job that runs can be handed to {name}. {report.problems[0]}")
    if scenario.job.is_serving != (framework == "vllm"):
        raise ShardscopeError(
            f"{name} cannot express a {scenario.job.kind} job; "
            f"{'vLLM' if scenario.job.is_serving else 'Megatron-LM or torchtitan'} can."
        )
    settings = {"megatron": _megatron, "torchtitan": _torchtitan, "vllm": _vllm}[framework](report, report.shards)
    return "".join(f"# {plain_line(line)}\n" for line in _comments(report, name, settings)) + settings.body + "\n"


def placement_table(scenario: Scenario) -> Table:
    """Each rank's host, and its GPU as that host numbers them."""
    shards = placed_shards(scenario)
    cluster, wiring, placement, rows = scenario.cluster, scenario.cluster.wiring, placement_of(scenario), []
    for pool, first in shards.pools:
        grid, role = pool.mesh, [pool.layout.role] * bool(shards.prefill)
        layers = [
            ranges_text((layer for run in runs for layer in run), most=shards.model.layers)
            for runs in pool.partition.layers_of_stage
        ]
        for rank, device in enumerate(placement[first : first + grid.ranks].tolist()):
            _, part, owner = cluster.gpu_element(int(cluster.gpu_of[device]))
            host, local = divmod(part, wiring.unit(owner).gpus // wiring.unit(owner).hosts)
            instance = f":{cluster.instance_of[device]}" if cluster.gpu_of[device] in cluster.splits else ""
            places = (str(index[rank]) for index in (grid.stage_of, grid.replica_of, grid.context_of, grid.tensor_of))
            where = wiring.host_name(owner, host), f"{local}{instance}", str(device)
            rows.append([str(first + rank), *where, *places, layers[grid.stage_of[rank]], *role])
    columns = ["rank", "host", "local_gpu", "gpu", "pp_rank", "dp_rank", "cp_rank", "tp_rank", "layers"]
    return Table("Placement", columns + ["pool"] * bool(shards.prefill), rows)
