"""A training job as Megatron-LM's flags, or as the command of a Megatron-Bridge recipe."""

import math
from typing import Any

from ...core.phrases import applying
from ...engine.report import Report
from ...workload.frameworks import has_a_short_round
from ...workload.hub_names import names_for
from ...workload.job import AXES, axis_order
from ...workload.megatron_rules import megatron_objections
from ...workload.shards import Shards
from ...workload.traits import unusual_layers
from ..importers.megatron.options import option_flags, options_without_flags
from ..importers.training.bridge import BRIDGE_KEYS
from .export import Export, flag_lines, recomputation, torchrun

_SWAPPED_ORDER = ("tp", "cp", "ep", "pp", "dp")
_WITHOUT_GROUPED_GEMM = ("pascal", "volta", "turing")  # it needs compute capability 8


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
        "squared-relu": shape.preset.startswith("nemotron"),
        "softmax-type": shape.attention_sinks and "learnable",
        "untie-embeddings-and-output-weights": not shape.tied_embeddings,
        "disable-bias-linear": shape.biases != "all",
        "add-qkv-bias": shape.biases in ("qkv", "attention"),
        "qk-layernorm": shape.qk_norm or shape.is_latent,
    }
    if shape.sliding_window:
        flags |= {
            "window-size": f"{shape.sliding_window - 1},0",  # it does not count the query's own key
            "window-attn-skip-freq": shape.full_attention_every or None,
        }
    if shape.is_latent:
        flags |= {
            "multi-latent-attention": True,
            "q-lora-rank": shape.q_lora_rank or None,
            "kv-lora-rank": shape.kv_lora_rank,
            "qk-head-dim": shape.qk_nope,
            "qk-pos-emb-head-dim": shape.qk_rope,
            "v-head-dim": shape.v_head_dim,
        }
    if shape.experts:
        shared_ffn = shape.shared_experts * (shape.shared_expert_ffn or shape.expert_ffn)
        marks = ",".join(map(str, shape.moe_layers.astype(int).tolist()))
        flags |= {
            "num-experts": shape.experts,
            "moe-router-topk": shape.experts_per_token,
            "moe-ffn-hidden-size": shape.expert_ffn,
            "moe-token-dispatcher-type": "alltoall",
            "moe-shared-expert-intermediate-size": shared_ffn or None,
            "moe-layer-freq": None if shape.moe_layers.all() else f"[{marks}]",
        }
    return flags


def _uses_fsdp(shards: Shards) -> bool:
    return shards.job.zero > 1 and shards.layout.pp == 1


def _layout_flags(shards: Shards) -> dict[str, Any]:
    layout, sizes = shards.layout, shards.partition.chunk_sizes
    flags: dict[str, Any] = {
        "tensor-model-parallel-size": layout.tp,
        "pipeline-model-parallel-size": layout.pp,
        "context-parallel-size": layout.cp,
    }
    if shards.model.experts:
        flags |= {"expert-model-parallel-size": layout.ep, "expert-tensor-parallel-size": layout.expert_tp}
    if len(set(sizes)) > 1:
        chunks = "|".join(f"t*{size}" if size else "" for size in sizes)
        flags["pipeline-model-parallel-layout"] = f"E{chunks},L"
    elif layout.vpp > 1:
        flags["num-layers-per-virtual-pipeline-stage"] = sizes[0]
    return flags | {
        "use-tp-pp-dp-mapping": axis_order(shards.job.rank_order) == _SWAPPED_ORDER,
        "sequence-parallel": layout.sequence_parallel,
        "micro-batch-size": layout.micro_batch,
        "global-batch-size": layout.global_batch,
        "seq-length": layout.seq_len,
    }


def _kernel_flags(report: Report, shards: Shards) -> dict[str, Any]:
    assert report.program
    formats, architecture = report.program.formats[0], report.scenario.system.box.gpu_spec.architecture
    dropout = None if report.program.inputs[0].stack.dropout else 0
    return {
        "bf16": formats.unquantized == "bf16",
        "fp16": formats.unquantized == "fp16",
        "fp8-format": formats.linear == "fp8" and "hybrid",
        "fp4-format": formats.linear == "fp4" and "e2m1",
        "fp8-recipe": formats.linear == "fp8" and "tensorwise",
        "attention-backend": not shards.layout.flash_attention and "unfused",
        "moe-grouped-gemm": bool(shards.model.experts) and architecture not in _WITHOUT_GROUPED_GEMM,
        "hidden-dropout": dropout,
        "attention-dropout": dropout,
    }


def _sharding_flags(shards: Shards) -> dict[str, Any]:
    job, layout = shards.job, shards.layout
    flags: dict[str, Any] = {"use-distributed-optimizer": job.zero > 0}
    if _uses_fsdp(shards):
        flags |= {
            "use-megatron-fsdp": True,
            "data-parallel-sharding-strategy": "optim_grads_params" if job.zero == 3 else "optim_grads",
            "ckpt-format": "fsdp_dtensor",
        }
    if layout.dp * layout.cp > layout.zero_group:
        flags["num-distributed-optimizer-instances"] = layout.dp * layout.cp // layout.zero_group
    return flags


