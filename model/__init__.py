"""Shardscope's model layer. The names below are its public interface; the submodules are not."""

from .cost.report import Report, evaluate
from .errors import ShardscopeError
from .files.frameworks import framework_settings, placement_table
from .files.opening import load
from .files.scenario_file import save
from .network.graph import topology_graph
from .scenario import Scenario
from .search.advice import advise
from .search.planner import plan
from .search.tidy import tidy
from .studies.budget import budget
from .studies.comparison import compare
from .studies.sweeps import across_generations, lock_in, scaling

__all__ = [
    "Report",
    "Scenario",
    "ShardscopeError",
    "across_generations",
    "advise",
    "budget",
    "compare",
    "evaluate",
    "framework_settings",
    "load",
    "lock_in",
    "placement_table",
    "plan",
    "save",
    "scaling",
    "tidy",
    "topology_graph",
]
