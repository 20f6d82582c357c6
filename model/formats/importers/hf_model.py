"""A Hugging Face config.json, as the model of a scenario."""

from ...analysis.adapt import Adapted, with_model
from ...present.inspection.model_facts import model_counts, model_line, model_rows
from ...scenario.records import Scenario
from .hf_config import read_hf_config
from .reading import Answers, Importer, ImportResult


def _model_reading(text: str, name: str) -> ImportResult:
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
    return ImportResult(
        "hf-config",
        f"{model.shape.title}: {model_line(model.shape)}",
        facts,
        apply,
        model_rows(model.shape),
        model.assumptions,
    )


def _looks_like_json(text: str) -> bool:
    """Also under comment lines, so that the parser can name them."""
    first = next((line for line in map(str.strip, text.split("\n")) if line and not line.startswith("//")), "")
    return first.startswith("{")


IMPORTER = Importer("a Hugging Face config.json", _looks_like_json, _model_reading)