def _recompute_flags(shards: Shards) -> dict[str, Any]:
    share = shards.layout.recomputed_share
    flags: dict[str, Any] = {"recompute-granularity": recomputation(shards) != "none" and shards.job.recompute}
    if 0 < share < 1:
        layers = math.ceil(share * max(shards.partition.chunk_sizes) - 1e-9)
        flags |= {"recompute-method": "block", "recompute-num-layers": layers}
    elif share:
        flags |= {"recompute-method": "uniform", "recompute-num-layers": 1}
    return flags


def megatron(report: Report, shards: Shards) -> Export:
    job, layout, model, order = shards.job, shards.layout, shards.model, axis_order(shards.job.rank_order)
    flags = _megatron_shape(shards) | _layout_flags(shards) | _kernel_flags(report, shards)
    flags |= _sharding_flags(shards) | _recompute_flags(shards)
    is_tuned = job.stack == "tuned"
    flags |= {
        "overlap-grad-reduce": is_tuned,
        "overlap-param-gather": is_tuned and job.zero > 0,
        "tp-comm-overlap": is_tuned and layout.sequence_parallel,
    }
    flags |= option_flags(job, bool(model.experts), layout.mtp_layers)
    uses_fsdp, unusual = _uses_fsdp(shards), unusual_layers(model)
    is_irregular = model.full_attention_ids or model.norms_per_layer != 2
    limits = {
        f"These flags give ZeRO-1, which needs more memory than ZeRO-{job.zero}.": job.zero > 1 and not uses_fsdp,
        f"The {shards.schedule.title} schedule: it runs 1F1B.": layout.schedule != "1f1b" and layout.pp > 1,
        f"The rank order {job.rank_order}.": order not in (AXES, _SWAPPED_ORDER),
        "Extra norms, and unwindowed layers that are listed one by one.": is_irregular,
        f"These parts of the model: {', '.join(unusual)}.": unusual,
    }
    # Before Blackwell, megatron/training/arguments.py asserts this setting with TP or CP. With FSDP it forbids it.
    is_blackwell = "blackwell" in report.scenario.system.box.gpu_spec.architecture
    needs_one_queue = max(layout.tp, layout.cp) > 1 and not is_blackwell and not uses_fsdp
    environment = "CUDA_DEVICE_MAX_CONNECTIONS=1 " if needs_one_queue else ""
    remarks = {
        f"Start it with: {environment}{torchrun(report)} pretrain_gpt.py": True,
        "With FSDP, CUDA_DEVICE_MAX_CONNECTIONS must not be 1.": uses_fsdp,
        "The kinds of position, norm and activation are guessed from the shape: check them against your model.": True,
        f"--microbatch-group-size-per-virtual-pipeline-stage {layout.num_microbatches} lets it interleave these "
        "micro-batches, with more memory.": has_a_short_round(layout) and layout.num_microbatches > layout.pp,
    }
    objections = megatron_objections(shards.model, layout, order, checks_layers=False)
    return Export(flag_lines(flags), [*applying(limits), *options_without_flags(job), *objections], applying(remarks))


def megatron_bridge(report: Report, shards: Shards) -> Export:
    """The recipe supplies the shape, so nothing is guessed."""
    job, layout, model = shards.job, shards.layout, shards.model
    recipe, is_full = names_for("megatron-bridge").get(model.preset), recomputation(shards) == "full"
    uses_fsdp = job.zero == 3 and layout.pp == 1
    words = {name: getattr(layout, key) for key, name in BRIDGE_KEYS.items() if model.experts or "expert" not in name}
    words |= {
        BRIDGE_KEYS["vpp"]: layout.vpp if layout.vpp > 1 else "null",
        "model.sequence_parallel": layout.sequence_parallel,
        "model.recompute_granularity": recomputation(shards).replace("none", "null"),
        "model.recompute_method": "uniform" if is_full else "null",
        "model.recompute_num_layers": 1 if is_full else "null",
        "ddp.use_megatron_fsdp": uses_fsdp,
    }
    command = f"{torchrun(report)} scripts/training/run_recipe.py --model {recipe or 'MODEL'} --mode pretrain"
    limits = {
        f"ZeRO-{job.zero}: the recipes shard the optimizer.": job.zero != 1 and not uses_fsdp,
        f"The {shards.schedule.title} schedule: it runs 1F1B.": layout.schedule != "1f1b" and layout.pp > 1,
        "Uneven stages: the recipe decides how the layers are split.": len(set(shards.partition.chunk_sizes)) > 1,
        "Recomputing only some of the layers.": 0 < layout.recomputed_share < 1,
        f"The rank order {job.rank_order}.": axis_order(job.rank_order) != AXES,
    }
    remarks = {
        "Replace MODEL with the name of a recipe.": not recipe,
        "The precision, the optimizer and the kernels are the recipe's.": True,
    }
    return Export(
        " \\\n".join([command, *(f"{name}={str(value).lower()}" for name, value in words.items())]),
        applying(limits) + list(megatron_objections(model, layout, AXES, checks_layers=False)),
        applying(remarks),
    )
