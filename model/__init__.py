"""Shardscope's model layer. The names below are its public interface; the submodules are not."""

from .analysis.advice import advise
from .analysis.tidy import tidy
from .core.errors import ShardscopeError
from .engine.evaluator import evaluate
from .engine.report import Report
from .formats.evidence import diagnose
from .formats.frameworks.targets import framework_settings
from .formats.graph import topology_graph
from .formats.opening import load
from .formats.placement_table import placement_table
from .formats.scenario_file import save
from .present.studies.budget import budget
from .present.studies.comparison import compare
from .present.studies.plan import plan
from .present.studies.sizing import size
from .present.studies.sweeps import across_generations, lock_in, scaling
from .scenario.records import Scenario

__all__ = [
    "Report",
    "Scenario",
    "ShardscopeError",
    "across_generations",
    "advise",
    "budget",
    "compare",
    "diagnose",
    "evaluate",
    "framework_settings",
    "load",
    "lock_in",
    "placement_table",
    "plan",
    "save",
    "scaling",
    "size",
    "tidy",
    "topology_graph",
]
