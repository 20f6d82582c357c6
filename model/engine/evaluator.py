"""Evaluates scenarios, and keeps what the next one may reuse."""

import threading

import numpy as np

from ..core.arrays import Flags, Ints
from ..core.caching import Memo
from ..hardware.constants import Constants, StackChanges, fitted_constants
from ..network.cluster import Cluster
from ..network.flows import Flows
from ..scenario.records import Scenario, check_is_scenario
from ..workload.rules import of_the_prefill_pool
from ..workload.shards import Shards
from .deployment import Deployment
from .neighbours import side_by_side
from .outcome import Evaluation, Outcome
from .program import Program
from .report import Report
from .run import Run
from .simulation import Order
from .stranding import stranded_ranks, stranding_sentences
from .timing import Timing
from .traffic import Traffic

_SPARE_POOLS = 2  # kept beside those of the last scenario, so that going back and forth compiles nothing
_MAX_ORDERS = 32
_MAX_PATCHED_SHARE, _MIN_ROUTED_RANKS = 0.25, 16  # where more ranks have moved, it is quicker to route them all
_NO_ROUTE = "The faults leave no route between some of the job's GPUs."
_NO_ROUTE_BETWEEN_POOLS = "The KV cache has no route from the prefill pool to the decode pool."


class _Compiled:
    """A program, with its traffic on the placement that edits start from and on the last one tried."""

    def __init__(self, program: Program, cluster: Cluster, routes: Memo[Flows]) -> None:
        self.program = program.at_batch(1) if program.layout.has_load else program  # until the load's is known
        self._cluster = cluster
        self._routes = routes
        self._committed: Traffic | None = None
        self._last: Traffic | None = None

    def traffic_on(self, placement: Ints) -> Traffic:
        """Routes a placement, by patching the nearer of the two that are known.

        A placement from which an edit starts counts as committed.
        """
        known = [each for each in (self._committed, self._last) if each]
        distances = [np.count_nonzero(each.placement != placement) for each in known]
        if known and min(distances) <= max(_MAX_PATCHED_SHARE * len(placement), _MIN_ROUTED_RANKS):
            self._committed = known[distances.index(min(distances))]
            self._last = self._committed.moved(placement)
        else:
            self._last = Traffic(self.program, self._cluster, placement, self._routes)
        return self._last

    def settle_on(self, traffic: Traffic) -> None:
        """Keeps the traffic at the batch that the load gave, which the next drag will most likely give too."""
        if self._last and traffic.program is not self._last.program:
            self._last = traffic

    def timed(self, placement: Ints, is_stranded: Flags) -> tuple[Timing | None, bool]:
        """The timing of the replicas that can run, and whether any cannot for want of a route."""
        teams, replica_of = self.program.team_of_replica, self.program.shards.mesh.replica_of
        is_live, has_cut = np.ones(len(teams), dtype=bool), False
        if is_stranded.any():
            is_live &= ~np.isin(teams, teams[replica_of[is_stranded]])
        while is_live.any():
            # The ranks of a replica that is down are routed as if on one GPU, so that they send nothing.
            routed = placement if is_live.all() else np.where(is_live[replica_of], placement, placement[0])
            traffic = self.traffic_on(routed)
            if not len(cut := traffic.cut_ranks()):
                return Timing(traffic, placement, is_live, self._cluster.speed), has_cut
            is_live, has_cut = is_live & ~np.isin(teams, teams[replica_of[cut]]), True
        return None, has_cut


class Evaluator:
    """For one thread. A result never depends on what was evaluated before it."""

    def __init__(self, constants: Constants | None = None, max_routes: int = 12) -> None:
        """`max_routes` is how many routed sets of groups are kept for other jobs that have the same."""
        self.constants = constants or fitted_constants()
        self._routes = Memo[Flows](max_routes)
        self._orders = Memo[Order](max(_MAX_ORDERS, max_routes))
        self._compiled: dict[tuple[int, Cluster, Shards, StackChanges], _Compiled] = {}

    def with_constants(self, constants: Constants) -> "Evaluator":
        """It shares the routes and schedules, which no fitted constant affects."""
        other = Evaluator(constants)
        other._routes, other._orders = self._routes, self._orders
        return other

    def evaluate(self, scenario: Scenario) -> Report:
        check_is_scenario(scenario)
        outcomes = [self._alone(scenario, job) for job in range(len(scenario.entries))]
        kept = sum(len(outcome.programs) for outcome in outcomes) + _SPARE_POOLS
        for key in list(self._compiled)[:-kept]:
            del self._compiled[key]
        return Report(Evaluation(scenario, tuple(side_by_side(outcomes))), scenario.selected)

    def _compile(self, job: int, cluster: Cluster, shards: Shards, changes: StackChanges) -> _Compiled:
        key = job, cluster, shards, changes
        compiled = self._compiled.pop(key, None)
        if compiled is None:
            compiled = _Compiled(Program(cluster, shards, changes, self.constants, self._orders), cluster, self._routes)
        self._compiled[key] = compiled  # the most recent come last
        return compiled

    def _alone(self, scenario: Scenario, job: int) -> Outcome:
        cluster, seats = scenario.cluster, scenario.seating[job]
        if seats.shards is None:
            return Outcome(seats, (), ("There is no job: choose a model.",))
        pools = [self._compile(job, cluster, shards, scenario.entries[job].stack) for shards, _ in seats.shards.pools]
        programs, placement = tuple(pool.program for pool in pools), seats.devices
        problems = programs[0].problems
        if seats.shards.prefill:
            problems = problems + [of_the_prefill_pool(text) for text in programs[1].problems if text not in problems]
        if seats.problems:
            return Outcome(seats, programs, (*seats.problems, *problems))
        if problems or seats.shards.prefill:  # every group of one pool must reach those of the other
            is_stranded = cluster.cut_off(placement)
        else:
            is_stranded = stranded_ranks(cluster, placement, programs[0].team_of_replica, seats.shards.mesh.replica_of)
        losses = stranding_sentences(cluster, placement, is_stranded) if is_stranded.any() else []
        if problems:
            return Outcome(seats, programs, (*problems, *losses), is_stranded)
        timings = []
        for pool, (shards, first) in zip(pools, seats.shards.pools, strict=True):
            own = slice(first, first + shards.layout.ranks)
            timing, has_cut = pool.timed(placement[own], is_stranded[own])
            if has_cut and _NO_ROUTE not in losses:
                losses.append(_NO_ROUTE)
            if timing is None:
                return Outcome(seats, programs, tuple(losses), is_stranded)
            timings.append(timing)
        run = Deployment(*timings) if programs[0].is_serving else Run(*timings)
        if isinstance(run, Deployment) and run.handover and run.handover.has_no_route:
            return Outcome(seats, programs, (*losses, _NO_ROUTE_BETWEEN_POOLS), is_stranded)
        pools[0].settle_on(run.timing.traffic)
        return Outcome(seats, programs, problems=(), is_stranded=is_stranded, losses=tuple(losses), run=run, alone=run)


_of_thread = threading.local()


def evaluate(scenario: Scenario) -> Report:
    """The scenario's bandwidth, memory and time. A well-formed scenario always gives a report."""
    if not hasattr(_of_thread, "evaluator"):  # so that a script's run of edits is as quick as the window's
        _of_thread.evaluator = Evaluator()
    return _of_thread.evaluator.evaluate(scenario)
