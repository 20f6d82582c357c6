"""A layout as another framework's settings, with comments for what that framework cannot express."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec import to_builtins
from msgspec.structs import asdict

from ...core.errors import ShardscopeError
from ...core.records import choose
from ...engine.evaluator import evaluate
from ...engine.report import Report
from ...present.inspection.summaries import scenario_title
from ...scenario.records import Scenario
from ...workload.model_table import write_shape
from ...workload.shards import Shards
from ..importers.own_remark import REMARK_KEY, with_remark
from ..opening import recognise
from ..tables import plain_line
from .deepspeed import deepspeed
from .export import Export
from .megatron import megatron, megatron_bridge
from .serving import sglang, vllm
from .torchtitan import torchtitan_python, torchtitan_toml


class Target(NamedTuple):
    title: str
    kind: str  # of job
    export: Callable[[Report, Shards], Export]


TARGETS = {
    "megatron": Target("Megatron-LM", "training", megatron),
    "megatron-bridge": Target("Megatron-Bridge", "training", megatron_bridge),
    "torchtitan": Target("torchtitan 0.2", "training", torchtitan_toml),
    "torchtitan-0.4": Target("torchtitan 0.4", "training", torchtitan_python),
    "deepspeed": Target("DeepSpeed", "training", deepspeed),
    "vllm": Target("vLLM", "serving", vllm),
    "sglang": Target("SGLang", "serving", sglang),
}


def usual_target(scenario: Scenario) -> str:
    return "vllm" if scenario.job.is_serving else "megatron"


def nearest_target(scenario: Scenario) -> str:
    """The job's own framework. DeepSpeed serves the Transformers trainer too, and any job that trains adapters."""
    job = scenario.job
    if job.framework in TARGETS and TARGETS[job.framework].kind == job.kind:
        return job.framework
    if not job.is_serving and (job.framework == "transformers" or job.finetune != "full"):
        return "deepspeed"
    return usual_target(scenario)


def _comments(report: Report, title: str, export: Export) -> Iterator[str]:
    limits = export.limits
    yield f"{scenario_title(report)}, on {report.gpus:,} ranks"
    yield from export.remarks
    if (report.placement != np.arange(report.gpus)).any():
        limits = [*limits, "The placement: give the launcher the rank, host and GPU table."]
    if limits:
        yield f"What {title} cannot express, or would refuse:"
        yield from (f"- {limit}" for limit in limits)


def _differences(wanted: Any, found: Any, defaults: dict[str, Any]) -> dict[str, Any]:
    """A key that is left to its default may be found spelt out."""
    return {
        key: to_builtins(value)
        for key, value in asdict(wanted).items()
        if getattr(found, key) not in (value, defaults.get(key) if value is None else value)
    }


def _remark(report: Report, shards: Shards, body: str) -> dict[str, Any]:
    """The settings are read back, and the remark holds only what they did not carry."""
    assert report.program
    reading, model, formats = recognise(body.encode()), shards.model, report.program.formats[0]
    asked = {question.key for question in reading.questions}
    bare = Scenario.from_dict({"system": report.scenario.to_dict()["system"]})
    remark: dict[str, Any] = {"world_size": report.gpus} if "world_size" in asked else {}
    if "model" in asked:
        remark["model"] = write_shape(model)
    elif model.preset and reading.format == "megatron":
        remark["model"] = {"preset": model.preset}
    found = with_remark(reading, remark).apply(bare, {}).scenario
    defaults = vars(shards.layout) | {"precision": formats.weights if shards.job.is_serving else formats.linear}
    remark["model"] = remark.get("model", {}) | _differences(model, found.model, {"norm_bias": model.has_norm_bias})
    remark["job"] = _differences(shards.job, found.job, defaults | {"kv_precision": formats.kv_cache})
    return {key: value for key, value in remark.items() if value} or {"job": {}}


def framework_settings(scenario: Scenario, framework: str) -> str:
    """The layout for a framework: one of the names that `shardscope layout --for` takes."""
    target, report = TARGETS[choose(framework, TARGETS, "framework")], evaluate(scenario)
    if report.shards is None or not report.runnable:
        raise ShardscopeError(f"Only a job that runs can be handed to {target.title}. {report.problems[0]}")
    if scenario.job.kind != target.kind:
        others = " or ".join(other.title for other in TARGETS.values() if other.kind == scenario.job.kind)
        raise ShardscopeError(f"{target.title} cannot express a {scenario.job.kind} job; {others} can.")
    export = target.export(report, report.shards)
    comments = [plain_line(line) for line in _comments(report, target.title, export)]
    remark = _remark(report, report.shards, export.body)
    if target.export is deepspeed:  # JSON has no comments, and DeepSpeed passes over keys that it does not know
        return json.dumps({"_comments": comments, **json.loads(export.body), REMARK_KEY: remark}, indent=2) + "\n"
    return "".join(f"# {line}\n" for line in (*comments, f"{REMARK_KEY}: {json.dumps(remark)}")) + export.body + "\n"
