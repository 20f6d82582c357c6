"""How predictions compare with measured runs, as tables and sentences."""

from ..analysis.validation.compare import Prediction, scores, wrong_verdicts
from ..core.catalog import resource_table
from ..core.units import number_text
from .inspection.sections import Table


def score_table(predictions: list[Prediction], are_published: bool) -> Table:
    """The published runs were fitted to, so their error with each family left out stands beside the fitted one."""
    held_out = resource_table("measurements", "accuracy.toml")["held_out"]
    rows = []
    for score in scores(predictions):
        left_out = [f"{held_out[score.name]['mean']:.1%}"] if are_published else []
        rows.append(
            [score.name, str(score.runs), f"{score.mean_error:.1%}", f"{score.ninth_decile_error:.1%}", *left_out]
        )
    columns = ["Set", "Runs", "Mean error", "Nine in ten within"]
    if are_published:
        columns.append("Mean, family left out")
    return Table("Errors", columns, rows)


def file_notes(predictions: list[Prediction]) -> list[str]:
    return list(dict.fromkeys(note for prediction in predictions for note in prediction.measurement.notes))


def verdict_line(predictions: list[Prediction]) -> str:
    """What stands beneath the errors: how the memory verdicts fared, and then the notes on the file."""
    count = sum(prediction.fits is not None for prediction in predictions)
    false_fits, false_alarms = wrong_verdicts(predictions)
    lines = [f"Note: {note}" for note in file_notes(predictions)]
    if count:
        wrong = f"{len(false_fits)} wrongly say fits and {len(false_alarms)} wrongly say does not fit"
        lines.insert(0, f"Of {count:,} memory verdicts, timed runs included, {wrong}.")
    return "\n".join(lines)


def _value_text(value: float) -> str:
    return f"{value:.4g}" if value < 1e3 else number_text(value)


def _run_row(prediction: Prediction) -> list[str]:
    run = prediction.measurement
    error = f"{prediction.error:+.1%}" + ("" if run.is_asserted else " *")
    return [run.id, run.figure, _value_text(run.measured), _value_text(prediction.predicted), error]


def run_table(predictions: list[Prediction]) -> Table:
    return Table(
        "Runs, in seconds, bytes or tokens/s; * is outside the error targets",
        ["Run", "Figure", "Measured", "Predicted", "Error"],
        [_run_row(prediction) for prediction in predictions if prediction.measurement.figure != "verdict"],
    )
