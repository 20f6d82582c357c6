"""A training job for torchtitan: as TOML for release 0.2, and as Python for 0.4."""

from typing import Any

from ...core.phrases import applying
from ...core.toml import toml_text
from ...engine.report import Report
from ...workload.hub_names import names_for
from ...workload.job import AXES, axis_order
from ...workload.shards import Shards
from .export import Export, recomputation, torchrun

_SCHEDULES = {"gpipe": "GPipe", "zb-v": "ZBVZeroBubble"}


def _stages(shards: Shards, modules_key: str, head: str) -> dict[str, Any]:
    """Left to itself it counts the embedding and the head as a layer each, and so splits the layers differently."""
    chunks = shards.partition.chunk_ranges
    if len(set(map(len, chunks))) == 1:
        ends = {f"pipeline_parallel_{end}_stage_less_layers": 0 for end in ("first", "last")}
        return ends | {"pipeline_parallel_layers_per_stage": len(chunks[0])}
    modules = [[f"layers.{layer}" for layer in chunk] for chunk in chunks]
    modules[0].insert(0, "tok_embeddings")
    modules[-1] += ["norm", head]
    return {modules_key: modules}


def _parallelism(shards: Shards) -> dict[str, Any]:
    job, layout = shards.job, shards.layout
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
        parallelism["pipeline_parallel_schedule"] = _SCHEDULES.get(layout.schedule, usual)
    return parallelism | ({"expert_parallel_degree": layout.ep} if shards.model.experts else {})


def _training(report: Report, shards: Shards) -> dict[str, Any]:
    assert report.program
    is_wide = report.program.formats[0].unquantized in ("fp32", "tf32")
    offload = {"enable_cpu_offload": True} if shards.job.offload else {}
    return {"mixed_precision_param": "float32" if is_wide else "bfloat16"} | offload


def _limits(report: Report, shards: Shards, features: tuple[str, ...]) -> list[str]:
    """Of both releases. `features` are those that the export gives."""
    assert report.program
    job, layout, formats = shards.job, shards.layout, report.program.formats[0]
    others = [each for each in job.features if each not in (*features, "balanced")]
    splits_offload = job.offload and set(job.offload) != {"weights", "optimizer"}
    needs_converter = formats.linear in ("fp8", "fp4", "fp16")
    limits = {
        f"Fine-tuning with {job.finetune}: these settings train every weight.": job.finetune != "full",
        f"The optimizer {job.optimizer}: these settings give Adam in FP32.": job.optimizer != "adam",
        "This choice of offload: it moves the weights and the optimizer together, and no activations.": splits_offload,
        f"The {job.dispatcher} dispatcher.": layout.ep > 1 and job.dispatcher != "alltoall",
        f"These features: {', '.join(others)}.": others,
        "ZeRO-1: FSDP also shards the gradients, so this is the nearest, ZeRO-2.": job.zero == 1 and layout.dp > 1,
        f"The {shards.schedule.title} schedule: it runs 1F1B.": layout.schedule not in ("1f1b", *_SCHEDULES),
        "Recomputing only some of the layers.": 0 < layout.recomputed_share < 1,
        f"{formats.linear} in this section: it needs a model converter, or is not offered.": needs_converter,
        "A sequence that is not a multiple of 2 × TP × CP.": layout.seq_len % (2 * layout.tp * layout.cp),
        f"The rank order {job.rank_order}.": axis_order(job.rank_order) != AXES,
    }
    return applying(limits)


