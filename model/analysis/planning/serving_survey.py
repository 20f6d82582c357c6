"""Estimates the ways to deploy a serving job: each layout, in one pool or in two, at each batch."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from ...core.arrays import Flags, Floats, Ints
from ...cost.queueing import NEAR_CAPACITY
from ...hardware.constants import fitted_constants
from ...scenario.records import Scenario
from ...workload.job import Job, Pool
from .candidates import Columns, Space, floor_power_of_two, joined, select
from .replicas import SHAPE_KEYS, estimated, shapes, with_batches

_POOL_KEYS = ("tp", "dp", "ep", "expert_tp")
LAYOUT_KEYS = (*SHAPE_KEYS, *(f"prefill_{key}" for key in _POOL_KEYS))
_COLUMNS = (*LAYOUT_KEYS, "batch", "gpus", "clients", "tokens_per_s", "time_s", "ttft_s", "memory_bytes", "over_bytes")
_PREFILL_BUSY_SHARE = NEAR_CAPACITY - 0.05  # to which the prefill pool is sized
_PREFILL_SHAPES = 12  # the most efficient; more would only be quicker for a lone prompt


class Limits(NamedTuple):
    tpot_s: float = math.inf
    ttft_s: float = math.inf


def _sizes(rows: Columns) -> Ints:
    return rows["tp"] * rows["pp"] * rows["dp"]


def _stay_in_units(first: Ints | int, count: Ints, size: Ints, fill: int) -> Flags:
    """Whether so many replicas, from this rank on, each span as few boxes or racks as they can."""
    is_regular = np.where(
        size <= fill, (fill % size == 0) & (first % size == 0), (size % fill == 0) & (first % fill == 0)
    )
    return is_regular | (first % fill + count * size <= fill)


class ServingSurvey:
    """Flat arrays with one entry for each layout at each batch. `prefill_tp` is 0 where there is one pool."""

    is_complete = True

    def __init__(self, space: Space, limits: Limits) -> None:
        self.space, self.limits, job = space, limits, space.job
        teams = shapes(space)
        if "prefill" in space.pinned:
            parts = list(self._two_pools(teams) if job.prefill else self._one_pool(teams))
        else:
            parts = list(self._one_pool(teams))
            if job.prefill or job.has_load or job.engine:
                parts += self._two_pools(teams)
        self.columns: dict[str, Any] = joined([{key: part[key] for key in _COLUMNS} for part in parts])
        self.count = len(self.columns["tp"]) if parts else 0
        if self.count:
            is_quick = (self.columns["time_s"] <= limits.tpot_s) & (self.columns["ttft_s"] <= limits.ttft_s)
            self.columns["is_usable"] = (self.columns["over_bytes"] <= 0) & is_quick

    def _team_counts(self, fill: int, size: int, groups: int) -> list[int]:
        space, room = self.space, len(self.space.slots(fill))
        if "dp" in space.pinned:
            counts = {space.job.dp // groups} if space.job.dp % groups == 0 else set()
        else:
            counts = {room // size, floor_power_of_two(room // size), *(stop // size for stop in space.stops(fill))}
        # A job that fits in one part-filled unit stands just where it would in a full one.
        return sorted(n for n in counts if 0 < n * size <= room and (fill == space.unit_fills()[0] or n * size > fill))

    def _one_pool(self, teams: Columns) -> Iterator[dict[str, Any]]:
        keys = zip(teams["fill"].tolist(), _sizes(teams).tolist(), teams["dp"].tolist(), strict=True)
        counts = [self._team_counts(*key) for key in keys]
        grids = select(teams, np.arange(len(counts)).repeat([len(each) for each in counts]).astype(np.intp))
        grids["dp"] = grids["dp"] * np.concatenate([*counts, []]).astype(np.intp)
        kind, grids["capacity"] = self.space.weakest_gpus(grids["fill"], _sizes(grids))  # pyright: ignore[reportArgumentType]
        grids["slowest"], grids["groups"] = self._at_full_speed(grids)  # pyright: ignore[reportArgumentType]
        for each in np.unique(kind).tolist():
            rows: dict[str, Any] = with_batches(self.space, select(grids, kind == each))
            capacity_bytes, slowest, groups = (rows.pop(key) for key in ("capacity", "slowest", "groups"))
            rows |= {
                key: np.ravel(value)
                for key, value in estimated(self.space, "whole", rows, each, capacity_bytes).items()
            }
            slowdown = 1 + rows["compute_share"] * (1 / slowest - 1)  # a slow GPU's links are as fast as ever
            rows |= {key: rows[key] * slowdown for key in ("time_s", "ttft_s")}
            rows |= dict.fromkeys(LAYOUT_KEYS[len(SHAPE_KEYS) :], np.zeros_like(rows["tp"]))
            rows |= {
                "gpus": _sizes(rows),
                "clients": rows["batch"] * rows["dp"],
                "tokens_per_s": rows["tokens_per_s"] * groups,
            }
            yield select(rows, rows["is_allowed"])

    def _at_full_speed(self, grids: Columns) -> tuple[Floats, Floats]:
        """The speed of each layout's slowest GPU, and how many groups' worth of GPUs run at full speed.

        In a pipeline a slow GPU holds up only one stage, which is left to the routing.
        """
        slowest, groups = np.ones(len(grids["fill"])), grids["dp"].astype(float)
        for fill in self.space.unit_fills():
            speed = self.space.cluster.speed[self.space.slots(fill)]
            if not (speed < 1).any():
                continue
            for row in np.flatnonzero((grids["fill"] == fill) & (grids["pp"] == 1)):
                tp, dp, ep = (int(grids[key][row]) for key in ("tp", "dp", "ep"))
                paces = speed[: tp * dp].reshape(-1, max(tp, ep)).min(axis=1)
                slowest[row], groups[row] = paces.min(), paces.mean() * dp
        return slowest, groups

    def _on_one_end(self, rows: Columns, role: Any, slot: int) -> dict[str, Any]:
        """The decode pool takes the system's first GPUs, and the prefill pool those after them."""
        cluster, device = self.space.cluster, self.space.slots(int(rows["fill"][0]))[slot]
        capacity_bytes = np.full(len(rows["tp"]), cluster.memory_bytes[device])
        found = estimated(self.space, role, rows, int(cluster.kind_of[device]), capacity_bytes)
        return rows | {key: np.ravel(value) for key, value in found.items()}

    def _prefill_teams(self, fill: int) -> dict[str, Any]:
        pool = self.space.job.prefill
        teams = shapes(self.space._replace(pinned=set(self.space.pinned) & {"gpus_per_unit"}))
        teams = select(teams, (teams["fill"] == fill) & (teams["pp"] == 1))
        if pool and "prefill" in self.space.pinned:
            own = fill, pool.tp, pool.pp, pool.dp, pool.ep, pool.expert_tp or max(pool.tp // pool.ep, 1)
            teams = dict(zip(SHAPE_KEYS, np.array([own]).T, strict=True))
        teams = self._on_one_end(teams, "prefill", -1)
        teams = select(teams, (teams["over_bytes"] <= 0) & (teams["prefill_s"] < self.limits.ttft_s))
        gpu_s_per_prompt = teams["prompt_s"] / teams["dp"] * _sizes(teams)
        return select(teams, np.argsort(gpu_s_per_prompt, kind="stable")[:_PREFILL_SHAPES])

    def _decode_teams(self, decode: Columns, prefill: Columns, needed: Floats, room: int) -> Ints:
        """[decode, prefill]: how many there is room for, where each needs so many prefill teams beside it."""
        space, size, prefill_size = self.space, _sizes(decode)[:, None], _sizes(prefill)
        if "dp" in space.pinned:
            count = np.where(space.job.dp % decode["dp"] == 0, space.job.dp // decode["dp"], 0)
            return np.broadcast_to(count[:, None], needed.shape)
        if "prefill" in space.pinned:
            count = np.minimum((room - prefill_size) // size, 1 / needed).astype(np.intp)
        else:
            count = (room // (size + needed * prefill_size)).astype(np.intp)
        overflows = count * size + np.ceil(count * needed) * prefill_size > room  # once prefill teams are rounded up
        return count - overflows

    def _two_pools(self, teams: Columns) -> Iterator[dict[str, Any]]:
        for fill in np.unique(teams["fill"][teams["pp"] == 1]).tolist():
            decode = with_batches(self.space, select(teams, (teams["fill"] == fill) & (teams["pp"] == 1)))
            decode, prefill = self._on_one_end(decode, "decode", 0), self._prefill_teams(fill)
            decode = select(decode, decode["is_allowed"] & (decode["over_bytes"] <= 0))
            if len(decode["tp"]) and len(prefill["tp"]):
                yield self._matched(decode, prefill, fill)

    def _matched(self, decode: dict[str, Any], prefill: dict[str, Any], fill: int) -> dict[str, Any]:
        """Each decode row with the prefill pool that lets the system serve most. The tables are [decode, prefill]."""
        space, serving, room = self.space, fitted_constants().serving, len(self.space.slots(fill))
        size, prefill_size = _sizes(decode)[:, None], _sizes(prefill)
        token_s = decode["step_s"] / space.layout.accepted_length
        decode_s = (space.layout.output_len * token_s)[:, None]
        rate, prefill_rate = (decode["dp"] * decode["batch"])[:, None] / decode_s, prefill["dp"] / prefill["prompt_s"]
        needed = rate / (_PREFILL_BUSY_SHARE * prefill_rate)  # prefill teams for each that decodes
        count = self._decode_teams(decode, prefill, needed, room)
        prefill_count = np.maximum(np.ceil(count * needed), 1).astype(np.intp)
        gpus, busy = count * size + prefill_count * prefill_size, count * rate / (prefill_count * prefill_rate)
        # A prompt waits as in an M/D/1 queue, by the formula of Pollaczek and Khinchine.
        ttft_s = prefill["prefill_s"] * (1 + busy / (2 * (1 - busy))) + serving.handover_ms / 1000
        ttft_s = ttft_s + serving.waiting_steps * decode["step_s"][:, None]
        is_valid = (count > 0) & (gpus <= room) & ((prefill_count == 1) | ("prefill" not in space.pinned))
        is_valid &= _stay_in_units(0, count, size, fill)
        is_valid &= _stay_in_units(count * size, prefill_count, prefill_size, fill)
        is_valid &= (fill == space.unit_fills()[0]) | (gpus > fill)
        # First a quick enough first token, then the most decode teams, then the fewest GPUs.
        merit = np.where(is_valid, (ttft_s <= self.limits.ttft_s) * 2 * room + count - gpus / (room + 1), -1)
        row = np.flatnonzero(is_valid.any(axis=1))
        best = row, merit[row].argmax(axis=1)
        rows, pool, total_rate = select(decode, row), select(prefill, best[1]), (count * rate)[best]
        rows |= {f"prefill_{key}": pool[key] for key in _POOL_KEYS}
        return rows | {
            "dp": rows["dp"] * count[best],
            "prefill_dp": pool["dp"] * prefill_count[best],
            "gpus": gpus[best],
            "clients": np.ceil(total_rate * (ttft_s + decode_s)[best]).astype(np.intp),
            "tokens_per_s": total_rate * space.layout.output_len,
            "time_s": token_s[row],
            "ttft_s": ttft_s[best],
        }

    def load_of(self, index: int) -> float:
        """In the job's own terms: arrivals a second, clients, or the batch of a group."""
        job, columns = self.space.job, self.columns
        if job.request_rate:
            return float(columns["tokens_per_s"][index]) / job.output_len
        return int(columns["clients" if job.concurrency else "batch"][index])

    def scenario_of(self, index: int, load: float | None = None) -> Scenario:
        space, row = self.space, {key: int(self.columns[key][index]) for key in LAYOUT_KEYS}
        job = replace(space.job, layers_per_stage=(), **_degrees(row, ""), pp=row["pp"])
        if "prefill" not in space.pinned:
            job = replace(job, prefill=Pool(**_degrees(row, "prefill_")) if row["prefill_tp"] else None)
        if "ep" not in space.pinned:
            job = replace(job, redundant_experts=None)
        if "batch" not in space.pinned:
            job = _with_load(job, load or self.load_of(index))
        return replace(space.scenario, job=job, placement=space.placement_of(row["fill"]))

    def frontier(self) -> Ints:
        """The layouts that fit and that no other beats both for each user and for each GPU, the slowest token first."""
        if not self.count:
            return np.zeros(0, dtype=np.intp)
        columns = self.columns
        order = np.flatnonzero((columns["over_bytes"] <= 0) & (columns["ttft_s"] <= self.limits.ttft_s))
        rate = columns["tokens_per_s"] / self.space.gpus_offered
        order = order[np.lexsort((-rate[order], columns["time_s"][order]))]
        highest_before = np.maximum.accumulate(np.append(0, rate[order]))[:-1]
        return order[rate[order] > highest_before][::-1]


def _degrees(row: dict[str, int], prefix: str) -> dict[str, Any]:
    degrees: dict[str, Any] = {key: row[prefix + key] for key in _POOL_KEYS}
    return degrees if degrees["ep"] > 1 and degrees["tp"] > 1 else degrees | {"expert_tp": None}


def _with_load(job: Job, load: float) -> Job:
    if job.request_rate:
        return replace(job, request_rate=float(f"{max(load, 1e-6):.3g}"))
    if job.concurrency:  # a benchmark keeps its requests for each client
        requests = job.requests and math.ceil(job.requests / job.concurrency * load)
        return replace(job, concurrency=int(load), requests=requests)
    return replace(job, **{"max_requests" if job.requests else "batch": int(load)})
