"""The evaluator's own formulas, broadcast over thousands of layouts at once."""

from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Floats
from ...cost import serving, training
from ...cost.memory import serving_memory, training_memory
from ...cost.precision import Inputs
from ...cost.traffic import CAUSE_OF_GROUPS
from ...cost.training_compute import stage_compute
from ...engine.costing import exchanges_of, inputs_by_gpu_kind
from ...hardware.constants import Stack, fitted_constants
from ...network.algorithms import collective_time_s, library_for, pattern_of
from .candidates import Columns, Space, by_stage
from .tiers import estimated_topology, group_shape


class Estimates(NamedTuple):
    """Each is [zero, recompute, row]."""

    s_per_token: Floats  # what the planner minimises
    time_s: Floats  # a training step, or the time for each output token
    ttft_s: Floats
    memory_bytes: Floats


def _communication(space: Space, inputs: Inputs, fill: Any) -> dict[str, training.Times]:
    """By when it happens, then by cause."""
    is_serving, layout = space.job.is_serving, inputs.job
    library, topologies = library_for(space.cluster, fitted_constants(), is_serving), {}
    times: dict[str, training.Times] = {"micro_batch": {}, "step": {}, "prefill": {}}
    for name, groups, operation, ranks, size_bytes, count, when in exchanges_of(inputs, is_serving):
        if np.any(count):
            if groups not in topologies:
                shape = group_shape(groups, layout, space.job.rank_order)
                topologies[groups] = estimated_topology(
                    space.cluster, pattern_of(operation), *shape, layout.ranks, fill, not is_serving
                )
            cause = CAUSE_OF_GROUPS[groups]
            times[when][cause] = times[when].get(cause, 0) + count * collective_time_s(
                name, operation, size_bytes, ranks, topologies[groups], library
            )
    return times


def _speed(space: Space, rows: Columns) -> Floats:
    """Of each layout's slowest GPU. In a pipeline it slows only one stage, which is left to the routing."""
    speed, ranks = np.ones(len(rows["fill"])), rows["tp"] * rows["dp"]
    for fill in space.unit_fills():
        chosen = (rows["fill"] == fill) & (rows["pp"] == 1)
        speed[chosen] = np.minimum.accumulate(space.cluster.speed[space.slots(fill)])[ranks[chosen] - 1]
    return speed


def estimate(space: Space, rows: Columns, changes: Stack, gpu_kind: int) -> Estimates:
    staged, stages, repeats, starts = by_stage(space.shape, rows)
    inputs = inputs_by_gpu_kind(
        space.cluster, space.shape, space.job, space.layout_of(staged), stages, changes, fitted_constants()
    )[gpu_kind]
    layout, communication = space.layout_of(rows), _communication(space, inputs, staged["fill"])

    def worst(by_stage: Any) -> Floats:
        return np.maximum.reduceat(by_stage, starts, axis=-1)

    def slowest_and_others(stage_s: Any) -> tuple[Floats, Floats]:
        slowest_s = worst(stage_s)
        return slowest_s, np.add.reduceat(stage_s * repeats, starts, axis=-1) - slowest_s

    if space.job.is_serving:
        speed = _speed(space, staged)
        slowest_s, others_s = slowest_and_others(
            serving.decode_compute(inputs).total_s / speed + sum(communication["micro_batch"].values())
        )
        step_s = sum(serving.decode_times(layout, {"stage": slowest_s}, others_s).values())
        prefill_s = serving.prefill_compute(inputs).total_s / speed + sum(communication["prefill"].values())
        latency = serving.latency(layout, step_s, *slowest_and_others(prefill_s))
        figures = 1 / latency.tokens_per_s, latency.tpot_s, latency.ttft_s, worst(sum(serving_memory(inputs)))
    else:
        times = training.micro_batch_times(inputs, stage_compute(inputs), communication["micro_batch"])
        slowest_s, others_s = slowest_and_others(sum(times.values()))
        once = {cause: worst(time_s) for cause, time_s in communication["step"].items()}
        step_s = sum(
            training.step_times(
                inputs._replace(job=layout), {"stage": slowest_s}, others_s, once, worst(training.optimizer_s(inputs))
            ).values()
        )
        figures = 1 / training.tokens_per_s(layout, step_s), step_s, 0.0, worst(sum(training_memory(inputs)))
    return Estimates(*(np.broadcast_to(figure, (*map(len, space.variants()), len(starts))) for figure in figures))