def torchtitan_toml(report: Report, shards: Shards) -> Export:
    job, layout, parallelism = shards.job, shards.layout, _parallelism(shards)
    if layout.pp > 1:
        parallelism["pipeline_parallel_microbatch_size"] = layout.micro_batch
        parallelism |= _stages(shards, "module_fqns_per_model_part", "output")
    if shards.model.experts:
        parallelism["expert_tensor_parallel_degree"] = layout.expert_tp
    local_batch = layout.global_batch // layout.dp if layout.pp > 1 else layout.micro_batch
    training = {"local_batch_size": local_batch, "global_batch_size": layout.global_batch, "seq_len": layout.seq_len}
    names = names_for("torchtitan").get(shards.model.preset)
    tables: dict[str, Any] = {"model": {key: names[key] for key in ("name", "flavor")}} if names else {}
    tables |= {"parallelism": parallelism, "training": training | _training(report, shards)}
    tables["activation_checkpoint"] = {"mode": recomputation(shards)}
    if "compiled" in job.features:
        tables["compile"] = {"enable": True}
    mixes_replication = not job.zero and layout.dp > 1 and layout.cp == 1 and layout.tp * layout.pp > 1
    cuts_experts_otherwise = layout.ep > 1 and layout.expert_tp not in (1, layout.tp)
    borrowed = layout.cp * (layout.tp if layout.expert_tp == 1 else 1)
    limits = {
        "Tensor parallelism without sequence parallelism.": layout.tp > 1 and not layout.sequence_parallel,
        "ZeRO-0 beside TP or PP: plain replication must be its only parallelism.": mixes_replication,
        "ZeRO-0 with CP: it shards the weights over the CP group.": not job.zero and layout.cp > 1,
        f"Expert TP {layout.expert_tp}: with EP it must be 1 or TP.": cuts_experts_otherwise,
        f"EP {layout.ep}: release 0.2.0 wants a multiple of {borrowed}.": layout.ep > 1 and layout.ep % borrowed,
    }
    remark = "For torchtitan 0.2. Later releases read no TOML: export for torchtitan-0.4."
    return Export(toml_text(tables).strip(), _limits(report, shards, ("compiled",)) + applying(limits), [remark])


def torchtitan_python(report: Report, shards: Shards) -> Export:
    layout, parallelism = shards.layout, _parallelism(shards)
    parallelism["enable_sequence_parallel"] = layout.sequence_parallel or layout.tp == 1
    if layout.pp > 1:
        parallelism["num_pp_microbatches"] = layout.num_microbatches
        parallelism |= _stages(shards, "pipeline_parallel_module_fqns_per_model_part", "lm_head")
    training = {
        "num_tokens_per_microbatch_per_dp_rank": layout.micro_batch * layout.seq_len,
        "num_tokens_per_train_step": layout.global_batch * layout.seq_len,
        "max_context_length": layout.seq_len,
    } | _training(report, shards)
    names = names_for("torchtitan").get(shards.model.preset, {})
    has_recipe = "recipe" in names
    if not has_recipe:
        names = {"name": "FAMILY", "flavor": "FLAVOR", "recipe": "RECIPE"}
    family, flavor, recipe = names["name"], names["flavor"], names["recipe"]
    is_full = recomputation(shards) == "full"
    lines = ["from torchtitan.config.parallelism import ParallelismConfig"]
    if is_full:
        lines.append("from torchtitan.distributed.activation_remat import FullActivationRematConfig")
    lines += [
        f"from torchtitan.models.{family} import build_model_config",
        f"from torchtitan_recipes.models.{family} import {recipe}",
        "\n\ndef layout():",
        f"    config = {recipe}(seq_len={layout.seq_len})",
        "    config.parallelism = ParallelismConfig(",
        *(f"        {key}={value!r}," for key, value in parallelism.items()),
        "    )",
        f"    config.model = build_model_config({flavor!r}, seq_len={layout.seq_len}, parallelism=config.parallelism)",
        *(f"    config.training.{key} = {value!r}" for key, value in training.items()),
        f"    config.activation_remat = {'FullActivationRematConfig()' if is_full else None}",
        "    return config",
    ]
    spread = parallelism["data_parallel_shard_degree"] * layout.cp * layout.tp
    refuses_ep = shards.model.experts and (layout.ep < layout.tp or spread % layout.ep)
    limits = {
        "Selective recomputation: these settings recompute nothing.": recomputation(shards) == "selective",
        f"Expert TP {layout.expert_tp}: it keeps each expert whole.": layout.ep > 1 and layout.expert_tp > 1,
        f"EP {layout.ep}: it must be at least TP, and divide shards × CP × TP = {spread}.": refuses_ep,
    }
    remarks = {
        f"Run it as layout.py: {torchrun(report)} -m torchtitan.train --module layout --config layout": True,
        "It has no stock recipe for this model: replace FAMILY, FLAVOR and RECIPE with your own.": not has_recipe,
    }
    return Export("\n".join(lines), _limits(report, shards, ()) + applying(limits), applying(remarks))
