"""Evaluates scenarios, and keeps what the next one may reuse."""

import threading

import numpy as np

from ..core.arrays import Ints
from ..core.caching import Memo
from ..hardware.constants import Constants, StackChanges, fitted_constants
from ..network.cluster import Cluster
from ..network.flows import Flows
from ..scenario.records import Scenario, check_is_scenario
from ..workload.shards import Shards
from .neighbours import side_by_side
from .outcome import Evaluation, Outcome
from .program import Program
from .report import Report
from .simulation import Order
from .stranding import stranded_ranks, stranding_sentences
from .timing import Timing
from .traffic import Traffic

_SPARE_JOBS = 2  # kept beside those of the last scenario, so that going back and forth compiles nothing
_MAX_ORDERS = 32
_MAX_PATCHED_SHARE, _MIN_ROUTED_RANKS = 0.25, 16  # where more ranks have moved, it is quicker to route them all
_NO_ROUTE = "The faults leave no route between some of the job's GPUs."


class _Compiled:
    """A program, with its traffic on the placement that edits start from and on the last one tried."""

    def __init__(self, program: Program, cluster: Cluster, routes: Memo[Flows]) -> None:
        self.program = program
        self._cluster = cluster
        self._routes = routes
        self._committed: Traffic | None = None
        self._last: Traffic | None = None

    def traffic_on(self, placement: Ints) -> Traffic:
        """Patched from the nearer of the two. A placement from which an edit starts counts as committed."""
        known = [each for each in (self._committed, self._last) if each]
        distances = [np.count_nonzero(each.placement != placement) for each in known]
        if known and min(distances) <= max(_MAX_PATCHED_SHARE * len(placement), _MIN_ROUTED_RANKS):
            self._committed = known[distances.index(min(distances))]
            self._last = self._committed.moved(placement)
        else:
            self._last = Traffic(self.program, self._cluster, placement, self._routes)
        return self._last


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
        for key in list(self._compiled)[: -len(outcomes) - _SPARE_JOBS]:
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
            return Outcome(seats, None, ("There is no job: choose a model.",))
        compiled = self._compile(job, cluster, seats.shards, scenario.entries[job].stack)
        program, placement = compiled.program, seats.devices
        if seats.problems:
            return Outcome(seats, program, (*seats.problems, *program.problems))
        replica_of = seats.shards.mesh.replica_of
        if program.problems:
            is_stranded = cluster.cut_off(placement)
            sentences = stranding_sentences(cluster, placement, is_stranded)
            return Outcome(seats, program, (*program.problems, *sentences), is_stranded)
        teams = program.team_of_replica
        is_stranded = stranded_ranks(cluster, placement, teams, replica_of)
        is_live, losses = np.ones(len(teams), dtype=bool), []
        if is_stranded.any():
            is_live &= ~np.isin(teams, teams[replica_of[is_stranded]])
            losses += stranding_sentences(cluster, placement, is_stranded)
        while is_live.any():
            # The ranks of a replica that is down are routed as if on one GPU, so that they send nothing.
            traffic = compiled.traffic_on(
                np.where(is_live[replica_of], placement, placement[0]) if losses else placement
            )
            if not len(cut := traffic.cut_ranks()):
                timing = Timing(traffic, placement, is_live, cluster.speed)
                return Outcome(seats, program, (), is_stranded, tuple(losses), timing, timing)
            is_live = is_live & ~np.isin(teams, teams[replica_of[cut]])
            if _NO_ROUTE not in losses:
                losses.append(_NO_ROUTE)
        return Outcome(seats, program, tuple(losses), is_stranded)


_of_thread = threading.local()


def evaluate(scenario: Scenario) -> Report:
    """The scenario's bandwidth, memory and time. A well-formed scenario always gives a report."""
    if not hasattr(_of_thread, "evaluator"):  # so that a script's run of edits is as quick as the window's
        _of_thread.evaluator = Evaluator()
    return _of_thread.evaluator.evaluate(scenario)
