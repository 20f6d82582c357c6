"""A price belongs to a GPU."""

from typing import Any

from msgspec.structs import replace

from ..hardware.system import System
from .tables import ScenarioTables


def gpu_name(system: System) -> str:
    """What a price is for. A mix of GPUs has one price for them all."""
    return " + ".join(sorted({units.box.gpu_spec.name for units in (system, *system.others)}))


def repriced(scenario: Any, before: ScenarioTables) -> Any:
    """After a change of GPU, the old GPU's price is put by, and the new one has its own price or none."""
    old_gpu, new_gpu = gpu_name(before.system), gpu_name(scenario.system)
    if old_gpu == new_gpu:
        return scenario
    prices = dict(scenario.budget.other_prices)
    if before.budget.price_per_gpu_hour is not None:
        prices[old_gpu] = before.budget.price_per_gpu_hour
    price = prices.pop(new_gpu, None)
    budget = replace(scenario.budget, price_per_gpu_hour=price, other_prices=tuple(sorted(prices.items())))
    return replace(scenario, budget=budget)
