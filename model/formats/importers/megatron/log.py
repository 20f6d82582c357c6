"""What a Megatron-LM log tells: the flags after all variables were resolved, the step time and the memory."""

import re
from statistics import median
from typing import Any

from ..settings import Settings, is_harmless
from ..shell_words import Value

_ARGUMENT = re.compile(r"(?<![\w.])([A-Za-z]\w{0,99}) \.{3,80} (\S.{0,19999})")
_ITERATION = re.compile(r"iteration +(\d{1,9})/.{0,300}?elapsed time per iteration \((m?s)\): *(\d{1,9}(?:\.\d+)?)")
_ENUM = re.compile(r"^[A-Z]\w+\.(?=\w+$)")  # as in AttnBackend.flash
_RESERVED = re.compile(r"max reserved: (\d{1,9}(?:\.\d+)?)")
_WORLD = re.compile(r"using world size: *(\d{1,9})(.{0,500})")
_DEGREE = re.compile(r"(tensor-model|pipeline-model|context)-parallel[- ]size: *(\d{1,9})")
_PADDED_VOCAB = re.compile(r"padded vocab \(size: \d+\) with \d+ dummy tokens \(new size: (\d{1,9})\)")

# A log prints these under other names than their flags have.
_FLAG_WHEN_FALSE = {"add-bias-linear": "disable-bias-linear", "add-position-embedding": "no-position-embedding"}
_RENAMED = {
    "fp8": "fp8-format",
    "fp4": "fp4-format",
    "virtual-pipeline-model-parallel-size": "num-virtual-stages-per-pipeline-rank",
    "activations-checkpoint-method": "checkpoint-activations",
}
# A log also prints every default. Besides switches, only these are named, where they depart from theirs.
_COSTLY_DEFAULTS = {
    **dict.fromkeys(("main-grads-dtype", "main-params-dtype", "exp-avg-dtype", "exp-avg-sq-dtype"), "torch.float32"),
    **dict.fromkeys(("moe-expert-capacity-factor", "rampup-batch-size", "ddp-bucket-size"), ""),
    "optimizer": "adam",
    "recompute-num-layers": "1",
    "cpu-offloading-num-layers": "0",
}


def looks_like_log(text: str) -> bool:
    return bool(_ITERATION.search(text) or _WORLD.search(text) or re.search(r"\snum_layers \.{3}", text))


def _arguments(text: str) -> dict[str, str]:
    arguments = {name.replace("_", "-"): _ENUM.sub("", value.strip()) for name, value in _ARGUMENT.findall(text)}
    if world := _WORLD.search(text):
        degrees = {f"{kind}-parallel-size": size for kind, size in _DEGREE.findall(world[2])}
        arguments = degrees | {"world-size": world[1]} | arguments
    if vocab := _PADDED_VOCAB.search(text):
        arguments["padded-vocab-size"] = vocab[1]
    if arguments.get("encoder-num-layers") == arguments.get("num-layers"):  # it copies the one to the other
        arguments.pop("encoder-num-layers", None)
    if arguments.get("hybrid-attention-ratio") == "0.0":
        del arguments["hybrid-attention-ratio"]
    return arguments


def _needs_no_mention(name: str, value: str) -> bool:
    if value == "True":
        return is_harmless("megatron-log", name)
    return name not in _COSTLY_DEFAULTS or value == _COSTLY_DEFAULTS[name]


def log_flags(text: str) -> Settings:
    values: dict[str, list[Value]] = {}
    unasked = []
    for name, value in _arguments(text).items():
        if value == "False" and name in _FLAG_WHEN_FALSE:
            values[_FLAG_WHEN_FALSE[name]] = [Value("")]
        elif value not in ("None", "False", "[]") and name not in _FLAG_WHEN_FALSE:
            is_of_words = value[0] == "[" and name in ("recompute-modules", "num-experts")
            words = re.findall(r"\w+", value) if is_of_words else ["" if value == "True" else value]
            values[_RENAMED.get(name, name)] = [Value(word) for word in words or [""]]
            if _needs_no_mention(name, value):
                unasked.append(_RENAMED.get(name, name))
    flags = Settings(values, text)
    flags.pass_over(unasked)
    return flags


def _step_time_s(text: str, logged_every: int | None) -> float | None:
    """The median. A run's first interval holds its warm-up, and is left out where another follows."""
    times_s = {int(step): float(time) / (1000 if unit == "ms" else 1) for step, unit, time in _ITERATION.findall(text)}
    steps = list(times_s)
    if len(steps) > 1 and ("end of arguments" in text or steps[0] <= (logged_every or steps[1] - steps[0])):
        del times_s[steps[0]]
    if not times_s:
        return None
    return round(median(times_s.values()), 6) or None


def measurements(text: str, flags: Settings) -> dict[str, Any]:
    """Keys of [observed]."""
    reserved_mib = max(map(float, _RESERVED.findall(text)), default=0)
    return {"step_time_s": _step_time_s(text, flags.maybe("log-interval")), "reserved_mib": reserved_mib or None}
