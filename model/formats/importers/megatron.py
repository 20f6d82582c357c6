"""A Megatron-LM launch script, as a model and a job. It is read, never run."""

import re
from typing import Any

from ...analysis.adapt import Adapted, with_room_for
from ...core.errors import ShardscopeError
from ...core.records import read_record
from ...core.units import plural
from ...network.wiring import MAX_GPUS
from ...present.inspection.model_facts import model_rows
from ...present.inspection.sections import Row
from ...scenario.records import Scenario
from ...workload.job import Job, axis_order
from ...workload.megatron_rules import megatron_objections
from ...workload.model_config import MAX_LAYERS, ModelConfig, read_shape
from ...workload.rules import job_problems
from ...workload.shards import Shards
from ..megatron_options import option_keys, unknown_modules
from .megatron_flags import Flags
from .reading import Answers, Importer, ImportResult, Question
from .shell_words import Doubt

_USUAL_VOCAB = 32_000
_SECOND_WORLD_SIZE = 64
_UNSUPPORTED = (
    "hybrid-override-pattern",
    "hybrid-attention-ratio",
    "encoder-num-layers",
    "decoder-num-layers",
    "is-hybrid-model",
)

# Flags that change the memory or the time in ways that the model leaves out.
_NOT_MODELLED = re.compile(
    r"(?!optimizer-cpu-offload$).*offload.*|.*-dtype|grad-reduce-in-bf16|fp8-param-gather|lora.*"
    r"|moe-layer-recompute|moe-expert-capacity-factor|distribute-saved-activations"
)
_ZERO_OF_STRATEGY = {"no_shard": 0, "optim": 1, "optim_grads": 2, "optim_grads_params": 3}


def looks_like_megatron(text: str) -> bool:
    return "--num-layers" in text or "--tensor-model-parallel-size" in text


def _moe_layers(flags: Flags, layers: int) -> dict[str, Any]:
    """--moe-layer-freq is a period, or a Python list such as [0]*3+[1]*58."""
    text = (flags.text("moe-layer-freq") or "1").strip("()")
    if re.fullmatch("[1-9][0-9]{0,3}", text):
        return {"dense_layer_ids": [layer for layer in range(layers) if layer % int(text)]}
    terms = [
        re.fullmatch(r"\(?\[([01](?:,[01])*)\]\)?(?:\*([0-9]{1,4}))?", term) for term in text.split("+")[:MAX_LAYERS]
    ]
    if not all(terms) or sum(len(term[1].split(",")) * int(term[2] or 1) for term in terms if term) != layers:
        raise flags.refusal(
            "moe-layer-freq",
            f"must be a number, or a list such as [0]*3+[1]*58 with an entry for each of the {layers} layers",
        )
    pattern = [entry for term in terms if term for entry in term[1].split(",") * int(term[2] or 1)]
    return {"dense_layer_ids": [layer for layer, entry in enumerate(pattern) if entry == "0"]}


