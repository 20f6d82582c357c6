"""Where no layout fits: what else would let the job train on the same GPUs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from ...core.progress import Progress, part_of
from ...engine.report import Report
from ...scenario.records import shards_of
from ...workload.job import Job
from .candidates import Space
from .planner import search


class Remedy(NamedTuple):
    text: str
    report: Report  # of its best layout


def economies(job: Job) -> Iterator[tuple[str, dict[str, Any]]]:
    """Changes to a training job that save memory, from the mildest on."""
    if job.is_serving:
        return
    if job.finetune == "full":
        if job.optimizer != "adam-8bit":
            yield "8-bit Adam", {"optimizer": "adam-8bit"}
        if "optimizer" not in job.offload:
            yield "the optimizer on the host", {"offload": [*job.offload, "optimizer"]}
        yield "LoRA", {"finetune": "lora"}
    if job.finetune != "qlora":
        yield "QLoRA", {"finetune": "qlora"}
    if "weights" not in job.offload:
        yield "QLoRA with the weights on the host", {"finetune": "qlora", "offload": [*job.offload, "weights"]}


def remedies(space: Space, progress: Progress) -> list[Remedy]:
    """The economies with which some layout fits. The list ends at the first kind of LoRA among them."""
    found, options = [], list(economies(space.job))
    for done, (text, keys) in enumerate(options):
        scenario = space.scenario.changed({"job": keys})
        shards = shards_of(scenario)
        assert shards
        changed = space._replace(scenario=scenario, layout=replace(shards.layout, schedule=space.layout.schedule))
        if reports := search(changed, (None, None), part_of(progress, done, len(options)), wanted=1).reports:
            found.append(Remedy(text, reports[0]))
            if "finetune" in keys:
                break
    return found
