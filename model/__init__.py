"""Shardscope's model layer. The names below are its public interface; the submodules are not."""

from .cost.report import Report, evaluate
from .errors import ShardscopeError
from .files.opening import load
from .files.scenario_file import save
from .scenario import Scenario

__all__ = ["Report", "Scenario", "ShardscopeError", "evaluate", "load", "save"]
