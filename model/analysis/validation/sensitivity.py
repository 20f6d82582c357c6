"""How a run's figures would change with the constants, for many sets of constants in one pass.

The formulas broadcast, so each constant that differs becomes a column of values. Routes and the played schedule are
kept from one real evaluation.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Struct, structs

from ...core.arrays import Floats
from ...core.terms import Num
from ...cost.compute import Work, stage_work
from ...cost.exchange import When
from ...cost.inputs import Inputs, engine_of, stack_of
from ...cost.memory import runtime_bytes, training_memory
from ...cost.optimizer import optimizer_s
from ...cost.precision import rates_for
from ...cost.queueing import settled_batch, under_load
from ...cost.serving import Service, decode_step, fixed_batch, prefills_s
from ...cost.site import Times, by_cause, exchanges_of
from ...cost.training import training_step
from ...engine.batch_curve import BATCHES, slowest_replica, steps_s
from ...engine.report import Report
from ...engine.timing import Timing
from ...hardware.constants import Constants
from ...network.algorithms import nccl_on
from ...workload.operations import Phase


def _varied(records: list[Any], axes: int) -> Any:
    """One record, in which each field that differs is an array whose first axis is the set of constants."""
    first = records[0]
    keys = getattr(first, "__struct_fields__", None) or getattr(first, "_fields", None) or vars(first)
    columns = {key: [getattr(record, key) for record in records] for key in keys}
    shape = (-1,) + (1,) * (axes - 1)
    arrays = {key: np.reshape(each, shape) for key, each in columns.items() if each.count(each[0]) < len(each)}
    if isinstance(first, Struct):
        return structs.replace(first, **arrays)
    return replace(first, **arrays) if hasattr(first, "__dataclass_fields__") else first._replace(**arrays)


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

    def played(self, stages: Times) -> tuple[Times, Num]:
        slowest_s = self.longest_s(sum(stages.values()))
        played_s = sum(self._timing.critical().times.values())
        return {"stage": slowest_s}, self._timing.time_s["bubble"] * slowest_s / played_s

    def with_link_waits(self, step: Times) -> Times:
        return step


class Varied:
    def __init__(self, tried: list[Constants]) -> None:
        self._tried = tried
        self._known: dict[tuple[Any, ...], dict[str, Any]] = {}

    def _inputs(self, report: Report, inputs: Inputs | None = None) -> Inputs:
        assert report.program and report.shards
        job, cluster, tried = report.shards.job, report.cluster, self._tried
        inputs, gpu = inputs or report.program.inputs[0], cluster.gpu_kinds[0]
        key = job.stack, job.framework, job.features, job.finetune, inputs.gpu, inputs.engine, gpu.name
        if key not in self._known:
            stacks = [stack_of(job, report.scenario.stack, constants) for constants in tried]
            records = {
                "gpu": [rates_for(gpu, inputs.model, job, *pair) for pair in zip(stacks, tried, strict=True)],
                "stack": stacks,
                "kernels": [constants.kernels for constants in tried],
                "serving": [constants.serving for constants in tried],
                "engine": [engine_of(cluster, job, constants) for constants in tried],
            }
            self._known[key] = {name: _varied(each, 3 if job.is_serving else 2) for name, each in records.items()}
        return inputs._replace(**self._known[key])

    def service(self, report: Report) -> Service:
        """With each figure as [set of constants, 1, 1], or as a number where it does not vary."""
        run = report.deployment
        assert run
        nccl = _varied([nccl_on(report.cluster, constants, is_serving=True) for constants in self._tried], 3)
        decode, *prefill = (slowest_replica(each) for each in run.timings)
        for site in (decode, *prefill):
            site.inputs, site.nccl = self._inputs(report, site.inputs), nccl
        inputs = decode.inputs
        if not inputs.job.has_load:
            return fixed_batch(decode, sum(decode_step(decode).values()))
        alone_s, each_s = prefills_s(prefill[0] if prefill else decode)
        if run.prefill and run.handover:
            each_s = np.maximum(np.asarray(each_s) / len(run.prefill.steps_s), run.handover.busiest_s) * run.groups
        paces = run.paces._replace(prefill_s=alone_s, prompt_s=each_s, full_step_s=0)
        batch = np.array([inputs.job.batch])
        if prefill or run.demand.clients is None:
            curve_s = steps_s(decode, np.append(BATCHES, run.limit))[..., None]
            paces = paces._replace(
                batch=BATCHES[:, None], step_s=curve_s[..., :-1, :], full_step_s=curve_s[..., -1:, :]
            )
            batch = settled_batch(BATCHES, np.asarray(under_load(inputs, run.demand, paces).batch)[..., 0])
            batch = batch.clip(1 / run.timing.program.team_size, run.limit)[..., None]
        paces = paces._replace(batch=batch[..., None], step_s=steps_s(decode, batch)[..., None])
        return under_load(inputs, run.demand, paces)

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
