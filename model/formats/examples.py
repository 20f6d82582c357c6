"""The packaged example scenarios."""

from ..core.catalog import resource, resource_table
from ..scenario.records import Scenario
from .scenario_file import SUFFIX

WELCOME = "welcome"
_WELCOME_TITLE = "Two boxes and room to drag"  # for the menu; its file has none


def example_titles() -> dict[str, str]:
    names = sorted(entry.name.removesuffix(SUFFIX) for entry in resource("examples").iterdir())
    return {
        name: resource_table("examples", name + SUFFIX).get("title", _WELCOME_TITLE)
        for name in sorted(names, key=lambda name: name != WELCOME)
    }


def example_scenario(name: str = WELCOME) -> Scenario:
    return Scenario.from_dict(resource_table("examples", name + SUFFIX))