def _shape_keys(flags: Flags) -> dict[str, Any]:
    layers, hidden, heads = (flags.number(name) for name in ("num-layers", "hidden-size", "num-attention-heads"))
    if not 0 < layers <= MAX_LAYERS or not heads:
        raise flags.refusal("num-layers" if heads else "num-attention-heads", "is out of range")
    is_gated, positions = "swiglu" in flags or "quick-geglu" in flags, flags.maybe("max-position-embeddings") or 0
    learns_positions = (
        flags.text("position-embedding-type") in (None, "learned_absolute", "absolute")
        and "use-rotary-position-embeddings" not in flags
    )
    keys = {
        "layers": layers,
        "hidden": hidden,
        "heads": heads,
        "ffn": flags.number("ffn-hidden-size", 8 * hidden // 3 // 64 * 64 if is_gated else 4 * hidden),
        "kv_heads": flags.number("num-query-groups", 1)
        if "group-query-attention" in flags
        else flags.number("num-key-value-heads", heads),
        "head_dim": flags.number("kv-channels", hidden // heads),
        "gated_mlp": is_gated,
        "context": positions,
        "learned_positions": positions * (learns_positions and "no-position-embedding" not in flags),
        "tied_embeddings": "untie-embeddings-and-output-weights" not in flags,
        "biases": "all" if "disable-bias-linear" not in flags else "qkv" if "add-qkv-bias" in flags else "none",
        "norm_bias": (flags.text("normalization") or "").lower() != "rmsnorm",
        "qk_norm": "qk-layernorm" in flags and "multi-latent-attention" not in flags,
        "embedding_norm": "embed-layernorm" in flags,
    }
    if window := re.match(r"\(?([0-9]{1,9})", flags.text("window-size") or ""):
        keys |= {"sliding_window": int(window[1]), "full_attention_every": flags.maybe("window-attn-skip-freq") or 0}
    if "multi-latent-attention" in flags:
        latent = {
            "q_lora_rank": ("q-lora-rank", 0),
            "kv_lora_rank": ("kv-lora-rank", 32),
            "qk_nope": ("qk-head-dim", 128),
            "qk_rope": ("qk-pos-emb-head-dim", 64),
            "v_head_dim": ("v-head-dim", 128),
        }
        keys |= {key: flags.number(*flag) for key, flag in latent.items()}
        keys["head_dim"] = keys["qk_nope"] + keys["qk_rope"]
    if experts := flags.number("num-experts", 0):
        width = flags.number("moe-ffn-hidden-size", keys["ffn"])
        shared = round(flags.number("moe-shared-expert-intermediate-size", 0) / max(width, 1))
        keys |= {
            "experts": experts,
            "experts_per_token": flags.number("moe-router-topk", 2),
            "expert_ffn": width,
            "shared_experts": shared,
        } | _moe_layers(flags, layers)
    return keys


def _pipeline_keys(flags: Flags, layers: int, pp: int) -> dict[str, Any]:
    if layout := flags.text("pipeline-model-parallel-layout"):
        for _ in range(4):
            layout = re.sub(
                r"(\([^()]*\)|[^()|,*])\*([0-9]{1,3})",
                lambda match: match[1].strip("()") * int(match[2]),
                layout[:20_000],
                count=500,
            )
        chunks = [chunk.count("t") for chunk in layout.split("|")]
        if len(chunks) % pp or sum(chunks) != layers:
            raise flags.refusal("pipeline-model-parallel-layout", f"does not lay {layers} layers over {pp} stages")
        return {"vpp": len(chunks) // pp, "layers_per_stage": [sum(chunks[stage::pp]) for stage in range(pp)]}
    first, last = (flags.maybe(f"decoder-{end}-pipeline-num-layers") for end in ("first", "last"))
    slots = [f"account-for-{end}-in-pipeline-split" in flags for end in ("embedding", "loss")]
    if any(slots):
        first, last = ((layers + sum(slots)) // pp - 1 if is_counted else None for is_counted in slots)
    ends, keys = [count for count in (first, last) if count is not None], {}
    if ends and pp >= len(ends) and pp > 1:
        middle, left_over = divmod(layers - sum(ends), max(pp - len(ends), 1))
        counts = [*[first] * (first is not None), *[middle] * (pp - len(ends)), *[last] * (last is not None)]
        if left_over or sum(counts) != layers:  # pyright: ignore[reportArgumentType, reportCallIssue]
            raise flags.refusal("num-layers", f"leaves layers over when the middle stages of {pp} are filled evenly")
        keys["layers_per_stage"] = counts
    chunk = flags.number("num-layers-per-virtual-pipeline-stage", 0)
    return keys | {
        "vpp": max((layers + sum(slots)) // pp // chunk, 1)
        if chunk
        else flags.number("num-virtual-stages-per-pipeline-rank", 1)
    }


def _zero_stage(flags: Flags) -> int:
    if "use-megatron-fsdp" in flags or "use-custom-fsdp" in flags:
        return _ZERO_OF_STRATEGY.get(flags.text("data-parallel-sharding-strategy") or "", 3)
    if "use-torch-fsdp2" in flags:
        return 3
    return min(flags.maybe("zero-stage") or int("use-distributed-optimizer" in flags), 3)


def _recomputed_share(flags: Flags, layers_in_a_chunk: float) -> float:
    """The block method recomputes only the first few layers of each chunk."""
    if flags.text("recompute-method") != "block":
        return 1.0
    return min(flags.number("recompute-num-layers") / layers_in_a_chunk, 1.0)


def _job_keys(flags: Flags, layers: int) -> dict[str, Any]:
    tp, pp, cp, ep = (
        flags.number(f"{kind}-parallel-size", 1)
        for kind in ("tensor-model", "pipeline-model", "context", "expert-model")
    )
    if not all((tp, pp, cp, ep)) or pp > layers:
        raise ShardscopeError(
            f"TP {tp}, PP {pp}, CP {cp} and EP {ep} are not valid degrees for {plural(layers, 'layer')}."
        )
    is_full = "checkpoint-activations" in flags or flags.text("recompute-granularity") == "full"
    is_selective = "recompute-activations" in flags or flags.text("recompute-granularity") == "selective"
    is_old = "checkpoint-activations" in flags or "deepspeed" in flags
    wide = "bf16" if "bf16" in flags else "fp16" if "fp16" in flags else "fp32"
    pipeline = _pipeline_keys(flags, layers, pp)
    return {
        **pipeline,
        **option_keys(flags),
        "framework": None if is_old else "megatron",
        "tp": tp,
        "pp": pp,
        "cp": cp,
        "ep": ep,
        "expert_tp": flags.number("expert-tensor-parallel-size", tp) if "num-experts" in flags else None,
        "zero": _zero_stage(flags),
        "recompute_share": _recomputed_share(flags, layers / pp / max(pipeline["vpp"], 1)) if is_full else None,
        "micro_batch": flags.number("micro-batch-size"),
        "seq_len": flags.number("seq-length"),
        "precision": "fp4" if "fp4-format" in flags else "fp8" if "fp8-format" in flags else wide,
        "recompute": "full" if is_full else "selective" if is_selective else "none",
        "sequence_parallel": "sequence-parallel" in flags and tp > 1,
        "flash_attention": None if "use-flash-attn" in flags or not is_old else False,
        "stack": "classic"
        if is_old
        else "tuned"
        if "tp-comm-overlap" in flags or (tp == 1 and "overlap-grad-reduce" in flags)
        else "standard",
        "optimizer_copies": flags.number("num-distributed-optimizer-instances", 1),
        "rank_order": "tp-cp-ep-pp-dp" if "use-tp-pp-dp-mapping" in flags else "tp-cp-ep-dp-pp",
    }


def _sized(keys: dict[str, Any], global_batch: int | None, world: int) -> dict[str, Any]:
    dp = max(world // (keys["tp"] * keys["cp"] * keys["pp"]), 1)
    job = {key: value for key, value in keys.items() if value is not None}
    if (copies := job.pop("optimizer_copies")) > 1:
        job["zero_group"] = max(dp * keys["cp"] // copies, 1)
    return job | {
        "dp": dp,
        "global_batch": global_batch or dp * keys["micro_batch"],
    }


def _at_world_size(shape: ModelConfig, keys: dict[str, Any], global_batch: int | None, world: int) -> dict[str, Any]:
    """Whether the layout is valid on this many GPUs, and rank 0's groups if it is."""
    job = read_record(Job, _sized(keys, global_batch, world), "job")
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
    groups = {name: grid.members(kind)[0].tolist() for name, kind in kinds.items()} | {
        "dp": grid.dense[0, :, 0, 0].tolist()
    }
    objections = list(megatron_objections(shape, layout, order, checks_layers=not job.layers_per_stage))
    return {
        "valid": True,
        "dp": job.dp,
        "edp": layout.expert_dp,
        "microbatches": layout.num_microbatches,
        "groups_of_rank0": groups,
        "objections": objections,
    }


def _world_size(flags: Flags) -> tuple[int | None, bool]:
    """As torchrun, deepspeed or Slurm is told it, and whether the script alone decides it."""
    per_node_flags, node_flags = ("nproc-per-node", "num-gpus"), ("nnodes", "num-nodes")
    has_launcher = any(name in flags for name in per_node_flags)
    per_node = flags.maybe(*per_node_flags) or int(flags.gpus_per_node or 0)
    has_nodes = any(name in flags for name in node_flags)
    nodes = flags.maybe(*node_flags) if has_nodes else int(flags.nodes or has_launcher)
    return per_node * (nodes or 0) or None, not {*per_node_flags, *node_flags} & set(flags.unsure)


def _warnings(flags: Flags) -> list[str]:
    def marked(doubt: Doubt) -> list[str]:
        return [name for name, doubts in flags.unsure.items() if doubt in doubts]

    named = {
        "Set by the environment, so the script's fallback is used": marked(Doubt.FALLBACK),
        "Set under a condition that only a run would decide, so its first branch is used": marked(Doubt.CONDITIONAL),
        "Not modelled, so the figures are those of the job without them": [
            name for name in flags.values if _NOT_MODELLED.fullmatch(name)
        ],
    }
    warnings = [f"{text}: {', '.join(f'--{name}' for name in names)}." for text, names in named.items() if names]
    if modules := unknown_modules(flags):
        warnings.append(f"Recomputing these modules is not modelled: {', '.join(modules)}.")
    for line in flags.faulty_lines:
        warnings.append(f"Line {line} could not be read as shell, so what it sets or passes may be missing.")
    return warnings


def read_megatron(text: str) -> ImportResult:
    flags = Flags(text)
    for name in (name for name in _UNSUPPORTED if name in flags):
        raise flags.refusal(
            name, "makes this a hybrid or encoder-decoder model; only decoder-only transformers are supported"
        )
    vocab = flags.maybe("pad-vocab-size-to", "padded-vocab-size", "vocab-size")
    shape_keys = _shape_keys(flags) | {"name": "Model from a Megatron script"}
    if mtp_layers := flags.maybe("mtp-num-layers"):
        shape_keys["mtp_layers"] = mtp_layers
    shape, keys = read_shape(shape_keys | {"vocab": vocab or _USUAL_VOCAB}), _job_keys(flags, int(shape_keys["layers"]))
    global_batch = flags.number("global-batch-size", 0) or None
    stated, is_sure = _world_size(flags)
    world = stated if is_sure else None
    sized = (
        _at_world_size(shape, keys, global_batch, stated)
        if stated
        else {"valid": None, "dp": None, "microbatches": None}
    )

    def apply(scenario: Scenario, answers: Answers) -> Adapted:
        gpus = answers.get("world_size", world)
        if cause := _at_world_size(shape, keys, global_batch, gpus).get("cause"):
            raise ShardscopeError(cause)
        scenario, notice = with_room_for(scenario, gpus)
        tables = {key: value for key, value in scenario.own_tables().items() if key != "placement"}
        return Adapted(
            scenario.rebuilt(
                tables
                | {
                    "model": shape_keys | {"vocab": answers.get("vocab", vocab)},
                    "job": _sized(keys, global_batch, gpus),
                }
            ),
            notice,
        )

    wide = "bf16" if "bf16" in flags else "fp16" if "fp16" in flags else "fp32"
    facts = {key: keys[key] for key in ("tp", "cp", "pp", "ep", "vpp", "micro_batch", "sequence_parallel", "recompute")}
    facts |= {key: shape_keys[key] for key in ("layers", "hidden", "ffn", "heads", "kv_heads")} | {
        "vocab": vocab,
        "experts": shape.experts or None,
        "top_k": shape.experts_per_token or None,
    }
    facts |= {
        "world_size": world,
        "world_size_default": stated,
        "etp": keys["expert_tp"],
        "global_batch": global_batch,
        "seq_length": keys["seq_len"],
    }
    facts |= {
        "distributed_optimizer": "use-distributed-optimizer" in flags,
        "precision": wide,
        "fp8": keys["precision"] == "fp8",
    } | sized
    smallest = max(keys["tp"] * keys["cp"], (keys["expert_tp"] or 1) * keys["ep"]) * keys["pp"]
    questions, assumptions = [], [f"Its flags are nearest to the {keys['stack']} stack."]
    if vocab is None:
        questions.append(Question("vocab", "Vocabulary size, which the tokenizer sets", _USUAL_VOCAB))
        assumptions.append(f"The parameters above are for a vocabulary of {_USUAL_VOCAB:,}, a guess.")
    if world is None:
        facts |= {
            "dp": None,
            "microbatches": None,
            f"at_world_size_{_SECOND_WORLD_SIZE}": _at_world_size(shape, keys, global_batch, _SECOND_WORLD_SIZE),
        }
    if world is None or not sized["valid"]:
        questions.append(Question("world_size", "GPUs in the job", stated if sized["valid"] else smallest))
    warnings = [*(sized.get("objections") or []), *([sized["cause"]] if world and not sized["valid"] else [])]
    facts.pop("objections", None)
    degrees = (
        " ".join(f"{key.upper()}{keys[key]}" for key in ("tp", "cp", "pp", "ep") if keys[key] > 1)
        or "data parallelism alone"
    )
    rows = [
        Row("Layout", f"{degrees}, {keys['precision']}, recomputation {keys['recompute']}"),
        Row("GPUs", f"{world:,}" if world else "not stated"),
        *model_rows(shape),
    ]
    return ImportResult(
        "megatron",
        "A Megatron-LM job",
        facts,
        apply,
        rows,
        assumptions,
        warnings + _warnings(flags),
        questions,
    )


IMPORTER = Importer("a Megatron-LM script", looks_like_megatron, lambda text, _name: read_megatron(text))
