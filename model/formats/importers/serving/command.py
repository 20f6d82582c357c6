"""The command that starts vLLM or SGLang: typed, in a script, under docker or in a compose file."""

import re
import shlex
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from ....core.errors import ShardscopeError
from ....core.units import plural
from ....workload.frameworks import engine_name
from ....workload.job import EngineName
from ..found_job import degrees_text, model_assumptions, model_questions
from ..reading import Importer, ImportResult, rows_of
from ..settings import Settings, flags_of
from ..shell import Script
from ..shell_words import Value
from ..unknown_values import asking_for, open_flags
from ..yaml_tree import parse_yaml
from .server import Server, read_server, server_warnings, with_servers, with_whole_names

_IMAGE = r"vllm/vllm-openai"
_START = rf"vllm[ \t]+serve|vllm\.entrypoints\.\w|{_IMAGE}|sglang\.launch_server|sglang[ \t]+serve"
_MODULE_OR_IMAGE = re.compile(r"^(vllm)\.entrypoints\.|(vllm)/vllm-openai|^(sglang)\.launch_server")
_FLAG = re.compile(r"--?[A-Za-z]")
_SWITCH = re.compile(r"--(?:enable|disable|no|trust|enforce|async|skip|language|headless|calculate)")
_NUMBERS = {
    "tensor-parallel-size": "tp",
    "pipeline-parallel-size": "pp",
    "data-parallel-size": "dp",
    "expert-parallel-size": "ep",
    "max-num-seqs": "max_requests",
    "max-num-batched-tokens": "max_step_tokens",
    "attn-dp-size": None,
}
# An unknown value of these leaves the engine's default, and is named.
_OPTIONAL = ("gpu-memory-utilization", "max-model-len", "kv-cache-dtype", "dtype", "quantization")


def looks_like_command(text: str) -> bool:
    return bool(re.search(_START, text) or re.search(r"""["']vllm["'],\s*["']serve|- vllm\s+- serve""", text))


def _containers(node: Any) -> Iterator[str]:
    """The command lines of a compose file or a Kubernetes manifest."""
    if isinstance(node, dict) and {"command", "args"} & set(node):
        parts = [node.get(key, "") for key in ("image", "entrypoint", "command", "args")]
        words = [word for part in parts for word in (part if isinstance(part, list) else [part]) if word]
        yield " ".join(shlex.quote(word) if word[0] in "{[" else word.strip() for word in map(str, words))
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _containers(child)


def _as_script(text: str) -> str:
    """Without a root prompt, and with the backslashes that Markdown ate."""
    if re.search(r"^[ \t-]*(?:command|args):", text, re.MULTILINE):
        text = "\n".join(_containers(parse_yaml(text)))
    if not re.search(rf"^[^#\n]*(?:{_START})", text, re.MULTILINE):
        text = re.sub(r"^\S{0,200}# ", "", text, flags=re.MULTILINE)
    lines: list[str] = []
    for line in text.split("\n"):
        goes_on = re.match(rf"\s*(?:{_FLAG.pattern}|{_IMAGE}|lmsysorg/)", line)
        if goes_on and lines and "#" not in lines[-1]:
            lines[-1] = lines[-1].rstrip().removesuffix("\\") + " \\"
        if line.strip() or not lines or not re.search(rf"{_START}|^\s*-", lines[-1]):
            lines.append(re.sub(r"^\s*\$ ", "", line))
    return "\n".join(lines)


def _arguments(command: list[Value]) -> tuple[EngineName, list[Value]] | None:
    """What follows the engine's name. Docker's own flags stand before it."""
    texts = [word.text for word in command]
    if {"pull", "build", "push", "tag", "pkill", "grep"} & set(texts[:3]):
        return None
    for at in reversed(range(len(texts))):
        serves = texts[at] == "serve" and at and re.search(r"(vllm|sglang)$", texts[at - 1])
        if found := serves or _MODULE_OR_IMAGE.search(texts[at]):
            return "sglang" if "sglang" in found.groups() else "vllm", command[at + 1 :]
    return None


