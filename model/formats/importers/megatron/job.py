"""The job that Megatron-LM's flags describe."""

import re
from typing import Any

from ....core.errors import ShardscopeError
from ....core.records import read_record
from ....core.units import plural
from ....network.wiring import MAX_GPUS
from ....workload.job import Job, axis_order
from ....workload.megatron_rules import megatron_objections
from ....workload.model_config import ModelConfig
from ....workload.rules import job_problems
from ....workload.shards import Shards
from ..reading import stated
from ..settings import Settings
from .options import option_keys
from .shape import layer_pattern

_REPETITION = re.compile(r"(\([^()]*\)|[^()|,*])\*([0-9]{1,3})")
_MAX_LAYOUT_NESTING = 4
_ZERO_OF_STRATEGY = {"no_shard": 0, "optim": 1, "optim_grads": 2, "optim_grads_params": 3}


def wide_format(flags: Settings) -> str:
    return next((name for name in ("bf16", "fp16") if name in flags), "fp32")


def _stages_of(chunks: list[int], flags: Settings, name: str, layers: int, pp: int) -> dict[str, Any]:
    if len(chunks) % pp or sum(chunks) != layers:
        raise flags.refusal(name, f"does not lay {layers} layers over {pp} stages")
    return {"vpp": len(chunks) // pp, "layers_per_stage": [sum(chunks[stage::pp]) for stage in range(pp)]}


def _written_out(layout: str) -> str:
    """A pipeline layout such as E(t*3|)*2,L with its repetitions written out, the innermost first."""
    for _ in range(_MAX_LAYOUT_NESTING):
        layout = _REPETITION.sub(lambda match: match[1].strip("()") * int(match[2]), layout[:20_000], count=500)
    return layout


def _uneven_stages(flags: Settings, layers: int, pp: int, first: int | None, last: int | None) -> list[int] | None:
    """The layers of each stage, where those of the first or the last stage are given."""
    head, tail = [] if first is None else [first], [] if last is None else [last]
    if pp == 1 or not (head or tail):
        return None
    middle_stages = pp - len(head + tail)
    middle = (layers - sum(head + tail)) // max(middle_stages, 1)
    counts = head + [middle] * middle_stages + tail
    if sum(counts) != layers:
        raise flags.refusal("num-layers", f"leaves layers over when the middle stages of {pp} are filled evenly")
    return counts


def _pipeline_keys(flags: Settings, layers: int, pp: int) -> dict[str, Any]:
    if "|" in (pattern := layer_pattern(flags)):
        return _stages_of([len(chunk) for chunk in pattern.split("|")], flags, "hybrid-layer-pattern", layers, pp)
    if layout := flags.text("pipeline-model-parallel-layout"):
        chunks = [chunk.count("t") for chunk in _written_out(layout).split("|")]
        return _stages_of(chunks, flags, "pipeline-model-parallel-layout", layers, pp)
    first, last = (flags.maybe(f"decoder-{end}-pipeline-num-layers") for end in ("first", "last"))
    counts_as_layer = [f"account-for-{end}-in-pipeline-split" in flags for end in ("embedding", "loss")]
    if "embedding" in (flags.text("pp-partition-method") or "") and (layers + 2) % pp == 0:
        counts_as_layer = [True, True]  # BigScience's fork counts each of the two embeddings as a layer
    per_stage = (layers + sum(counts_as_layer)) // pp
    if any(counts_as_layer):
        first, last = (per_stage - 1 if is_counted else None for is_counted in counts_as_layer)
    keys = stated({"layers_per_stage": _uneven_stages(flags, layers, pp, first, last)})
    if chunk := flags.number("num-layers-per-virtual-pipeline-stage", 0):
        return keys | {"vpp": max(per_stage // chunk, 1)}
    return keys | {"vpp": flags.number("num-virtual-stages-per-pipeline-rank", 1)}


def _zero_stage(flags: Settings) -> int:
    if "use-megatron-fsdp" in flags or "use-custom-fsdp" in flags:
        return _ZERO_OF_STRATEGY.get(flags.text("data-parallel-sharding-strategy") or "", 3)
    if "use-torch-fsdp2" in flags:
        return 2 if "torch-fsdp2-no-reshard-after-forward" in flags else 3
    return min(flags.maybe("zero-stage") or int("use-distributed-optimizer" in flags), 3)


def _recomputed_share(flags: Settings, layers_in_a_chunk: float) -> float:
    """The block method recomputes only the first few layers of each chunk."""
    if flags.text("recompute-method") != "block":
        for name in ("recompute-num-layers", "checkpoint-num-layers"):
            flags.choice(name, {"1": 1})  # longer runs keep fewer inputs, which is not modelled
        return 1.0
    return min(flags.number("recompute-num-layers") / layers_in_a_chunk, 1.0)


def _recompute(flags: Settings) -> str:
    is_selective = "recompute-activations" in flags or flags.text("recompute-granularity") == "selective"
    if "checkpoint-activations" in flags or flags.text("recompute-granularity") == "full":
        return "full"
    return "selective" if is_selective else "none"


def _precision(flags: Settings) -> str:
    wide = wide_format(flags)
    return next((name for name in ("fp4", "fp8") if f"{name}-format" in flags), wide)


def _stack(flags: Settings, tp: int, is_old: bool) -> str:
    overlaps_gradients = "overlap-grad-reduce" in flags
    if is_old:
        return "classic"
    return "tuned" if "tp-comm-overlap" in flags or (tp == 1 and overlaps_gradients) else "standard"


def job_keys(flags: Settings, model: ModelConfig) -> dict[str, Any]:
    layers = model.layers
    tp, pp, cp = (flags.number(f"{kind}-parallel-size", 1) for kind in ("tensor-model", "pipeline-model", "context"))
    ep = flags.number("expert-model-parallel-size", flags.number("moe-expert-parallel-size", 1))
    expert_tp = flags.number("expert-tensor-parallel-size", tp)
    if not all((tp, pp, cp, ep)) or pp > layers + 2:
        raise ShardscopeError(
            f"TP {tp}, PP {pp}, CP {cp} and EP {ep} are not valid degrees for {plural(layers, 'layer')}."
        )
    recompute, is_old = _recompute(flags), "checkpoint-activations" in flags or "deepspeed" in flags
    asks_for_flash = flags.listed("use-flash-attn", "use-flash-attn-v2", "use-flash-attn-triton")
    is_unfused = flags.text("attention-backend") in ("unfused", "local") or (is_old and not asks_for_flash)
    for name in ("hidden-dropout", "attention-dropout"):  # the stack says whether there is any
        flags.choice(name, dict.fromkeys(("0.1",) if is_old else ("0", "0.", "0.0")))
    pipeline = _pipeline_keys(flags, layers, pp)
    layers_in_a_chunk = layers / pp / max(pipeline["vpp"], 1)
    flags.pass_over(["seq-length"])  # where the decoder has a length of its own
    return {
        **pipeline,
        **option_keys(flags),
        "framework": None if is_old else "megatron",
        "tp": tp,
        "pp": pp,
        "cp": cp,
        "ep": ep if model.experts else 1,
        "expert_tp": expert_tp if model.experts else None,
        "zero": _zero_stage(flags),
        "recompute_share": _recomputed_share(flags, layers_in_a_chunk) if recompute == "full" else None,
        "micro_batch": flags.number("micro-batch-size"),
        "seq_len": flags.number("decoder-seq-length" if "decoder-seq-length" in flags else "seq-length"),
        "precision": _precision(flags),
        "recompute": recompute,
        "sequence_parallel": "sequence-parallel" in flags and tp > 1,
        "flash_attention": False if is_unfused else None,
        "stack": _stack(flags, tp, is_old),
        "optimizer_copies": flags.number("num-distributed-optimizer-instances", 1),
        "rank_order": "tp-cp-ep-pp-dp" if "use-tp-pp-dp-mapping" in flags else "tp-cp-ep-dp-pp",
    }


def sized_job(keys: dict[str, Any], global_batch: int | None, world: int) -> dict[str, Any]:
    dp = max(world // (keys["tp"] * keys["cp"] * keys["pp"]), 1)
    job = stated(keys)
    if (copies := job.pop("optimizer_copies")) > 1:
        job["zero_group"] = max(dp * keys["cp"] // copies, 1)
    return job | {"dp": dp, "global_batch": global_batch or dp * keys["micro_batch"]}


def at_world_size(shape: ModelConfig, keys: dict[str, Any], global_batch: int | None, world: int) -> dict[str, Any]:
    """Whether the layout is valid on this many GPUs, and rank 0's groups if it is."""
    job = read_record(Job, sized_job(keys, global_batch, world), "job")
    shards, order = Shards(shape, job, has_flash_attention=True), axis_order(job.rank_order)
    layout = shards.layout
    multiples = {"tp*cp*pp": job.tp * job.cp * job.pp, "etp*ep*pp": layout.expert_tp * layout.ep * job.pp}
    causes = [
        f"{plural(world, 'GPU')} are not a multiple of {name} = {size}."
        for name, size in multiples.items()
        if world % size or not world
    ]
    if not causes:
        causes = [*shards.problems, *job_problems(shape, job, layout)]
    if world > MAX_GPUS:
        causes.append(f"The limit is {MAX_GPUS:,} GPUs.")
    if causes:
        return {"valid": False, "cause": causes[0], "dp": None, "microbatches": None}
    grid, kinds = shards.mesh, {"tp": "tp", "cp": "cp", "pp": "pipeline"}
    kinds |= {"etp": "expert_tp", "ep": "ep", "edp": "expert_dp"} if shape.experts else {}
    groups = {name: grid.members(kind)[0].tolist() for name, kind in kinds.items()}
    groups["dp"] = grid.dense[0, :, 0, 0].tolist()
    objections = list(megatron_objections(shape, layout, order, checks_layers=not job.layers_per_stage))
    return {
        "valid": True,
        "dp": job.dp,
        "edp": layout.expert_dp,
        "microbatches": layout.num_microbatches,
        "groups_of_rank0": groups,
        "objections": objections,
    }
