"""A Megatron-LM script, recipe or log, as a model and a job. It is read, never run."""

from dataclasses import replace
from typing import Any

from ....analysis.adapt import Adapted
from ....core.errors import ShardscopeError
from ....core.units import seconds_text
from ....present.inspection.model_facts import model_counts, model_rows
from ....scenario.records import Scenario
from ....workload.model_table import read_shape
from ..found_job import degrees_text, with_job
from ..reading import Answers, Importer, ImportResult, Question, joined_notices, rows_of
from ..settings import Settings
from ..unknown_values import asking_for, open_flags
from .job import at_world_size, job_keys, sized_job, wide_format
from .log import log_flags, looks_like_log, measurements
from .options import unknown_modules
from .script import is_recipe, recipe_flags, script_flags
from .shape import PATTERN_FLAGS, shape_keys

_USUAL_VOCAB = 32_000
_VOCAB_FLAGS = ("pad-vocab-size-to", "padded-vocab-size", "vocab-size")
_VOCAB_QUESTION = Question("vocab", "Vocabulary size, which the tokenizer sets", _USUAL_VOCAB)
_SECOND_WORLD_SIZE = 64
_NEEDED = ("num-layers", "hidden-size", "num-attention-heads", "micro-batch-size", "seq-length")
_OTHER_NUMBERS = (
    "num-layers", "hidden-size", "num-attention-heads", "ffn-hidden-size", "num-query-groups",
    "num-key-value-heads", "kv-channels", "num-experts", "moe-router-topk", "topk", "moe-ffn-hidden-size",
    "moe-shared-expert-intermediate-size", "moe-expert-parallel-size", "expert-tensor-parallel-size",
    "num-layers-per-virtual-pipeline-stage", "num-virtual-stages-per-pipeline-rank",
    "decoder-first-pipeline-num-layers", "decoder-last-pipeline-num-layers", "recompute-num-layers",
    "decoder-seq-length", "num-distributed-optimizer-instances", "q-lora-rank", "kv-lora-rank", "qk-head-dim",
    "qk-pos-emb-head-dim", "v-head-dim", "mtp-num-layers", "moe-router-group-topk", "expert-interval",
    "moe-layer-freq",
)  # fmt: skip
# The numbers that can be asked for, each with the key of [job] whose flag answers it, if there is one.
_NUMBERS = {
    "tensor-model-parallel-size": "tp",
    "pipeline-model-parallel-size": "pp",
    "context-parallel-size": "cp",
    "expert-model-parallel-size": "ep",
    "micro-batch-size": "micro_batch",
    "global-batch-size": "global_batch",
    "seq-length": "seq_len",
} | dict.fromkeys(_OTHER_NUMBERS)


def _looks_like_flags(text: str) -> bool:
    return any(flag in text for flag in ("--num-layers", "--tensor-model-parallel-size", "--hybrid-layer-pattern"))


def _facts(flags: Settings, model: dict[str, Any], keys: dict[str, Any], vocab: int | None) -> dict[str, Any]:
    counts = model_counts(read_shape(model))
    return (
        {key: keys[key] for key in ("tp", "cp", "pp", "ep", "vpp", "micro_batch", "sequence_parallel", "recompute")}
        | {key: model[key] for key in ("layers", "hidden", "ffn", "heads", "kv_heads", "gated_mlp")}
        | {key: counts[key] for key in ("moe_layers", "state_layers")}
        | {
            "vocab": vocab,
            "experts": model.get("experts"),
            "top_k": model.get("experts_per_token"),
            "etp": keys["expert_tp"],
            "seq_length": keys["seq_len"],
            "distributed_optimizer": "use-distributed-optimizer" in flags,
            "precision": wide_format(flags),
            "fp8": keys["precision"] == "fp8",
        }
    )


def _stated_facts(flags: Settings) -> dict[str, Any]:
    """Of a job that still has open questions. A degree that is not given is 1, and an unknown value None."""
    degrees = {
        key: flags.maybe(name) if name in flags else 1
        for name, key in _NUMBERS.items()
        if key in ("tp", "pp", "cp", "ep")
    }
    sizes = {
        "layers": "num-layers",
        "hidden": "hidden-size",
        "heads": "num-attention-heads",
        "seq_length": "seq-length",
        "micro_batch": "micro-batch-size",
        "global_batch": "global-batch-size",
    }
    return degrees | {key: flags.maybe(name) for key, name in sizes.items()}


