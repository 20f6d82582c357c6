"""Puts the model and the job that a file describes into a scenario."""

from collections.abc import Mapping
from typing import Any

from ...analysis.adapt import Adapted, with_room_for
from ...analysis.allocation import on_hosts
from ...core.errors import ShardscopeError, quoted
from ...core.records import read_record
from ...scenario.records import Scenario
from ...workload.hub_names import model_name, preset_named
from ...workload.job import Job
from ...workload.model_table import is_popular, model_ids, preset_shape
from .reading import Answers, Question, joined_notices, stated

OPEN_MODEL = "open"
NO_PRESET = "No preset has this model's name. Open its config.json first, or choose one of the same shape."


def model_questions(path: str | None) -> list[Question]:
    """A name gives no shape. A file that names no model at all is about the open one."""
    if path and preset_named(path):
        return []
    presets = ((preset, preset_shape(preset).title) for preset in model_ids() if is_popular(preset))

    def open_model(scenario: Scenario) -> str | None:
        return OPEN_MODEL if scenario.model else None

    text = f"The shape of {quoted(model_name(path))}" if path else "Model"
    return [
        Question("model", text, None if path else open_model, ((OPEN_MODEL, "The open model"), *presets), open_model)
    ]


def model_assumptions(path: str | None) -> list[str]:
    if not path:
        return []
    if preset := preset_named(path):
        return [f"{model_name(path)} has the shape of the preset {preset_shape(preset).title}."]
    return [NO_PRESET]


def model_table(scenario: Scenario, path: str | None, answers: Answers) -> dict[str, Any]:
    if (chosen := answers.get("model") or preset_named(path or "")) != OPEN_MODEL:
        return {"preset": chosen}
    if scenario.model is None:
        raise ShardscopeError("No model is open. Choose a preset, or open the model's config.json first.")
    return scenario.own_tables()["model"]


def degrees_text(job: Mapping[str, Any]) -> str:
    degrees = (f"{key.upper()}{job[key]}" for key in ("tp", "cp", "pp", "dp", "ep") if (job.get(key) or 1) > 1)
    return " ".join(degrees) or "one GPU to a replica"


def with_job(scenario: Scenario, model: Mapping[str, Any], job: Mapping[str, Any]) -> Adapted:
    """In place of the selected job, on a system that has grown to hold it, and on the hosts that it was given."""
    scenario, notice = with_room_for(scenario, read_record(Job, stated(job), "job").ranks)
    tables = {key: value for key, value in scenario.own_tables().items() if key != "placement"}
    scenario = scenario.rebuilt(tables | {"model": model, "job": stated(job)})
    if not scenario.observed.hosts:
        return Adapted(scenario, notice)
    try:
        return Adapted(on_hosts(scenario, scenario.observed.hosts), notice)
    except ShardscopeError as error:
        return Adapted(scenario, joined_notices(notice, f"The job is not on its host list. {error}"))
