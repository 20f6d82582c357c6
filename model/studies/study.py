"""The answer to one question, in the forms that the window, the terminal and scripts need."""

from dataclasses import dataclass, field
from typing import Any

from ..diagram.charts import Chart
from ..inspection.sections import Table
from ..scenario import Scenario


@dataclass
class Study:
    """`summary` is the conclusion in words, and `figures` the numbers behind it."""

    summary: str
    figures: dict[str, Any]
    table: Table
    chart: Chart | None = None
    scenarios: list[Scenario | None] = field(default_factory=list)  # one for each row, where rows are scenarios

    def to_dict(self) -> dict[str, Any]:
        return {"summary": self.summary, **self.figures}