def _whole_job(flags: Settings, gpus: int | None, is_sure: bool) -> ImportResult:
    """`is_sure` says whether the file alone decides the number of GPUs."""
    vocab = flags.maybe(*_VOCAB_FLAGS)
    model = shape_keys(flags) | {
        "name": f"Model from a Megatron {'script' if flags.dashes else 'log'}",
        "vocab": vocab or _USUAL_VOCAB,
    }
    shape = read_shape(model)
    keys, global_batch = job_keys(flags, shape), flags.number("global-batch-size", 0) or None
    world = gpus if is_sure else None
    sized = (
        at_world_size(shape, keys, global_batch, gpus) if gpus else {"valid": None, "dp": None, "microbatches": None}
    )
    has_own_rounds = "microbatch-group-size-per-virtual-pipeline-stage" in flags.values
    warnings = [
        text for text in sized.pop("objections", None) or () if not (has_own_rounds and "interleaves only" in text)
    ]
    if world and not sized["valid"]:
        warnings.append(sized["cause"])

    def apply(scenario: Scenario, answers: Answers) -> Adapted:
        ranks = answers.get("world_size", world)
        if cause := at_world_size(shape, keys, global_batch, ranks).get("cause"):
            raise ShardscopeError(cause)
        return with_job(scenario, model | {"vocab": answers.get("vocab", vocab)}, sized_job(keys, global_batch, ranks))

    facts = _facts(flags, model, keys, vocab) | sized
    facts |= {"world_size": world, "world_size_default": gpus, "global_batch": global_batch}
    questions, assumptions = [], [f"Its flags are nearest to the {keys['stack']} stack."]
    if vocab is None:
        questions.append(_VOCAB_QUESTION)
        assumptions.append(f"The parameters above are for a vocabulary of {_USUAL_VOCAB:,}, a guess.")
    if world is None:
        second = at_world_size(shape, keys, global_batch, _SECOND_WORLD_SIZE)
        facts |= {"dp": None, "microbatches": None, f"at_world_size_{_SECOND_WORLD_SIZE}": second}
    if world is None or not sized["valid"]:
        smallest = max(keys["tp"] * keys["cp"], (keys["expert_tp"] or 1) * keys["ep"]) * keys["pp"]
        questions.append(Question("world_size", "GPUs in the job", gpus if sized["valid"] else smallest))
    if modules := unknown_modules(flags):
        warnings.append(f"Recomputing these modules is not modelled: {', '.join(modules)}.")
    layout = f"{degrees_text(keys)}, {keys['precision']}, recomputation {keys['recompute']}"
    rows = [*rows_of({"Layout": layout, "GPUs": world or "not stated"}), *model_rows(shape)]
    warnings += flags.warnings("megatron")
    return ImportResult("megatron", "A Megatron-LM job", facts, apply, rows, assumptions, warnings, questions)


def _job(flags: Settings, gpus: int | None, is_sure: bool, also_needed: tuple[str, ...] = ()) -> ImportResult:
    stand_ins = {"num-layers": PATTERN_FLAGS, "seq-length": ("decoder-seq-length",)}
    needed = [name for name in (*_NEEDED, *also_needed) if not flags.listed(*stand_ins.get(name, ()))]
    if not (unknown := open_flags(flags, _NUMBERS, needed)):
        return _whole_job(flags, gpus, is_sure)
    further = [] if gpus and is_sure else [Question("world_size", "GPUs in the job", gpus, guess=8)]
    if flags.maybe(*_VOCAB_FLAGS) is None:
        further.append(_VOCAB_QUESTION)
    facts = _stated_facts(flags) | {"world_size": gpus if is_sure else None}
    reading = asking_for(flags, unknown, lambda told: _whole_job(told, gpus, is_sure), "megatron", "A Megatron-LM job")
    return replace(reading, facts=facts, questions=reading.questions + further)


def _read_flags(text: str, _name: str) -> ImportResult:
    return _job(recipe_flags(text), None, False) if is_recipe(text) else _job(*script_flags(text))


def _read_log(text: str, _name: str) -> ImportResult:
    flags = log_flags(text)
    observed, gpus = measurements(text, flags), flags.maybe("world-size")
    step_time_s, reserved_mib = observed.values()
    if "num-layers" in flags or "hidden-size" in flags:
        job = _job(flags, gpus, True, ("tensor-model-parallel-size", "pipeline-model-parallel-size"))
        if not all(mark in text for mark in ("- arguments -", "end of arguments")):
            job.warnings.append("The list of arguments is cut short. Whatever it lacks has Megatron-LM's default.")
    elif _looks_like_flags(text):  # the command line, as `set -x` prints it
        line = max(text.split("\n"), key=lambda line: line.count(" --")).lstrip("+ ")
        flags, launched, is_sure = script_flags(line if _looks_like_flags(line) else text)
        job = _job(flags, gpus or launched, is_sure or bool(gpus))
    elif step_time_s or reserved_mib:
        note = "The log lacks its list of arguments, so its measurements are taken to be of the open job."
        job = ImportResult("", "", {"world_size": gpus}, lambda scenario, _: Adapted(scenario, ""), assumptions=[note])
    else:
        raise ShardscopeError("This part of a Megatron-LM log has neither the list of arguments nor an iteration.")

    def apply(scenario: Scenario, answers: Answers) -> Adapted:
        scenario, notice = job.lay_over(scenario, answers)
        measured = step_time_s and f"A step took {seconds_text(step_time_s)}."
        return Adapted(scenario.changed({"observed": observed}), joined_notices(notice, measured))

    rows = rows_of(
        {
            "Step time, the median": step_time_s and seconds_text(step_time_s),
            "Most memory reserved": reserved_mib and f"{reserved_mib:,.0f} MiB",
        }
    )
    facts = job.facts | {"step_time_s": step_time_s, "max_reserved_mib": reserved_mib}
    summary = "A Megatron-LM log"
    job.assumptions.append("The log does not name its hardware, so the run is taken to be on the open system.")
    return replace(
        job, format="megatron-log", summary=summary, facts=facts, lay_over=apply, understood=rows + job.understood
    )


LOG_IMPORTER = Importer("a Megatron-LM log", looks_like_log, _read_log)
IMPORTER = Importer("a Megatron-LM script or recipe", _looks_like_flags, _read_flags)
