"""The remark with which an export tells Shardscope what the framework's own settings cannot say."""

import json
import re
from dataclasses import replace
from typing import Any

from ...analysis.adapt import Adapted, with_room_for
from ...core.errors import ShardscopeError
from ...scenario.records import Scenario
from .found_job import NO_PRESET, OPEN_MODEL
from .reading import Answers, ImportResult

REMARK_KEY = "shardscope"
_MAX_NAMED = 30
_START = re.compile(rf'^[ \t]*(?:# {REMARK_KEY}|"{REMARK_KEY}"): (?=\{{)', re.MULTILINE)


def split_remark(text: str) -> tuple[str, dict[str, Any]]:
    """The text with an empty remark, and what the remark held: `world_size`, and keys of `model` and `job`."""
    if not (start := _START.search(text)):
        return text, {}
    try:
        remark, end = json.JSONDecoder().raw_decode(text, start.end())
    except (ValueError, RecursionError):
        remark, end = None, 0
    if remark is None or not all(isinstance(remark.get(key, {}), dict) for key in ("model", "job")):
        line = text.count("\n", 0, start.end()) + 1
        raise ShardscopeError(f"Line {line}: the remark for Shardscope is damaged. Mend it, or delete it.")
    return text[: start.end()] + "{}" + text[end:], remark


def with_remark(reading: ImportResult, remark: dict[str, Any]) -> ImportResult:
    model, job = remark.get("model", {}), remark.get("job", {})
    asks_for_model = bool(model) and any(question.key == "model" for question in reading.questions)

    def apply(scenario: Scenario, answers: Answers) -> Adapted:
        tables = {key: value for key, value in scenario.own_tables().items() if key not in ("job", "placement")}
        if asks_for_model:
            tables["model"], answers = model, {**answers, "model": OPEN_MODEL}
        scenario, notice = reading.lay_over(scenario.rebuilt(tables), answers)  # nothing of the open job is kept
        scenario = scenario.changed({"model": model, "job": job})
        scenario, grown = with_room_for(scenario, scenario.job.ranks)
        return Adapted(scenario, grown or notice)

    questions = [
        question._replace(default=remark["world_size"])
        if question.key == "world_size" and "world_size" in remark
        else question
        for question in reading.questions
        if question.key != "model" or not asks_for_model
    ]
    assumptions = [text for text in reading.assumptions if not (asks_for_model and text == NO_PRESET)]
    keys = ["the model"] if model else []
    keys += [f"job.{key}" for key in job]
    if keys:
        assumptions.append(f"Its remark for Shardscope sets {', '.join(keys[:_MAX_NAMED])}.")
    return replace(reading, lay_over=apply, questions=questions, assumptions=assumptions)
