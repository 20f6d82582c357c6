"""A price belongs to a GPU."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ..hardware.machine import machine_id
from ..hardware.system import System
from .tables import ScenarioTables


def gpu_name(system: System) -> str:
    """What a price is for. A mix of GPUs has one price for them all."""
    return " + ".join(sorted({units.box.gpu_spec.name for units in (system, *system.others)}))


def price_changes(scenario: ScenarioTables, price_of_preset: Mapping[str, Any]) -> dict[str, Any]:
    """The changes to [budget] that give each of these systems' GPUs its price."""
    prices = {gpu_name(System(machine_id(preset))): price for preset, price in price_of_preset.items()}
    own = gpu_name(scenario.system)
    return ({"price_per_gpu_hour": prices.pop(own)} if own in prices else {}) | {"other_prices": prices}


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
