"""What vLLM or SGLang prints as it starts: its arguments, and the sizes of the weights and of the KV cache."""

import re
from typing import Any

from ....analysis.adapt import Adapted
from ....core.errors import ShardscopeError
from ....core.units import GIB
from ....engine.evaluator import evaluate
from ....scenario.records import Scenario
from ....workload.frameworks import engine_name
from ....workload.job import EngineName
from ..found_job import model_assumptions, model_questions
from ..reading import Answers, Importer, ImportResult, joined_notices, rows_of, stated
from ..settings import Settings
from ..shell_words import Value
from .command import looks_like_command, read_command
from .server import NAMES, cache_tokens, read_server, server_warnings, with_servers, with_whole_names

# Both engines mean GiB by GB. A pattern's groups are added up.
_GIB = r"(-?\d{1,6}(?:\.\d{1,9})?) ?Gi?B"
_TOKENS = r"(\d[\d,]{0,14})"
_WEIGHTS = (
    rf"(?:Loading model weights took|Model loading took|model weights take) {_GIB}",
    rf"Load weight end.{{0,300}}?mem usage={_GIB}",
)
_CACHE = (
    rf"(?:reserved for KV Cache is|Available KV cache memory:|KV size:) {_GIB}",
    rf"K size: {_GIB}, V size: {_GIB}",
)
_CACHE_TOKENS = (
    rf"GPU KV cache size: {_TOKENS} tokens",
    rf"can be stored in KV cache \({_TOKENS}\)",
    rf"(?:#tokens: |max_total_num_tokens=){_TOKENS}",
)
_BLOCKS, _BLOCK_TOKENS = rf"# (?:GPU|cuda) blocks: {_TOKENS}", 16
_ARGUMENTS = re.compile(
    r"(non-default args: |args: Namespace\(|server_args=ServerArgs\(|engine \(.{1,60}\) with config: )(.*)"
)
_PAIR = re.compile(r"""(?<![\w-])(\w{1,80})(?:': |=)(\{[^{}]{0,999}\}|'[^']{0,999}'|[^,\s(){}]{1,200})""")
_ELSEWHERE = {
    "gpu-memory-utilization": r"x gpu_memory_utilization \(([\d.]{1,9})\)",
    "max-model-len": rf"(?:Maximum concurrency for |context_len=|max seq len \(){_TOKENS}",
}
_OF_SGLANG = re.compile(r"Load weight end|max_total_num_tokens=|ServerArgs\(|#tokens: ")


def looks_like_log(text: str) -> bool:
    return any(re.search(pattern, text) for pattern in (*_WEIGHTS, *_CACHE, *_CACHE_TOKENS, _BLOCKS, _ARGUMENTS))


def _figures(text: str, patterns: tuple[str, ...]) -> list[float]:
    """Each worker prints its own."""
    found = (match.groups() for pattern in patterns for match in re.finditer(pattern, text))
    return [round(sum(float(number.replace(",", "")) for number in numbers), 6) for numbers in found]


def _flags(text: str) -> Settings:
    """Only the list of departures from the defaults shows what was asked for. Of the others, what is read is taken."""
    values: dict[str, list[Value]] = {}
    for name, pattern in _ELSEWHERE.items():
        if found := re.search(pattern, text):
            values[name] = [Value(found[1].replace(",", ""))]
    lists = sorted(dict(_ARGUMENTS.findall(text)).items(), key=lambda each: "args" in each[0])
    for kind, pairs in lists:
        for key, value in _PAIR.findall(pairs[:100_000])[::-1]:  # an inner table's keys come after the outer ones
            name = key.replace("_", "-")
            if value not in ("None", "False") and (name in NAMES or "non-default" in kind):
                values |= with_whole_names({name: [Value(value.removeprefix("torch."))]})
    return Settings(values, text)


def _sizes(text: str) -> dict[str, Any]:
    tokens = _figures(text, _CACHE_TOKENS) or [blocks * _BLOCK_TOKENS for blocks in _figures(text, (_BLOCKS,))]
    return {
        "weights_gib": max(_figures(text, _WEIGHTS), default=None),
        "kv_gib": min(_figures(text, _CACHE), default=None),
        "kv_tokens": int(min(tokens)) if tokens else None,
    }


def _comparison(scenario: Scenario, sizes: dict[str, Any]) -> str:
    memory, tokens = evaluate(scenario).memory, cache_tokens(scenario)
    if not memory or tokens is None:
        return ""
    weights_gib = memory["weights_bytes"] / GIB
    return joined_notices(
        sizes["weights_gib"]
        and f"The log has {sizes['weights_gib']:.1f} GiB of weights on a GPU, and the model {weights_gib:.1f}.",
        sizes["kv_tokens"] and f"Its cache holds {sizes['kv_tokens']:,} tokens, and the model's {tokens:,}.",
    )


def _command_in(text: str) -> ImportResult | None:
    """A report often shows the command above the log."""
    lines = text.split("\n")
    start = next((at for at, line in enumerate(lines) if looks_like_command(line)), None)
    if start is None:
        return None
    end = next((at for at in range(start + 1, len(lines)) if not lines[at].lstrip().startswith("-")), None)
    try:
        return read_command("\n".join(lines[start:end]))
    except ShardscopeError:
        return None  # the line only names the engine, as a traceback does


def _read_log(text: str, _name: str) -> ImportResult:
    engine: EngineName = "sglang" if _OF_SGLANG.search(text) else "vllm"
    flags, sizes = _flags(text), _sizes(text)
    server = read_server(engine, flags)
    command = None if server.model else _command_in(text)
    warnings = command.warnings if command else list(server_warnings([server], [flags]))
    if sizes["kv_gib"] is not None and sizes["kv_gib"] <= 0:
        warnings.append("The engine had no memory left for its cache, and so did not start.")

    def apply(scenario: Scenario, answers: Answers) -> Adapted:
        if command:
            scenario, notice = command.lay_over(scenario, answers)
        elif server.model or not scenario.job.is_serving or not scenario.model:
            scenario, notice = with_servers(scenario, [server], answers)
        else:
            told = {key: server.job[key] for key in ("framework", "memory_fraction", "kv_precision")}
            scenario, notice = scenario.changed({"job": stated(told)}), ""
        return Adapted(scenario, joined_notices(notice, _comparison(scenario, sizes)))

    facts = (server.facts() | stated(command.facts) if command else server.facts()) | sizes
    if not (server.model or command):
        facts |= dict.fromkeys(("gpus", "tp", "pp", "dp", "ep"))
    rows = {
        "Model": facts["model"],
        "GPUs": facts["gpus"],
        "Weights on a GPU, GiB": sizes["weights_gib"],
        "KV cache on a GPU, GiB": sizes["kv_gib"],
        "Tokens in the cache": sizes["kv_tokens"],
        "Context": facts["max_model_len"],
    }
    partial = "The log lacks the server's arguments, so it is taken to be of the open serving job, or of one GPU."
    assumptions = command.assumptions if command else model_assumptions(server.model) or [partial]
    questions = command.questions if command else model_questions(server.model)
    summary = f"The log of a {engine_name(engine)} server"
    return ImportResult("serving-log", summary, facts, apply, rows_of(rows), assumptions, warnings, questions)


IMPORTER = Importer("the log of a vLLM or SGLang server", looks_like_log, _read_log)
