"""Two scenarios in one figure or report: what they are called, and which figures tell them apart."""

from ...analysis.bill import bill
from ...core.units import count_text, money_text, number_text
from ...engine.report import Report
from .headline import Figure, key_figures
from .summaries import scenario_title


def is_a_choice_of_systems(first: Report, second: Report) -> bool:
    return first.cluster.wiring.title != second.cluster.wiring.title


def pair_names(first: Report, second: Report) -> tuple[str, str]:
    if is_a_choice_of_systems(first, second):
        return first.cluster.wiring.title, second.cluster.wiring.title
    return "Before", "After"


def pair_title(first: Report, second: Report) -> str:
    titles, model = (scenario_title(first), scenario_title(second)), first.scenario.model
    if titles[0] == titles[1]:
        return titles[0]
    if model and model == second.scenario.model and not (first.scenario.title or second.scenario.title):
        return f"{titles[0]} against {second.cluster.wiring.title}"
    return " against ".join(titles)


def are_the_same_run(first: Report, second: Report) -> bool:
    """Whether both train on the same number of tokens, so that their days and costs compare."""
    a, b = first.scenario, second.scenario
    are_training = not (a.job.is_serving or b.job.is_serving)
    return (
        are_training
        and bool(a.budget.tokens)
        and a.budget.tokens == b.budget.tokens
        and first.runnable
        and second.runnable
    )


def _run_figures(report: Report) -> list[Figure]:
    billed = bill(report)
    assert billed
    task = f"for {count_text(report.scenario.budget.tokens or 0)} tokens, with failures"
    figures = [
        Figure("days", task, billed.days, f"{number_text(billed.days)} days", more_is_better=False),
        Figure("gpus", "GPUs", billed.gpus, f"{billed.gpus:,}", more_is_better=False),
    ]
    if billed.cost is not None:
        figures.append(Figure("cost", "cost", billed.cost, money_text(billed.cost), more_is_better=False))
    if energy_mwh := billed.energy_mwh:
        figures.append(
            Figure("energy_mwh", "energy", energy_mwh, f"{number_text(energy_mwh)} MWh", more_is_better=False)
        )
    return figures + [figure for figure in key_figures(report) if figure.key in ("tokens_per_s", "mfu")]


def pair_figures(first: Report, second: Report) -> tuple[list[Figure], list[Figure]]:
    """Systems are chosen by the whole run. Their steps may not even have the same batch."""
    if is_a_choice_of_systems(first, second) and are_the_same_run(first, second):
        return _run_figures(first), _run_figures(second)
    return key_figures(first), key_figures(second)
