"""One Open for every format: input is recognised by its content."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..analysis.adapt import Adapted
from ..core.errors import ShardscopeError
from ..core.text import MAX_FILE_BYTES, AnyPath, decode, read_bytes, with_plain_spaces, within_limit
from ..core.toml import parse_toml
from ..present.inspection.model_facts import model_counts
from ..present.lessons.lesson import Lesson
from ..scenario.records import Scenario, cluster_of
from .embedded import PNG_SIGNATURE, scenario_in_png, scenario_in_svg
from .importers import bandwidth_matrix, nccl_log, nccl_tests, nccl_xml, nvidia_smi, nvlink_status, slurm, slurm_job
from .importers.huggingface import importer as huggingface
from .importers.megatron import importer as megatron
from .importers.own_remark import split_remark, with_remark
from .importers.reading import Answers, Importer, ImportResult, joined_notices
from .importers.serving import command as serving_command
from .importers.serving import log as serving_log
from .importers.training import bridge, deepspeed, torchtitan, trainers
from .scenario_file import scenario_from_text

# Other tools' formats. The first that recognises a text reads it.
IMPORTERS = (
    nvidia_smi.IMPORTER,
    deepspeed.IMPORTER,
    huggingface.IMPORTER,
    nccl_xml.IMPORTER,
    slurm.IMPORTER,
    nccl_tests.IMPORTER,
    bandwidth_matrix.IMPORTER,
    nvlink_status.IMPORTER,
    megatron.LOG_IMPORTER,
    serving_log.IMPORTER,
    nccl_log.IMPORTER,
    megatron.IMPORTER,
    serving_command.IMPORTER,
    *trainers.IMPORTERS,
    torchtitan.IMPORTER,
    bridge.IMPORTER,
    slurm_job.IMPORTER,
)
# Several files add up in this order: what they say of the system, then of the model and the job, then of the real run.
BOX_FORMATS = ("nvidia-smi-topo", "nccl-xml")
SYSTEM_FORMATS = (*BOX_FORMATS, "slurm-topology")
_JOB_FORMATS = ("megatron", "megatron-log", "serving-command", "training-config", "serving-log")
EVIDENCE_FORMATS = ("slurm-hosts", "nccl-log", "nccl-tests", "p2p-matrix", "nvlink-status")
_ORDER = ("scenario", "image", "lesson", *SYSTEM_FORMATS, "hf-config", *_JOB_FORMATS, *EVIDENCE_FORMATS)
_LOGS = ("megatron-log", "serving-log", "nccl-tests")  # NCCL's own lines may stand among theirs
_READABLE = (
    "a scenario, an exported image or a lesson; nvidia-smi topo -m, NCCL's topology XML, or Slurm's topology or host "
    "list; a model's config.json; a script, configuration or log of Megatron-LM, vLLM or SGLang; a configuration of "
    "DeepSpeed, LLaMA-Factory, Axolotl, Accelerate or torchtitan; an NCCL log, nccl-tests output, a bandwidth matrix "
    "or nvidia-smi nvlink -s"
)

_MAX_IMAGE_BYTES = 16 * MAX_FILE_BYTES
_SCENARIO = re.compile(
    r"""^[ \t]*(?:\[ *["']?(?:system|model|job)\b|["']?(?:format|title|system[.\w]*)["']?[ \t]*=)""", re.MULTILINE
)
_LESSON = re.compile(r"^[ \t]*\[(?:\[ *steps *\]| *(?:goal|prediction|scenario(?:\.system)?) *)\]", re.MULTILINE)


def _looks_like_svg(text: str) -> bool:
    return text.lstrip().startswith("<") and bool(re.search(r"<svg[\s>]", text[:2000]))


def _looks_like_lesson(text: str) -> bool:
    return bool(_LESSON.search(text)) and bool({"goal", "steps", "prediction", "intro"} & set(parse_toml(text)))


def _looks_like_scenario(text: str) -> bool:
    """A scenario's notes may quote another format, and a script may set a variable called title."""
    if not _SCENARIO.search(text):
        return not text.strip()
    try:
        tables = parse_toml(text)
        return bool(tables) and ("system" in tables or not torchtitan.IMPORTER.looks_like(text))
    except ShardscopeError:
        return not any(importer.looks_like(text) for importer in IMPORTERS)


def _scenario_reading(text: str, kind: str) -> ImportResult:
    scenario = scenario_from_text(text)
    facts = {"model": model_counts(scenario.model)} if scenario.model else {}
    return ImportResult(
        kind,
        f"A scenario on {cluster_of(scenario).wiring.title}",
        facts,
        lambda *_: Adapted(scenario, ""),
        scenario=scenario,
    )


def _lesson_reading(text: str, _name: str) -> ImportResult:
    lesson = Lesson(parse_toml(text)).checked()
    return ImportResult(
        "lesson",
        f"The lesson {lesson.title}",
        {},
        lambda *_: Adapted(lesson.scenario, ""),
        scenario=lesson.scenario,
        lesson=lesson,
    )


_OWN_FORMATS = (
    Importer("an exported image", _looks_like_svg, lambda text, _: _scenario_reading(scenario_in_svg(text), "image")),
    Importer("a lesson", _looks_like_lesson, _lesson_reading),
    Importer("a scenario", _looks_like_scenario, lambda text, _: _scenario_reading(text, "scenario")),
)


def recognise(data: bytes, name: str = "") -> ImportResult:
    """`name` only titles what is read."""
    if data.startswith(PNG_SIGNATURE):
        return _scenario_reading(scenario_in_png(data), "image")
    text = decode(within_limit(data, "The input"))
    if fenced := re.fullmatch(r"\s*```\w*(\n.*)```\s*", text, re.DOTALL):  # as pasted from a chat or an issue
        text = fenced[1]
    plain = with_plain_spaces(text)
    for importer in _OWN_FORMATS:
        if importer.looks_like(plain):
            return importer.read(text, name)  # a title keeps its own spaces
    plain, remark = split_remark(plain)
    found = (importer for importer in IMPORTERS if importer.looks_like(plain))
    if not (importer := next(found, None)):
        raise ShardscopeError(f"This is none of the things that Shardscope reads: {_READABLE}.")
    reading = importer.read(plain, name)
    if reading.format in _LOGS and nccl_log.IMPORTER.looks_like(plain):
        reading = _with_nccl_log(reading, plain)
    elif reading.format in ("nvidia-smi-topo", "nccl-log", "p2p-matrix") and (other := next(found, None)):
        reading.warnings.append(
            f"The text also seems to hold {other.description}. Paste that part by itself to add it."
        )
    return with_remark(reading, remark) if remark else reading


def _with_nccl_log(reading: ImportResult, text: str) -> ImportResult:
    try:
        log = nccl_log.read_nccl_log(text)
    except ShardscopeError as error:
        return replace(reading, warnings=[*reading.warnings, f"Its NCCL lines are left out. {error}"])

    def apply(scenario: Scenario, answers: Answers) -> Adapted:
        scenario, first = reading.lay_over(scenario, answers)
        scenario, second = log.lay_over(scenario, {})
        return Adapted(scenario, joined_notices(first, second))

    return replace(reading, lay_over=apply, warnings=reading.warnings + log.warnings, nccl_log=log)


def place_in_order(reading: ImportResult) -> tuple[int, bool]:
    """A file that only adds to a job follows the one that has the whole of it."""
    return _ORDER.index(reading.format), reading.facts.get("tool") in ("deepspeed", "accelerate")


@contextmanager
def _blamed_on(file: Path) -> Iterator[None]:
    try:
        yield
    except ShardscopeError as error:
        raise ShardscopeError(f"{file.name}: {error}") from error


def read_file(path: AnyPath) -> ImportResult:
    """A folder stands for the config.json in it, which is read with any hf_quant_config.json beside it."""
    file = Path(path) / "config.json" if Path(path).is_dir() else Path(path)
    data = read_bytes(file, _MAX_IMAGE_BYTES if file.suffix.lower() == ".png" else MAX_FILE_BYTES)
    name, beside = huggingface.folder_title(file.parent) if file.stem == "config" else file.stem, None
    if file.name == "config.json" and (other := file.with_name(huggingface.QUANTIZATION_FILE)).exists():
        with _blamed_on(other):
            beside = huggingface.quantization_table(with_plain_spaces(decode(read_bytes(other, MAX_FILE_BYTES))))
    with _blamed_on(file):
        if beside is None:
            return recognise(data, name)
        return huggingface.model_reading(with_plain_spaces(decode(data)), name, beside)


def blank_scenario() -> Scenario:
    """What a file that holds only a model or a job is laid over, when nothing else is open."""
    return Scenario.from_dict({"system": {"preset": "dgx-h100"}})


def load(path: AnyPath) -> Scenario:
    """Reads a scenario file, or an exported image that carries one. Raises ShardscopeError if it cannot."""
    reading = read_file(path)
    if reading.scenario is None:
        raise ShardscopeError(f"{Path(path).name} is not a scenario. {reading.summary}.")
    return reading.scenario
