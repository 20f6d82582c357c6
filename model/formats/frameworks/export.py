"""What the exports to all frameworks share."""

import shlex
from typing import Any, NamedTuple

from ...engine.report import Report
from ...workload.shards import Shards


class Export(NamedTuple):
    body: str
    limits: list[str]  # what the framework cannot express, or would refuse
    remarks: list[str]


def torchrun(report: Report) -> str:
    on_a_host = min(report.scenario.system.box.gpus_on_a_host, report.gpus)
    while report.gpus % on_a_host:
        on_a_host -= 1
    return f"torchrun --nnodes {report.gpus // on_a_host} --nproc-per-node {on_a_host}"


def _flag_line(name: str, value: Any) -> str:
    if value is True:
        return f"--{name}"
    return f"--{name} {shlex.join(value if isinstance(value, tuple) else [str(value)])}"


def flag_lines(flags: dict[str, Any]) -> str:
    """True is a bare flag, and a tuple several values; False and None leave it out."""
    return " \\\n".join(
        _flag_line(name, value) for name, value in flags.items() if value is not None and value is not False
    )


def recomputation(shards: Shards) -> str:
    return "none" if shards.job.recompute == "full" and not shards.job.recompute_share else shards.job.recompute
