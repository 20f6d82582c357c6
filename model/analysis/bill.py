"""What a run takes from start to finish: days, money and energy."""

from typing import NamedTuple

from ..engine.report import Report
from .footprint import Footprint, days_for, footprint
from .goodput import days_with_failures


class Bill(NamedTuple):
    """With failures, and with the spares that the scenario keeps. None where a price or a power is not known."""

    days: float
    gpus: int
    cost: float | None
    energy_mwh: float | None


def spare_gpus(report: Report) -> int:
    unit = report.cluster.wiring.kinds[0]
    return (report.scenario.budget.spares or 0) * unit.gpus // unit.hosts


def cost_and_energy(report: Report, taken: Footprint, days: float) -> tuple[float | None, float | None]:
    price, hours = report.scenario.budget.price_per_gpu_hour, 24 * days
    cost = None if price is None else price * taken.gpus * hours
    energy_mwh = None if taken.power_kw is None else taken.power_kw * hours / 1000
    return cost, energy_mwh


def cost_per_million_tokens(report: Report) -> float | None:
    """Of the boxes or racks that the job reserves."""
    price = report.scenario.budget.price_per_gpu_hour
    if price is None or not report.tokens_per_s:
        return None
    return price * footprint(report).gpus * 24 * days_for(1e6, report.tokens_per_s)


def bill(report: Report) -> Bill | None:
    """None for a job that does not run, or has no number of tokens."""
    tokens = report.scenario.budget.tokens
    if not (tokens and report.tokens_per_s):
        return None
    taken = footprint(report)
    if report.scenario.job.is_serving:
        days = days_for(tokens, report.tokens_per_s)
    else:
        days = days_with_failures(report, tokens).likely
        taken = taken._replace(gpus=taken.gpus + spare_gpus(report))
    return Bill(days, taken.gpus, *cost_and_energy(report, taken, days))


def bill_figures(report: Report | None) -> dict[str, float | None]:
    billed = report and bill(report)
    return {key: billed and getattr(billed, key) for key in ("days", "cost", "energy_mwh")}
