"""A Hugging Face config.json, as the model of a scenario."""

from pathlib import Path

from ....analysis.adapt import Adapted, with_model
from ....core.errors import ShardscopeError
from ....present.inspection.model_facts import model_counts, model_line, model_rows
from ....scenario.records import Scenario
from ..reading import Answers, Importer, ImportResult
from .config import parse_json, read_hf_config
from .keys import Keys

QUANTIZATION_FILE = "hf_quant_config.json"


def folder_title(folder: Path) -> str:
    """The hub's cache keeps a model in models--OWNER--NAME/snapshots/COMMIT."""
    folder = folder.resolve()
    return folder.parents[1].name.rpartition("--")[2] if folder.parent.name == "snapshots" else folder.name


def quantization_table(text: str) -> Keys:
    """Of the file that NVIDIA's checkpoints keep beside config.json."""
    content = parse_json(text)
    table = content.get("quantization", content) if isinstance(content, dict) else None
    if not isinstance(table, dict) or "quant_algo" not in table:
        raise ShardscopeError("It has no quantization.quant_algo, so the format of the weights is unknown.")
    return table


def model_reading(text: str, name: str, beside: Keys | None = None) -> ImportResult:
    model = read_hf_config(text, name, beside)
    formats = {"precision": model.shape.weights_precision, "kv_precision": model.quantization.kv_precision}

    def apply(scenario: Scenario, _: Answers) -> Adapted:
        adapted = with_model(scenario, model.shape)
        if (stated := {key: value for key, value in formats.items() if value}) and scenario.job.is_serving:
            return adapted._replace(scenario=adapted.scenario.changed({"job": stated}))
        return adapted

    return ImportResult(
        "hf-config",
        f"{model.shape.title}: {model_line(model.shape)}",
        model_counts(model.shape) | {"family": model.family, "quantization": model.quantization.method} | formats,
        apply,
        model_rows(model.shape),
        model.assumptions,
    )


def _looks_like_json(text: str) -> bool:
    """Also under comment lines, so that the parser can name them."""
    first = next((line for line in map(str.strip, text.split("\n")) if line and not line.startswith("//")), "")
    return first.startswith("{")


IMPORTER = Importer("a Hugging Face config.json", _looks_like_json, model_reading)