def _positional(words: list[Value]) -> Value | None:
    """The model stands first, or after a switch or a flag's one value."""
    if words and not _FLAG.match(words[0].text):
        return words[0]
    for at, flag in enumerate(words):
        if _FLAG.match(flag.text) and "served" not in flag.text:
            after = list(takewhile(lambda word: not _FLAG.match(word.text), words[at + 1 : at + 4]))
            own = 0 if "=" in flag.text or _SWITCH.match(flag.text) else 1
            if len(after) == own + 1 and re.fullmatch(r"[\w./~-]*[A-Za-z][\w./~-]*", after[own].text[:500]):
                return after[own]
    return None


def _flags(words: list[Value], text: str, faulty_lines: list[int]) -> Settings:
    model = _positional(words)
    values = with_whole_names(flags_of([word for word in words if word is not model], "-"))
    flags = Settings(({"model": [model]} if model else {}) | values, text, "--")
    flags.faulty_lines = faulty_lines
    return flags


def _pools(servers: list[Server], text: str) -> list[int]:
    """The places of the decode server and its prefill server, or else of the first alone."""
    roles = [server.role for server in servers]
    if "decode" in roles and "prefill" in roles:
        return [roles.index("decode"), roles.index("prefill")]
    if roles != ["both", "both"]:
        return [0]
    # Nothing in vLLM's flags then tells them apart. Prefill comes first, unless a comment says otherwise.
    named = re.findall("prefill|decode", re.split(_START, text, maxsplit=1)[0].lower())
    return [0, 1] if named[-1:] == ["decode"] else [1, 0]


def _reading(engines: list[EngineName], flags: list[Settings], text: str) -> ImportResult:
    unknown = [name for name in _OPTIONAL if any(each.is_unknown(name) for each in flags)]
    for each in flags:
        each.drop(filter(each.is_unknown, unknown))
    found = [read_server(engine, each) for engine, each in zip(engines, flags, strict=True)]
    places = _pools(found, text)
    servers = [found[place] for place in places]
    server, warnings = servers[0], list(server_warnings(servers, [flags[place] for place in places]))
    if split := re.search(r"_PP_LAYER_PARTITION=\W?([0-9]{1,4}(?:,[0-9]{1,4})+)", text):
        server.job["layers_per_stage"] = [int(layers) for layers in split[1].split(",")]
    if unknown:
        warnings.append(f"Known only when the script runs, so the engine's default is used: --{', --'.join(unknown)}.")
    if len(found) > len(servers):
        read = "1 is read" if len(servers) == 1 else "one for each pool is read"
        warnings.append(f"The text has {plural(len(found), 'command')} that start a server; {read}.")
    rows = {
        "Model": server.model,
        "Layout": f"{degrees_text(server.job)}, on {plural(server.gpus, 'GPU')}",
        "Prefill pool": degrees_text(servers[1].job) if servers[1:] else None,
        "Share of memory": server.job["memory_fraction"],
        "Context": server.context,
        "Requests at once": server.job["max_requests"],
        "Weights": server.job["precision"],
        "KV cache": server.job["kv_precision"],
    }
    return ImportResult(
        "serving-command",
        f"The command of a {engine_name(server.engine)} server",
        server.facts(),
        lambda scenario, answers: with_servers(scenario, servers, answers),
        rows_of(rows),
        [*model_assumptions(server.model), "A command tells nothing of the traffic, so that is the open job's."],
        warnings,
        model_questions(server.model),
    )


def read_command(text: str, _name: str = "") -> ImportResult:
    source = _as_script(text)
    for reads_everything in (False, True):
        script = Script(source, {}, reads_everything)
        if commands := [found for found in map(_arguments, script.programs) if found and found[1]]:
            break
    else:
        raise ShardscopeError("This names vLLM or SGLang, but no command that starts a server could be read from it.")
    engines: list[EngineName] = [engine for engine, _ in commands]
    first, *others = (_flags(words, text, script.faulty_lines) for _, words in commands)
    if not (unknown := open_flags(first, _NUMBERS)):
        return _reading(engines, [first, *others], text)
    summary = f"The command of a {engine_name(engines[0])} server"
    reading = asking_for(first, unknown, lambda told: _reading(engines[:1], [told], text), "serving-command", summary)
    model = None if first.is_unknown("model") else first.text("model")
    reading.facts = {"engine": engines[0]}
    reading.questions += model_questions(model)
    return reading


IMPORTER = Importer("the command of a vLLM or SGLang server", looks_like_command, read_command)
