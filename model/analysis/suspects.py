"""The single causes of a slow run. Each is tried on the scenario, at the size that comes nearest to the real step."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import ShardscopeError
from ..engine.evaluator import evaluate
from ..engine.memory_use import TIGHT_SHARE
from ..engine.report import Report
from ..network.channels import element_title
from ..network.exits import own_nics
from ..network.parts import Element, element_name
from ..scenario.records import Scenario, with_placement
from .allocation import host_of_each_gpu, on_hosts

_SEARCH_STEPS = 8
_NEAR_ENOUGH = 0.005
_MAX_OVERSUBSCRIPTION = 64
_SOCKETS_EXPLAIN = 0.8  # of the measured step; where sockets give less, slower NICs are tried too


class Suspect(NamedTuple):
    kind: str
    text: str
    check: str  # the command that would confirm it on the cluster
    scenario: Scenario  # with the cause in it
    step_time_s: float
    is_fitted: bool  # whether its size was chosen to match, so that the match itself proves nothing
    part: Element | None = None


def _step_s(scenario: Scenario) -> float:
    return evaluate(scenario).step_time_s or math.inf


class _Fit(NamedTuple):
    share: float  # of its speed, at which the suspected part runs
    scenario: Scenario
    step_s: float


def _fitted(with_share: Callable[[float], Scenario], min_share: float, healthy_s: float, measured_s: float) -> _Fit:
    """The share of its speed, from `min_share` to 1, at which a part gives the measured step.

    A step grows nearly in line with 1 / share, so the search is regula falsi in that, with the Illinois correction:
    where the same end moves twice in a row, the other end's error is halved.
    """

    def tried(share: float) -> _Fit:
        share = float(f"{share:.3g}")
        scenario = with_share(share)
        return _Fit(share, scenario, _step_s(scenario))

    best, last_moved = tried(min_share), None
    low, low_error_s = 1.0, healthy_s - measured_s
    high, high_error_s = 1 / min_share, best.step_s - measured_s
    for _ in range(_SEARCH_STEPS):
        if not low_error_s < 0 < high_error_s < math.inf or abs(best.step_s / measured_s - 1) < _NEAR_ENOUGH:
            break
        trial = tried(1 / (low - low_error_s * (high - low) / (high_error_s - low_error_s)))
        error_s = trial.step_s - measured_s
        if error_s > 0:
            if last_moved == "high":
                low_error_s /= 2
            high, high_error_s, last_moved = 1 / trial.share, error_s, "high"
        else:
            if last_moved == "low":
                high_error_s /= 2
            low, low_error_s, last_moved = 1 / trial.share, error_s, "low"
        if abs(error_s) < abs(best.step_s - measured_s):
            best = trial
    return best


class Suspects:
    def __init__(self, report: Report, measured_s: float, slow_gpu: int | None) -> None:
        """`slow_gpu` is one that the evidence points to."""
        assert report.step_time_s
        self._report, self._scenario, self._wiring = report, report.scenario, report.cluster.wiring
        self._healthy_s, self._measured_s = report.step_time_s, measured_s
        gpus = report.cluster.gpu_of[report.placement]
        self._gpu = slow_gpu if slow_gpu is not None and slow_gpu in gpus else int(gpus[-1])
        self._spans_units = bool(np.ptp(self._wiring.unit_of_gpu[gpus]))

    def searches(self) -> list[Callable[[], Iterator[Suspect]]]:
        """The commonest causes first."""
        if not self._spans_units:
            return [self._near_full, self._software, self._straggler]
        return [
            self._near_full,
            self._sockets,
            self._no_gpudirect,
            self._software,
            self._straggler,
            self._scattered,
            self._slow_nic,
            self._oversubscribed,
        ]

    def _fit(self, with_share: Callable[[float], Scenario], min_share: float) -> _Fit:
        return _fitted(with_share, min_share, self._healthy_s, self._measured_s)

    def _with_fabric(self, **keys: Any) -> Scenario:
        return self._scenario.changed({"system": {"fabric": keys}})

    def _slowed(self, part: Element) -> _Fit:
        name = element_name(self._wiring, part)
        return self._fit(lambda share: self._scenario.changed({"faults": {"slowed": {name: share}}}), 0.01)

    def _sockets(self) -> Iterator[Suspect]:
        """They may also run over a slower network, such as the one for management."""
        if (unit := self._wiring.kinds[0]).uses_sockets:
            return
        scenario, rate = self._with_fabric(kind="tcp"), ""
        step_s = _step_s(scenario)
        is_fitted = step_s < _SOCKETS_EXPLAIN * self._measured_s
        if is_fitted:

            def on_slower_nics(share: float) -> Scenario:
                return self._with_fabric(kind="tcp", nic_gbps=max(round(share * unit.nic_gbps, 1), 0.1))

            share, scenario, step_s = _fitted(on_slower_nics, 0.001, step_s, self._measured_s)
            rate = f", as slow as NICs of {share * unit.nic_gbps:.3g} Gb/s"
        check = "NCCL_DEBUG=INFO YOUR_JOB 2>&1 | grep 'Using network'"
        yield Suspect("tcp", f"NCCL has fallen back to TCP sockets{rate}.", check, scenario, step_s, is_fitted)

    def _no_gpudirect(self) -> Iterator[Suspect]:
        if self._wiring.kinds[0].has_gpudirect:
            scenario = self._with_fabric(gpudirect=False)
            text = "GPUDirect RDMA is off, so traffic between hosts passes through their memory."
            check = "NCCL_DEBUG=INFO YOUR_JOB 2>&1 | grep 'via NET' | grep -v GDRDMA"
            yield Suspect("no_gpudirect", text, check, scenario, _step_s(scenario), False)

    def _slow_nic(self) -> Iterator[Suspect]:
        _, gpu, owner = self._report.cluster.gpu_element(self._gpu)
        for nic in own_nics(self._wiring.unit(owner))[gpu][:1]:
            part = Element("part", nic, owner)
            share, scenario, step_s = self._slowed(part)
            text = f"One NIC, such as {element_title(self._wiring, part)}, runs at {share:.0%} of its rate."
            check = "srun --ntasks-per-node 1 -l ibstat | grep -E 'Rate|State'"
            yield Suspect("slow_nic", text, check, scenario, step_s, True, part)

    def _straggler(self) -> Iterator[Suspect]:
        part = self._report.cluster.gpu_element(self._gpu)
        share, scenario, step_s = self._slowed(part)
        text = f"One GPU, such as {element_title(self._wiring, part)}, runs at {share:.0%} of its speed."
        check = "srun --ntasks-per-node 1 -l nvidia-smi --format=csv --query-gpu=index,clocks.sm,temperature.gpu"
        yield Suspect("straggler", text, check, scenario, step_s, True, part)

    def _scatterings(self) -> Iterator[tuple[str, Scenario]]:
        scenario, cluster, placement = self._scenario, self._report.cluster, self._report.placement
        if scenario.observed.hosts:
            with suppress(ShardscopeError):  # the list is of another job, and so tells nothing
                listed = on_hosts(scenario, scenario.observed.hosts)
                yield "The job's hosts are those of its host list, and not next to each other.", listed
                return
        hosts = host_of_each_gpu(self._wiring)[cluster.gpu_of[placement]]
        by_host = placement[np.argsort(hosts, kind="stable")]
        sizes = np.unique(hosts, return_counts=True)[1]
        if np.ptp(sizes):
            return
        rows = by_host.reshape(len(sizes), -1)
        text = f"The job's {len(sizes):,} hosts come in no order, so neighbouring ranks stand under different switches."
        yield text, with_placement(scenario, np.random.default_rng(0).permutation(rows).ravel())
        text = (
            f"The ranks are dealt out to the {len(sizes):,} hosts in turn, so groups that should share NVLink do not."
        )
        yield text, with_placement(scenario, rows.T.ravel())

    def _scattered(self) -> Iterator[Suspect]:
        check = "srun -l hostname | sort -n; scontrol show topology"
        found = [Suspect("scattered", text, check, each, _step_s(each), False) for text, each in self._scatterings()]
        yield from sorted(found, key=lambda suspect: abs(math.log(suspect.step_time_s / self._measured_s)))[:1]

    def _oversubscribed(self) -> Iterator[Suspect]:
        own = self._scenario.system.fabric.oversubscription

        def with_uplinks_at(share: float) -> Scenario:
            return self._with_fabric(oversubscription=min(round(own / share, 2), _MAX_OVERSUBSCRIPTION))

        share, scenario, step_s = self._fit(with_uplinks_at, own / _MAX_OVERSUBSCRIPTION)
        text = f"The leaves' uplinks are oversubscribed {own / share:.3g} to 1, by design or by other jobs."
        check = "all_reduce_perf -b 1G -e 8G -f 2  # under one leaf, then under several"
        yield Suspect("oversubscribed", text, check, scenario, step_s, True)

    def _near_full(self) -> Iterator[Suspect]:
        """The allocator then frees and retries, which stalls the GPU. No formula gives that cost."""
        reserved_mib, memory = self._scenario.observed.reserved_mib, self._report.memory_use
        share = reserved_mib / self._scenario.system.box.gpu_spec.memory_mib if reserved_mib else memory.fullest_share
        if share > TIGHT_SHARE and not self._scenario.job.is_serving:
            text = (
                f"The job needs {share:.0%} of a GPU's memory, and PyTorch's allocator may stall to free it. "
                "No formula gives that cost, so it could be all of the gap."
            )
            check = "print(torch.cuda.memory_stats()['num_alloc_retries'])  # in the training loop"
            part = self._report.cluster.gpu_element(int(self._report.cluster.gpu_of[memory.fullest_device]))
            yield Suspect("near_full", text, check, self._scenario, self._measured_s, True, part)

    def _software(self) -> Iterator[Suspect]:
        assert self._report.program
        stack = self._report.program.inputs[0].stack

        def with_kernels_at(share: float) -> Scenario:
            speeds = {
                key: max(round(getattr(stack, key) * share, 4), 0.1) for key in ("matmul_speedup", "attention_speedup")
            }
            return self._scenario.changed({"stack": speeds})

        share, scenario, step_s = self._fit(with_kernels_at, 0.1)
        text = f"The software is slower than modelled, as if its kernels ran at {share:.0%} of their speed."
        check = "nsys profile --trace cuda,nvtx YOUR_JOB  # on one host; look for gaps, such as waits for data"
        yield Suspect("software", text, check, scenario, step_s, True)
