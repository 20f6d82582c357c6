"""One Open for every format: input is recognised by its content."""

import re
from pathlib import Path

from ..adapt import Adapted, with_model
from ..errors import ShardscopeError
from ..inspection.model_facts import model_counts, model_line, model_rows
from ..scenario import Scenario, cluster_of
from .embedded import PNG_SIGNATURE, scenario_in_png, scenario_in_svg
from .importers.hf_config import read_hf_config
from .importers.reading import Answers, Reading
from .scenario_file import scenario_from_text
from .text import MOST_FILE_BYTES, AnyPath, decode, read_bytes, within_limit

_MOST_IMAGE_BYTES = 16 * MOST_FILE_BYTES


def _scenario_reading(text: str, kind: str) -> Reading:
    scenario = scenario_from_text(text)
    facts = {"model": model_counts(scenario.model)} if scenario.model else {}
    return Reading(
        kind,
        f"A scenario on {cluster_of(scenario).wiring.title}",
        facts,
        lambda *_: Adapted(scenario, ""),
        scenario=scenario,
    )


def _model_reading(text: str, name: str) -> Reading:
    model = read_hf_config(text, name)

    def apply(scenario: Scenario, _: Answers) -> Adapted:
        adapted = with_model(scenario, model.shape)
        if model.precision and scenario.job.is_serving:
            return adapted._replace(scenario=adapted.scenario.changed({"job": {"precision": model.precision}}))
        return adapted

    facts = model_counts(model.shape) | {
        "family": model.family,
        "quantization": model.quantization,
        "precision": model.precision,
    }
    notes = (
        [f"Its weights are {model.quantization}: a serving job takes them as {model.precision}."]
        if model.precision
        else []
    )
    return Reading(
        "hf-config",
        f"{model.shape.title}: {model_line(model.shape)}",
        facts,
        apply,
        model_rows(model.shape),
        model.assumptions + notes,
    )


def recognise(data: bytes, name: str = "") -> Reading:
    """`name` only titles what is read."""
    if data.startswith(PNG_SIGNATURE):
        return _scenario_reading(scenario_in_png(data), "image")
    text = decode(within_limit(data, "The input"))
    if re.search(r"<svg[\s>]", text[:2000]):
        return _scenario_reading(scenario_in_svg(text), "image")
    if text.lstrip().startswith("{"):
        return _model_reading(text, name)
    return _scenario_reading(text, "scenario")


def read_file(path: AnyPath) -> Reading:
    """A folder stands for the config.json in it."""
    file = Path(path) / "config.json" if Path(path).is_dir() else Path(path)
    data = read_bytes(file, _MOST_IMAGE_BYTES if file.suffix.lower() == ".png" else MOST_FILE_BYTES)
    try:
        return recognise(data, file.resolve().parent.name if file.stem == "config" else file.stem)
    except ShardscopeError as error:
        raise ShardscopeError(f"{file.name}: {error}") from error


def blank_scenario() -> Scenario:
    """What a file that holds only a model or a job is laid over, when nothing else is open."""
    return Scenario.from_dict({"system": {"preset": "dgx-h100"}})


def load(path: AnyPath) -> Scenario:
    """Reads a scenario file, or an exported image that carries one. Raises ShardscopeError if it cannot."""
    reading = read_file(path)
    if reading.scenario is None:
        raise ShardscopeError(f"{Path(path).name} is not a scenario. {reading.summary}.")
    return reading.scenario
