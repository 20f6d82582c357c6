"""What the arguments of vLLM or SGLang say of one server, and the job that it is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ....analysis.adapt import Adapted
from ....core.errors import ShardscopeError
from ....engine.evaluator import evaluate
from ....scenario.records import Scenario
from ....workload.frameworks import engine_name
from ....workload.hub_names import format_named, model_name
from ....workload.job import EngineName
from ....workload.model_config import ModelConfig
from ....workload.model_table import read_shape
from ..found_job import model_table, with_job
from ..reading import Answers, joined_notices, stated
from ..settings import Settings, is_harmless
from ..shell_words import Value

_OTHER_SETTINGS = (
    "attn-dp-size", "enable-dp-attention", "enable-expert-parallel", "enable-ep-moe", "enable-deepep-moe",
    "kv-cache-dtype", "dtype", "speculative-config", "eplb-config", "kv-transfer-config", "disaggregation-mode",
)  # fmt: skip
# Each setting that is read, by vLLM's name where it has one, with its other spellings.
_SPELLINGS = {
    "model": ("model-path", "model-tag"),
    "tensor-parallel-size": ("tp", "tp-size"),
    "pipeline-parallel-size": ("pp", "pp-size"),
    "data-parallel-size": ("dp", "dp-size"),
    "expert-parallel-size": ("ep", "ep-size"),
    "gpu-memory-utilization": ("mem-fraction-static",),
    "max-model-len": ("context-length", "max-seq-len"),
    "max-num-seqs": ("max-running-requests",),
    "max-num-batched-tokens": ("chunked-prefill-size",),
    "enable-dbo": ("enable-two-batch-overlap",),
    "quantization": ("q",),
    "num-redundant-experts": ("ep-num-redundant-experts",),
    "num-speculative-tokens": ("speculative-num-steps",),
    "all2all-backend": ("moe-a2a-backend",),
} | dict.fromkeys(_OTHER_SETTINGS, ())
NAMES = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others)}
_DTYPES = {"auto": None, "bfloat16": None, "half": "fp16", "float16": "fp16", "float": "fp32", "float32": "fp32"}
_QUANTIZATIONS = {
    **dict.fromkeys(("fp8", "fp8_per_tensor", "fbgemm_fp8", "modelopt_fp8", "w8a8_fp8"), "fp8"),
    **dict.fromkeys(("mxfp4", "modelopt_fp4"), "fp4"),
    **dict.fromkeys(("awq", "awq_marlin", "gptq", "gptq_marlin", "moe_wna16", "bitsandbytes"), "int4"),
    "w8a8_int8": "int8",
}
_CACHE_FORMATS = {
    **dict.fromkeys(("fp8", "fp8_e4m3", "fp8_e5m2", "fp8_inc", "fp8_ds_mla"), "fp8"),
    **dict.fromkeys(("nvfp4", "fp4_e2m1"), "fp4"),
    **dict.fromkeys(("auto", "bf16", "bfloat16", "float16")),
    "int8_per_token_head": "int8",
    "int4_per_token_head": "int4",
}
_DISPATCHERS = dict.fromkeys(("deepep", "deepep_low_latency", "deepep_high_throughput"), "deepep") | {"none": None}
# The traffic, which no server's command tells.
_WORKLOAD = ("batch", "input_len", "output_len", "cached_len", "concurrency", "request_rate", "requests")


def with_whole_names(flags: dict[str, list[Value]]) -> dict[str, list[Value]]:
    """Both engines take any beginning of a flag that fits no other."""

    def whole(name: str) -> str:
        meant = {NAMES[name]} if name in NAMES else {full for each, full in NAMES.items() if each.startswith(name)}
        return meant.pop() if len(meant) == 1 and (name in NAMES or not is_harmless("serving", name)) else name

    return {whole(name): words for name, words in flags.items()}


@dataclass
class Server:
    engine: EngineName
    model: str | None
    job: dict[str, Any]  # keys of [job]; None leaves the default
    context: int | None
    role: str | None  # prefill, decode or both, in a deployment of two pools

    @property
    def gpus(self) -> int:
        return self.job["tp"] * self.job["pp"] * self.job["dp"]

    def facts(self) -> dict[str, Any]:
        keys = ("tp", "pp", "dp", "ep", "memory_fraction", "max_requests", "kv_precision", "speculative_tokens")
        named = {"engine": self.engine, "model": self.model and model_name(self.model), "gpus": self.gpus}
        return named | {key: self.job[key] for key in keys} | {"max_model_len": self.context}


def _inside(flags: Settings, name: str, key: str) -> str | None:
    """A value of a flag's JSON, which the shell may have robbed of its quotes. vLLM also takes --flag.key."""
    found = re.search(rf"{key}\W{{1,9}}(\w{{1,40}})", " ".join(flags.listed(name)))
    return found[1] if found else flags.text(f"{name}.{key.replace('_', '-')}")


def _count_inside(flags: Settings, name: str, key: str) -> int | None:
    text = _inside(flags, name, key) or ""
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else flags.maybe(key.replace("_", "-"))


def _tokens(flags: Settings, name: str) -> int | None:
    """vLLM takes 32k for 32,000 and 32K for 32,768."""
    text = flags.text(name) or "auto"
    if scaled := re.fullmatch(r"([0-9]{1,4}(?:\.[0-9]{1,6})?)([kKmM])", text):
        return int(float(scaled[1]) * {"k": 1e3, "K": 2**10, "m": 1e6, "M": 2**20}[scaled[2]]) or None
    return None if text == "auto" else flags.count(name)


