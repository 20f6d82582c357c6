"""Estimates the layouts for a training job, the most promising first, and passes over those that cannot win."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from msgspec.structs import replace

from ...core.arrays import Flags, Floats, Ints
from ...core.progress import Progress
from ...cost.inputs import stack_of
from ...cost.optimizer import OPTIMIZERS
from ...cost.precision import rates_for
from ...engine.memory_use import TIGHT_SHARE, host_capacity_bytes
from ...hardware.constants import fitted_constants
from ...scenario.records import Scenario
from ...workload.schedules import SCHEDULES
from ...workload.stages import even_split
from ...workload.totals import total_parameters, training_flops_per_token
from .candidates import GRID_KEYS, Columns, Space, joined, select
from .estimates import estimate

_GRIDS_IN_A_ROUND = 150
_REFINED_PIPELINES = 16
_MAX_MENDED_OVERFLOW = 0.15  # of a GPU: what another schedule or split might save
_SPLIT_PENALTY = 0.04  # for each doubling of TP × CP; these two only set the order in which grids are estimated
_TP_ACROSS_UNITS_PENALTY = 3
_FP32_BYTES = 4
_MAX_ROWS = 45_000  # each stands for up to twelve layouts


def _guessed_s(grids: Columns, floor_s: Floats) -> Floats:
    """Splitting tensors or sequences costs traffic that the floor leaves out, and far more across units."""
    across_units = np.where(grids["tp"] > grids["fill"], _TP_ACROSS_UNITS_PENALTY, 1)
    return floor_s * (1 + _SPLIT_PENALTY * np.log2(grids["tp"] * grids["cp"])) * across_units


class Survey:
    """Flat arrays with one entry for each distinct layout that was estimated."""

    def __init__(self, space: Space, progress: Progress, until_one_fits: bool = False) -> None:
        self._space = space
        grids, found, rows_done = space.grids(), [], 0
        kind, capacity = self._weakest_gpus(grids)
        floor_s, state_bytes = self._floors(grids)
        waiting, best_s = np.lexsort((_guessed_s(grids, floor_s), state_bytes > capacity)), np.inf
        while len(waiting) and rows_done < _MAX_ROWS and not (until_one_fits and np.isfinite(best_s)):
            progress(rows_done / _MAX_ROWS)
            size = _GRIDS_IN_A_ROUND * (1 + len(found))
            taken, waiting = waiting[:size], waiting[size:]
            for each in np.unique(kind[taken]).tolist():
                rows = space.with_batches(select(grids | {"capacity": capacity}, taken[kind[taken] == each]))
                if len(rows["tp"]):
                    found.append(self._estimated(space, rows, each))
                    rows_done += len(rows["tp"])
                    best_s = min(best_s, found[-1]["s_per_token"][found[-1]["is_usable"]].min(initial=np.inf))
            waiting = waiting[(floor_s[waiting] < best_s) & (state_bytes[waiting] <= capacity[waiting])]
        self.is_complete = not len(waiting)
        self.columns: Columns = joined(found)
        if found and not (until_one_fits and np.isfinite(best_s)):
            self.columns = joined([self.columns, *self._other_pipelines()])
        self.count = len(self.columns["tp"]) if found else 0

    def _other_pipelines(self) -> Iterator[Columns]:
        """The most promising pipelines again, with uneven ends and under each of the other schedules."""
        columns, keys = self.columns, (*GRID_KEYS, "micro_batch")
        is_near = (columns["pp"] > 1) & (columns["over_bytes"] <= _MAX_MENDED_OVERFLOW * columns["capacity"])
        near = np.flatnonzero(is_near)
        near = near[np.argsort(columns["s_per_token"][near], kind="stable")][: 50 * _REFINED_PIPELINES]
        firsts = np.unique(np.column_stack([columns[key][near] for key in keys]), axis=0, return_index=True)[1]
        best = select({key: columns[key] for key in (*keys, "capacity")}, near[np.sort(firsts)[:_REFINED_PIPELINES]])
        kinds = self._weakest_gpus(best)[0]
        for name, kind in product(self._space.schedules(), sorted(map(int, set(kinds)))):
            space = self._space.with_schedule(name)
            rows = space.with_uneven_ends(space.with_chunks(select(best, kinds == kind)))
            if name == self._space.layout.schedule:  # the even ones are known
                rows = select(rows, rows["first_less"] + rows["last_less"] > sum(space.layout.usual_ends))
            if len(rows["tp"]):
                yield self._estimated(space, rows, kind)

    def _weakest_gpus(self, grids: Columns) -> tuple[Ints, Floats]:
        return self._space.weakest_gpus(grids["fill"], grids["tp"] * grids["cp"] * grids["pp"] * grids["dp"])

    def _floors(self, grids: Columns) -> tuple[Floats, Floats]:
        """No layout on a grid can take less time for a token, or less memory on a GPU, than these."""
        space, constants = self._space, fitted_constants()
        model, layout, pp = space.model, space.layout, grids["pp"]
        rates = [
            rates_for(gpu, model, space.job, stack_of(space.job, space.scenario.stack, constants), constants)
            for gpu in space.cluster.gpu_kinds
        ]
        per_replica = grids["tp"] * grids["cp"] * pp
        fastest = max(
            each.linear_peak_flops_per_s * max(each.matmul_efficiency, each.attention_efficiency) for each in rates
        )
        flops = training_flops_per_token(model, layout.seq_len, layout.is_frozen)
        bubble = (pp - 1) / (-(-model.layers // pp) * (space.max_global_batch // grids["dp"]))
        if space.schedule.fixed_vpp:  # these fill their bubbles with other work
            bubble = 0
        each_bytes = 0 if "weights" in layout.offload else rates[0].bytes_per_weight
        if not layout.is_frozen and "optimizer" not in layout.offload:
            optimizer = OPTIMIZERS[layout.optimizer]
            has_fp32_copy = optimizer.has_master_weights and each_bytes < _FP32_BYTES
            each_bytes += optimizer.matrix_moment_bytes + (_FP32_BYTES if has_fp32_copy else 0)
        ranks = per_replica * grids["dp"]
        return flops / (fastest * ranks) * (1 + bubble / 2), each_bytes * total_parameters(model) / ranks

    def _estimated(self, space: Space, rows: Columns, gpu_kind: int) -> Columns:
        capacity = rows.pop("capacity")
        figures, recomputes = estimate(space, rows, gpu_kind), space.variants()[1]
        is_listed, is_run = (np.broadcast_to(each, figures.time_s.shape) for each in space.verdicts(rows))
        if len(recomputes) > 1:  # what selective recomputation saves is up to the framework, and may be nothing
            saves = figures.memory_bytes < figures.memory_bytes[:, :1]
            is_listed = is_listed & (saves | (np.array(recomputes) != "selective")[:, None])
        chosen = zero, recompute, row = is_listed.nonzero()
        columns: dict[str, Any] = {key: values[chosen] for key, values in figures._asdict().items()}
        columns |= select(rows, row) | {"zero": zero, "recompute": recompute, "capacity": capacity[row]}
        columns["schedule"] = np.full(len(row), list(SCHEDULES).index(space.layout.schedule))
        columns["over_bytes"] = columns["memory_bytes"] - columns["capacity"]
        return columns | {
            "is_usable": (columns["over_bytes"] <= 0) & self._fits_the_host(columns),
            "is_run": is_run[chosen],
            "is_tight": columns["memory_bytes"] > TIGHT_SHARE * columns["capacity"],
        }

    def _fits_the_host(self, columns: Columns) -> Flags:
        sharers = np.minimum(columns["tp"] * columns["cp"] * columns["pp"] * columns["dp"], columns["fill"])
        return columns["host_bytes"] * sharers <= min(map(host_capacity_bytes, self._space.cluster.wiring.kinds))

    def settings_of(self, index: int) -> dict[str, Any]:
        """The job's keys that were searched, for one layout."""
        keys = ("tp", "pp", "cp", "dp", "ep", "vpp", "micro_batch", "global_batch")
        settings: dict[str, Any] = {key: int(self.columns[key][index]) for key in keys if key in self.columns}
        zeros, recomputes = self._space.variants()
        settings["zero"] = zeros[self.columns["zero"][index]]
        settings["recompute"] = recomputes[self.columns["recompute"][index]]
        settings["schedule"] = list(SCHEDULES)[self.columns["schedule"][index]]
        return settings

    def scenario_of(self, index: int) -> Scenario:
        space = self._space
        settings = {"global_batch": space.layout.global_batch} | self.settings_of(index)
        job = replace(space.job, layers_per_stage=(), expert_tp=None, zero_group=None, **settings)
        ends = int(self.columns["first_less"][index]), int(self.columns["last_less"][index])
        if ends != space.layout.usual_ends:
            job = replace(job, layers_per_stage=even_split(space.model.layers, job.pp, ends))
        return replace(space.scenario, job=job, placement=space.placement_of(int(self.columns["fill"][index])))

    def pareto_front(self) -> Ints:
        """The usable layouts that no other beats on both speed and memory, fastest first."""
        speed, memory = self.columns["s_per_token"], self.columns["memory_bytes"]
        order = np.flatnonzero(self.columns["is_usable"])
        if len(order):  # most are slower than the leanest, or fuller than the fastest
            fastest, leanest = order[speed[order].argmin()], order[memory[order].argmin()]
            order = order[(speed[order] <= speed[leanest]) & (memory[order] <= memory[fastest])]
        order = order[np.lexsort((memory[order], speed[order]))]
        lowest_before = np.minimum.accumulate(np.append(np.inf, memory[order]))[:-1]
        return order[memory[order] < lowest_before]
