"""How a training run's figures would change with the constants, for many sets of constants in one pass.

The formulas broadcast, so each constant that differs becomes a column of values. Routes and the played schedule are
kept from one real evaluation.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from ...core.arrays import Floats
from ...core.terms import Num
from ...cost.compute import Work, stage_work
from ...cost.exchange import When
from ...cost.inputs import Inputs, stack_of
from ...cost.memory import runtime_bytes, training_memory
from ...cost.optimizer import optimizer_s
from ...cost.precision import rates_for
from ...cost.site import Times, by_cause, exchanges_of
from ...cost.training import training_step
from ...engine.report import Report
from ...engine.timing import Timing
from ...hardware.constants import Constants
from ...workload.operations import Phase


def _columns(records: list[dict[str, Any]]) -> dict[str, Floats]:
    """[set of constants, 1] for each field that differs."""
    differing = [key for key, value in records[0].items() if any(record[key] != value for record in records)]
    return {key: np.array([[record[key]] for record in records]) for key in differing}


class _VariedSite:
    """Answers the cost model's questions (`cost/site.py`) with arrays of [set of constants, stage]."""

    def __init__(self, timing: Timing, inputs: Inputs) -> None:
        self._timing = timing
        self.inputs = inputs
        self._sizes = {each.name: each.size_bytes for each in exchanges_of(inputs, "training")}

    def work(self, phase: Phase) -> Work:
        return stage_work(self.inputs, phase)

    def traffic_s(self, when: When) -> Times:
        found = []
        for transfer, group_s in self._timing.transfers(when):
            stage_s = transfer.groups.longest_s(group_s).reshape(self.inputs.job.pp, -1).max(axis=1)
            growth = self._sizes[transfer.exchange.name] / np.maximum(np.asarray(transfer.exchange.size_bytes), 1)
            found.append((transfer.exchange, stage_s * growth))
        return by_cause(found)

    def update_s(self) -> Num:
        return optimizer_s(self.inputs)

    def longest_s(self, time_s: Num) -> Floats:
        return np.asarray(time_s).max(axis=-1, keepdims=True)

    def slowest_and_others(self, stages: Times, phase: Phase) -> tuple[Times, Num]:
        raise NotImplementedError("Only training is varied.")

    def played(self, stages: Times) -> tuple[Times, Num]:
        slowest_s = self.longest_s(sum(stages.values()))
        return {"stage": slowest_s}, self._timing.time_s["bubble"] * slowest_s / sum(
            self._timing.critical().times.values()
        )

    def with_link_waits(self, step: Times) -> Times:
        return step


class Varied:
    def __init__(self, tried: list[Constants]) -> None:
        self._tried = tried
        self._known: dict[tuple[Any, ...], dict[str, Any]] = {}

    def _inputs(self, report: Report) -> Inputs:
        assert report.program and report.shards
        inputs, job, gpu = report.program.inputs[0], report.shards.job, report.cluster.gpu_kinds[0]
        key = job.stack, job.framework, job.features, job.precision, job.finetune, gpu.name
        if key not in self._known:
            stacks = [stack_of(job, report.scenario.stack, constants) for constants in self._tried]
            rates = [rates_for(gpu, inputs.model, job, *pair) for pair in zip(stacks, self._tried, strict=True)]
            kernels = [constants.kernels for constants in self._tried]
            self._known[key] = {
                "gpu": replace(rates[0], **_columns([vars(each) for each in rates])),
                "stack": structs.replace(stacks[0], **_columns([structs.asdict(each) for each in stacks])),
                "kernels": structs.replace(kernels[0], **_columns([structs.asdict(each) for each in kernels])),
            }
        return inputs._replace(**self._known[key])

    def step_s(self, report: Report) -> Floats:
        assert report.timing
        step_s = sum(training_step(_VariedSite(report.timing, self._inputs(report))).values())
        return np.broadcast_to(np.ravel(np.asarray(step_s)), len(self._tried))

    def memory_bytes(self, report: Report, is_of_first_stage: bool) -> list[Floats]:
        """The total, its reserve, and the runtime's part of that, on the first stage or else the fullest."""
        assert report.program
        inputs = self._inputs(report)
        memory, shape = training_memory(inputs, report.program.in_flight), (len(self._tried), inputs.job.pp)
        parts = [np.broadcast_to(np.asarray(each), shape) for each in (sum(memory), memory[-1], runtime_bytes(inputs))]
        stage = 0 if is_of_first_stage else parts[0][0].argmax()
        return [part[:, stage] for part in parts]