def _layout(engine: EngineName, flags: Settings) -> dict[str, Any]:
    tp, pp, dp = (flags.count(f"{kind}-parallel-size") or 1 for kind in ("tensor", "pipeline", "data"))
    requests = flags.count("max-num-seqs")
    if engine == "vllm":  # the experts always span all its replicas
        team = tp * dp
        ep = team if flags.is_on("enable-expert-parallel") else 1
    else:
        team, groups = tp, flags.count("attn-dp-size") or 1
        ep = tp if flags.listed("enable-ep-moe", "enable-deepep-moe") else flags.count("expert-parallel-size") or 1
        if flags.is_on("enable-dp-attention"):
            groups, dp = dp, 1
        if tp % groups or tp % ep:
            raise ShardscopeError(f"TP {tp} does not divide into {groups} attention groups and EP {ep}.")
        tp, dp, requests = tp // groups, dp * groups, requests and max(requests // groups, 1)
    order = "tp-pp-dp" if pp > 1 and dp > 1 and (engine == "vllm" or team == tp) else None
    return {
        "tp": tp,
        "pp": pp,
        "dp": dp,
        "ep": ep,
        "expert_tp": team // ep,
        "max_requests": requests,
        "rank_order": order,
    }


def read_server(engine: EngineName, flags: Settings) -> Server:
    model = None if flags.is_unknown("model") else flags.text("model") or None
    flags.pass_over(["model"])
    dtype, named = flags.choice("dtype", _DTYPES), format_named(model or "")
    if named or model is None:
        flags.choice("quantization", dict.fromkeys(("modelopt", "compressed-tensors")))  # the checkpoint says how
    job = _layout(engine, flags) | {
        "kind": "serving",
        "framework": engine,
        "precision": flags.choice("quantization", _QUANTIZATIONS) or named or dtype,
        "kv_precision": flags.choice("kv-cache-dtype", _CACHE_FORMATS),
        "memory_fraction": flags.share("gpu-memory-utilization"),
        "max_step_tokens": _tokens(flags, "max-num-batched-tokens"),
        "speculative_tokens": _count_inside(flags, "speculative-config", "num_speculative_tokens"),
        "redundant_experts": _count_inside(flags, "eplb-config", "num_redundant_experts"),
        "dispatcher": flags.choice("all2all-backend", _DISPATCHERS),
        "features": ["ep_overlap"] if flags.is_on("enable-dbo") else None,
    }
    roles = {"kv_producer": "prefill", "kv_consumer": "decode", "kv_both": "both"}
    role = roles.get(_inside(flags, "kv-transfer-config", "kv_role") or "")
    role = flags.choice("disaggregation-mode", {"prefill": "prefill", "decode": "decode", "null": None}) or role
    return Server(engine, model, job, _tokens(flags, "max-model-len"), role)


def server_warnings(servers: Sequence[Server], flags: Sequence[Settings]) -> Iterator[str]:
    job = servers[0].job
    if job["speculative_tokens"] or flags[0].listed("speculative-config", "speculative-algorithm"):
        drafts = f"{job['speculative_tokens']} draft tokens" if job["speculative_tokens"] else "no draft tokens"
        yield (
            f"Speculative decoding is costed with {drafts} and a usual share of them accepted; "
            "job.accepted_length sets your own. A separate draft model's memory is left out."
        )
    if len(servers) == 1 and servers[0].role:
        yield "This server passes its caches to or from another. Alone, it is costed as doing both prefill and decode."
    yield from dict.fromkeys(warning for each in flags for warning in each.warnings("serving"))


def _for_model(job: dict[str, Any], shape: ModelConfig) -> dict[str, Any]:
    return job if shape.experts else job | {"ep": 1, "expert_tp": None}


def _workload(scenario: Scenario, context: int | None) -> dict[str, Any]:
    job = scenario.job
    kept = {key: getattr(job, key) for key in _WORKLOAD} if job.is_serving else {}
    if context and job.input_len + job.output_len > context:
        output_len = max(context * job.output_len // (job.input_len + job.output_len), 1)
        return kept | {"input_len": max(context - output_len, 1), "output_len": output_len, "cached_len": 0}
    return kept


def cache_tokens(scenario: Scenario) -> int | None:
    """That one attention group can hold."""
    requests = evaluate(scenario).max_batch
    return None if requests is None else requests * (scenario.job.input_len + scenario.job.output_len)


def _start_notice(scenario: Scenario, server: Server) -> str:
    context = server.context or (scenario.model.context if scenario.model else 0)
    if server.engine != "vllm" or context < 2 or scenario.job.prefill:
        return ""
    one_request = dict.fromkeys(_WORKLOAD) | {"batch": 1, "input_len": context - 1, "output_len": 1}
    if evaluate(scenario.changed({"job": one_request})).max_batch != 0:
        return ""
    return f"{engine_name('vllm')} would not start on these GPUs: one request of {context:,} tokens does not fit."


def with_servers(scenario: Scenario, servers: Sequence[Server], answers: Answers) -> Adapted:
    """One server, or a decode server and then its prefill server."""
    server, model = servers[0], model_table(scenario, servers[0].model, answers)
    shape = read_shape(model)
    job = _for_model(server.job, shape) | _workload(scenario, server.context)
    if job["precision"] in (None, "fp16"):
        job["precision"] = shape.weights_precision or job["precision"]
    if len(servers) > 1:
        prefill = _for_model(servers[1].job, shape)
        job["prefill"] = stated({key: prefill[key] for key in ("tp", "pp", "dp", "ep", "expert_tp")})
    scenario, notice = with_job(scenario, model, job)
    return Adapted(scenario, joined_notices(notice, _start_notice(scenario, server)))
