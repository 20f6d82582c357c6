"""One Open for every format: input is recognised by its content."""

import re
from pathlib import Path

from ..adapt import Adapted, with_model
from ..errors import ShardscopeError
from ..inspection.model_facts import model_counts, model_line, model_rows
from ..lessons.lesson import Lesson
from ..scenario import Scenario, cluster_of
from .embedded import PNG_SIGNATURE, scenario_in_png, scenario_in_svg
from .importers.hf_config import read_hf_config
from .importers.megatron import looks_like_megatron, read_megatron
from .importers.nccl_tests import looks_like_nccl_tests, read_nccl_tests
from .importers.nccl_xml import read_nccl_xml
from .importers.nvidia_smi import looks_like_matrix, read_matrix
from .importers.reading import Answers, Reading
from .importers.slurm import looks_like_slurm, read_slurm
from .scenario_file import scenario_from_text
from .text import MOST_FILE_BYTES, AnyPath, decode, read_bytes, within_limit
from .toml import parse_toml

_MOST_IMAGE_BYTES = 16 * MOST_FILE_BYTES


_SCENARIO = re.compile(r"^[ \t]*(?:\[(?:system|model|job)\b|(?:format|title|system[.\w]*)[ \t]*=)", re.MULTILINE)
_READERS = (
    (looks_like_matrix, read_matrix),
    (looks_like_slurm, read_slurm),
    (looks_like_nccl_tests, read_nccl_tests),
    (looks_like_megatron, read_megatron),
)
_KNOWN = (
    "a scenario, an image that carries one, a Hugging Face config.json, `nvidia-smi topo -m`, NCCL topology XML, "
    "Slurm's topology.conf, a Megatron-LM script, or the output of nccl-tests"
)


def _is_toml_or_nothing_else(text: str) -> bool:
    """A scenario's notes may quote another format, and a script may set a variable called title."""
    try:
        return bool(parse_toml(text))
    except ShardscopeError:
        return not any(looks_like(text) for looks_like, _ in _READERS)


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
    precision = model.shape.weights_precision

    def apply(scenario: Scenario, _: Answers) -> Adapted:
        adapted = with_model(scenario, model.shape)
        if precision and scenario.job.is_serving:
            return adapted._replace(scenario=adapted.scenario.changed({"job": {"precision": precision}}))
        return adapted

    facts = model_counts(model.shape) | {
        "family": model.family,
        "quantization": model.quantization,
        "precision": precision,
    }
    return Reading(
        "hf-config",
        f"{model.shape.title}: {model_line(model.shape)}",
        facts,
        apply,
        model_rows(model.shape),
        model.assumptions,
    )


def recognise(data: bytes, name: str = "") -> Reading:
    """`name` only titles what is read."""
    if data.startswith(PNG_SIGNATURE):
        return _scenario_reading(scenario_in_png(data), "image")
    text = decode(within_limit(data, "The input"))
    if fenced := re.fullmatch(r"\s*```\w*(\n.*)```\s*", text, re.DOTALL):  # as pasted from a chat or an issue
        text = fenced[1]
    if text.lstrip().startswith("<") and re.search(r"<svg[\s>]", text[:2000]):
        return _scenario_reading(scenario_in_svg(text), "image")
    start = text.lstrip()
    if re.search(r"^\[goal\]", text, re.MULTILINE) and "goal" in (table := parse_toml(text)):
        lesson = Lesson(table).checked()
        return Reading(
            "lesson",
            f"The lesson {lesson.title}",
            {},
            lambda *_: Adapted(lesson.scenario, ""),
            scenario=lesson.scenario,
            lesson=lesson,
        )
    if not start or (_SCENARIO.search(text) and _is_toml_or_nothing_else(text)):
        return _scenario_reading(text, "scenario")
    if start.startswith("{") and not looks_like_matrix(text):
        return _model_reading(text, name)
    if re.match(r"<(?:\?xml|!--|!DOCTYPE|system|graphs)", start) and not looks_like_matrix(text):
        return read_nccl_xml(text)
    for looks_like, read in _READERS:
        if looks_like(text):
            return read(text)
    if xml := re.search(r"<system[\s>].*</system>", text, re.DOTALL):
        return read_nccl_xml("\n" * text.count("\n", 0, xml.start()) + xml[0])
    raise ShardscopeError(f"This is none of the things that Shardscope reads: {_KNOWN}.")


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
